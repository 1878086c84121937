#include "ingot/tensor.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/checked.h"
#include "base/elements.h"
#include "base/fail.h"
#include "base/lazy_tensor.h"

namespace ingot {
namespace {

constexpr std::size_t kAlignment = 64;
constexpr std::size_t kHugePage = std::size_t{2} << 20;

std::int64_t bytes_needed(DType dtype, const std::vector<std::int64_t>& shape) {
  return checked_mul(checked_count(shape), static_cast<std::int64_t>(size_of(dtype)));
}

/// Page faults, not copying, are most of the cost of filling a large new tensor.
void prefer_huge_pages(std::byte* start, std::size_t bytes) {
  if (bytes < 2 * kHugePage) return;
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(start) % kHugePage;
  madvise(start + skipped, (bytes - skipped) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

std::shared_ptr<void> allocate(DType dtype, const std::vector<std::int64_t>& shape) {
  const auto bytes = static_cast<std::size_t>(bytes_needed(dtype, shape));
  // Aligning by hand keeps small tensors on malloc's fast path, which aligned_alloc misses.
  void* block = std::malloc(bytes + kAlignment);
  if (block == nullptr) {
    fail(ErrorCode::kMemAllocFailed, "out of host memory: cannot allocate {} bytes for {}{}", bytes,
         name_of(dtype), to_text(shape));
  }
  std::byte* start =
      static_cast<std::byte*>(block) + -reinterpret_cast<std::uintptr_t>(block) % kAlignment;
  prefer_huge_pages(start, bytes);
  if (dtype != DType::kString) return {start, [block](void*) { std::free(block); }};

  const std::size_t count = bytes / sizeof(std::string);
  auto* strings = reinterpret_cast<std::string*>(start);
  std::uninitialized_default_construct_n(strings, count);
  return {strings, [block, count](std::string* first) {
            std::destroy_n(first, count);
            std::free(block);
          }};
}

}  // namespace

Tensor::Tensor(DType dtype, std::vector<std::int64_t> shape)
    : Tensor(uninitialized(dtype, std::move(shape))) {
  if (dtype != DType::kString) std::memset(memory_.get(), 0, byte_size());
}

Tensor::Tensor(DType dtype, std::vector<std::int64_t> shape, std::span<const std::byte> bytes) {
  if (dtype == DType::kString) {
    fail(ErrorCode::kInvalidValue, "a string tensor cannot be made from raw bytes");
  }
  const std::int64_t needed = bytes_needed(dtype, shape);
  if (bytes.size() != static_cast<std::size_t>(needed)) {
    fail(ErrorCode::kInvalidValue, "given {} bytes for {}{}, which takes {}", bytes.size(),
         name_of(dtype), to_text(shape), needed);
  }
  *this = uninitialized(dtype, std::move(shape));
  std::ranges::copy(bytes, bytes_of(*this));
}

Tensor::Tensor(DType dtype, std::vector<std::int64_t> shape, std::shared_ptr<void> memory,
               Device device)
    : memory_(std::move(memory)),
      shape_(std::move(shape)),
      element_count_(checked_count(shape_)),
      device_(device),
      dtype_(dtype),
      defined_(true) {
  checked_mul(element_count_, static_cast<std::int64_t>(size_of(dtype)));
  if (memory_ == nullptr && element_count_ > 0) {
    fail(ErrorCode::kInvalidValue, "given a null pointer for {}{}", name_of(dtype),
         to_text(shape_));
  }
}

std::size_t Tensor::byte_size() const { return element_count_ * size_of(dtype_); }

Tensor Tensor::reshaped(std::vector<std::int64_t> shape) const {
  if (checked_count(shape) != element_count_) {
    fail(ErrorCode::kInvalidValue, "cannot reshape {} to {}: the element counts differ",
         to_text(shape_), to_text(shape));
  }
  return {dtype_, std::move(shape), memory_, device_};
}

Tensor uninitialized(DType dtype, std::vector<std::int64_t> shape) {
  std::shared_ptr<void> memory = allocate(dtype, shape);
  return {dtype, std::move(shape), std::move(memory), Device{}};
}

LazyTensor in_memory(Tensor tensor, std::string name) {
  return {std::move(name), tensor.dtype(), tensor.shape(),
          [tensor = std::move(tensor)] { return tensor; }};
}

}  // namespace ingot
