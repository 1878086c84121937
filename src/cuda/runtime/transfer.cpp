#include "cuda/runtime/transfer.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <mutex>

#include "cuda/runtime/parallel.h"

namespace ingot::cuda {
namespace {

constexpr std::size_t kMostPinnedBytes = 512 << 20;
constexpr std::size_t kLeastPinnedBytes = 4 << 10;
/// A thread repays its start from this size on. The driver stages smaller uploads as quickly.
constexpr std::size_t kBytesPerThread = 2 << 20;
/// The driver sends an upload of this size with its command.
constexpr std::size_t kInlineBytes = 64 << 10;

/// Pinning takes far longer than copying, so nothing is freed.
class PinnedPool {
 public:
  static PinnedPool& of(const Gpu& gpu) {
    static std::mutex mutex;
    // Leaked, since tensors may outlive static objects.
    static auto& pools = *new std::map<int, PinnedPool>;
    const std::lock_guard lock(mutex);
    return pools[gpu.index];
  }

  /// The deleter of a pinned tensor's memory.
  struct Lease {
    PinnedPool* pool;
    std::size_t bytes;

    void operator()(void* memory) const {
      if (is_forked()) return;
      const std::lock_guard lock(pool->mutex_);
      pool->idle_.emplace(bytes, memory);
    }
  };

  /// Null if no more may be pinned.
  std::shared_ptr<void> take(std::size_t needed) {
    const std::size_t bytes = std::bit_ceil(std::max(needed, kLeastPinnedBytes));
    const std::lock_guard lock(mutex_);
    const bool may_grow = total_ + bytes <= kMostPinnedBytes;
    const auto found = idle_.lower_bound(bytes);
    if (found != idle_.end() && (found->first == bytes || !may_grow)) {
      const auto entry = idle_.extract(found);
      return {entry.mapped(), Lease{this, entry.key()}};
    }
    void* memory = nullptr;
    if (!may_grow || CU_TRY(cuMemHostAlloc, &memory, bytes, 0) != CUDA_SUCCESS) return nullptr;
    total_ += bytes;
    return {memory, Lease{this, bytes}};
  }

 private:
  std::mutex mutex_;
  std::multimap<std::size_t, void*> idle_;
  std::size_t total_ = 0;
};

bool is_leased(const Tensor& tensor) {
  return std::get_deleter<PinnedPool::Lease>(tensor.memory()) != nullptr;
}

std::optional<Tensor> pinned(const Gpu& gpu, DType dtype, const std::vector<std::int64_t>& shape) {
  auto memory = PinnedPool::of(gpu).take(checked_count(shape) * size_of(dtype));
  if (!memory) return std::nullopt;
  return Tensor(dtype, shape, std::move(memory), Device{});
}

/// Whoever pinned it.
bool is_pinned(const Tensor& tensor) {
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  unsigned known_type = 0;
  void* answer = &known_type;
  CU(cuPointerGetAttributes, 1, &attribute, &answer, address_of(bytes_of(tensor)));
  return known_type != 0;
}

/// One core copies at a fifth of the bus's speed.
void copy_bytes(const void* source, const Tensor& destination) {
  constexpr std::size_t kMostThreads = 8;
  const std::size_t bytes = destination.byte_size();
  const std::size_t parts = std::clamp<std::size_t>(bytes / kBytesPerThread, 1, kMostThreads);
  in_parallel(parts, [&](std::size_t part) {
    const std::size_t start = bytes * part / parts;
    std::memcpy(bytes_of(destination) + start, static_cast<const std::byte*>(source) + start,
                bytes * (part + 1) / parts - start);
  });
}

}  // namespace

Tensor copy_for_upload(const Gpu& gpu, const StridedTensor& source) {
  const bool is_small = checked_count(source.shape) * size_of(source.dtype) <= kInlineBytes;
  const std::optional<Tensor> copy = is_small || source.dtype == DType::kString
                                         ? std::nullopt
                                         : pinned(gpu, source.dtype, source.shape);
  if (!copy) return densify(source);
  const StridedTensor destination = strided(*copy);
  if (source.strides == destination.strides) {
    copy_bytes(source.memory.get(), *copy);
  } else {
    copy_elements(source, destination);
  }
  return *copy;
}

std::optional<Tensor> upload(const Gpu& gpu, const Tensor& source, CUdeviceptr destination,
                             CUstream stream) {
  const std::size_t bytes = source.byte_size();
  if (bytes == 0) return std::nullopt;
  const bool is_read_later = is_leased(source) || is_pinned(source);
  std::optional<Tensor> staged;
  if (!is_read_later && bytes >= 2 * kBytesPerThread)
    staged = pinned(gpu, source.dtype(), source.shape());
  if (staged) copy_bytes(bytes_of(source), *staged);
  CU(cuMemcpyHtoDAsync, destination, bytes_of(staged ? *staged : source), bytes, stream);
  // Only Ingot has a leased tensor, and never changes it.
  if (is_leased(source)) return source;
  if (is_read_later) CU(cuStreamSynchronize, stream);
  return staged;
}

Tensor start_download(const Gpu& gpu, const Tensor& source, CUstream stream) {
  if (source.byte_size() == 0) return uninitialized(source.dtype(), source.shape());
  const std::optional<Tensor> staged = pinned(gpu, source.dtype(), source.shape());
  Tensor copy = staged ? *staged : uninitialized(source.dtype(), source.shape());
  CU(cuMemcpyDtoHAsync, bytes_of(copy), address_of(bytes_of(source)), copy.byte_size(), stream);
  return copy;
}

Tensor finish_download(const Tensor& started) {
  if (!is_leased(started)) return started;
  Tensor copy = uninitialized(started.dtype(), started.shape());
  copy_bytes(bytes_of(started), copy);
  return copy;
}

}  // namespace ingot::cuda
