#include "cuda/runtime/pool.h"

#include <algorithm>
#include <bit>

namespace ingot::cuda {
namespace {

constexpr std::int64_t kIdleBytes = 64 << 20;
constexpr std::size_t kMostIdle = 1024;
/// One wait for the GPU settles this many allocations.
constexpr int kSettleAfter = 8;

/// Four sizes to each doubling.
std::int64_t size_class(std::int64_t bytes) {
  const auto step = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(bytes) / 4);
  return round_up(std::max<std::int64_t>(bytes, 1), std::max(step, kAlignment));
}

}  // namespace

/// The deleter of a tensor's memory.
struct Pool::Lease {
  std::shared_ptr<Pool> pool;
  Allocation allocation;
  /// Another pool, if its context was the last to write the tensor.
  std::shared_ptr<Pool> writer = nullptr;

  CUevent last_write() const {
    const std::lock_guard lock(pool->mutex_);
    return (writer ? writer : pool)->last_work();
  }
  void operator()(void* /*memory*/) { pool->release(std::move(allocation)); }
};

Pool::Pool(const Gpu& gpu) : gpu_(gpu), last_work_(make_event(gpu)) {}

Tensor Pool::allocate(DType dtype, std::vector<std::int64_t> shape, CUstream stream) {
  const auto bytes = checked_mul(checked_count(shape), static_cast<std::int64_t>(size_of(dtype)));
  Allocation allocation = take(size_class(bytes), stream);
  allocation.stream = stream;
  allocation.shared = allocation.settled = false;
  void* address = allocation.memory.get();
  std::shared_ptr<void> memory(address, Lease{shared_from_this(), std::move(allocation)});
  return {dtype, std::move(shape), std::move(memory), {Device::Kind::kCuda, gpu_.index}};
}

Pool::Allocation Pool::take(std::int64_t bytes, CUstream stream) {
  const std::lock_guard lock(mutex_);
  largest_ = std::max(largest_, bytes);
  const auto fits = [&](const Allocation& idle) { return idle.bytes == bytes; };
  const auto is_ready = [&](const Allocation& idle) {
    return fits(idle) && (idle.settled || (!idle.shared && idle.stream == stream));
  };
  // The newest first: a repeated run then sees the same addresses, and its graph needs no change.
  auto found = std::find_if(idle_.rbegin(), idle_.rend(), is_ready);
  if (found == idle_.rend() && std::ranges::count_if(idle_, fits) >= kSettleAfter) {
    wait_for_gpu();
    for (Allocation& idle : idle_) idle.settled = true;
    found = std::find_if(idle_.rbegin(), idle_.rend(), is_ready);
  }
  if (found == idle_.rend()) return {allocate_device(gpu_, bytes), bytes};
  Allocation allocation = std::move(*found);
  idle_.erase(std::next(found).base());
  idle_bytes_ -= bytes;
  return allocation;
}

void Pool::release(Allocation allocation) {
  const std::lock_guard lock(mutex_);
  if (closed_) return;
  idle_bytes_ += allocation.bytes;
  idle_.push_back(std::move(allocation));
  while (idle_bytes_ > kIdleBytes + 3 * largest_ || idle_.size() > kMostIdle) {
    idle_bytes_ -= idle_.front().bytes;
    idle_.pop_front();
  }
}

bool Pool::owns(const Tensor& tensor) const {
  const Lease* lease = std::get_deleter<Lease>(tensor.memory());
  return lease != nullptr && lease->pool.get() == this;
}

void Pool::record(CUstream stream) { CU(cuEventRecord, last_work_.get(), stream); }

void Pool::note_writing(const Tensor& tensor) {
  if (Lease* lease = std::get_deleter<Lease>(tensor.memory())) {
    const std::lock_guard lock(lease->pool->mutex_);
    lease->writer = lease->pool.get() == this ? nullptr : shared_from_this();
  }
}

void Pool::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  idle_.clear();
}

bool Pool::await(const Tensor& tensor, CUstream stream) {
  const Lease* lease = std::get_deleter<Lease>(tensor.memory());
  if (lease == nullptr) return false;
  CUevent written = lease->last_write();
  if (lease->allocation.stream == stream && written == lease->pool->last_work()) return false;
  const GpuScope scope(lease->pool->gpu_);
  CU(cuStreamWaitEvent, stream, written, 0);
  return true;
}

void Pool::share(const Tensor& tensor, CUstream stream) {
  if (!await(tensor, stream)) return;
  Lease* lease = std::get_deleter<Lease>(tensor.memory());
  const std::lock_guard lock(lease->pool->mutex_);
  lease->allocation.shared = true;
}

void Pool::wait(const Tensor& tensor) {
  if (const Lease* lease = std::get_deleter<Lease>(tensor.memory())) {
    CU(cuEventSynchronize, lease->last_write());
  }
}

}  // namespace ingot::cuda
