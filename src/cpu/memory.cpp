#include "cpu/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "base/fail.h"

namespace ingot::cpu {
namespace {

constexpr std::int64_t kHugePage = 2 << 20;
constexpr std::int64_t kLargestSlab = 64 << 20;
constexpr std::int64_t kAddressSpace = std::int64_t{1} << 56;

[[noreturn]] void fail_to_allocate(std::int64_t bytes) {
  fail(ErrorCode::kMemAllocFailed, "cannot allocate {} bytes of host memory", bytes);
}

std::shared_ptr<std::byte> allocate_huge_pages(std::int64_t bytes) {
  const std::size_t length = round_up(bytes, kHugePage) + kHugePage;
  void* mapping = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) fail_to_allocate(bytes);
  madvise(mapping, length, MADV_HUGEPAGE);
  void* start = mapping;
  std::size_t space = length;
  std::align(kHugePage, bytes, start, space);
  return {static_cast<std::byte*>(start), [=](std::byte*) { munmap(mapping, length); }};
}

}  // namespace

std::shared_ptr<std::byte> allocate_bytes(std::int64_t bytes) {
  if (bytes > kAddressSpace) fail_to_allocate(bytes);
  if (bytes >= kHugePage / 4) return allocate_huge_pages(bytes);
  void* memory = std::aligned_alloc(kCacheLine, round_up(bytes + 1, kCacheLine));
  if (memory == nullptr) fail_to_allocate(bytes);
  return {static_cast<std::byte*>(memory), [](std::byte* start) { std::free(start); }};
}

float* WeightStore::allocate(std::int64_t floats) {
  const std::int64_t bytes = round_up(floats * std::int64_t{sizeof(float)} + 1, kCacheLine);
  total_ += bytes;
  if (bytes > left_) {
    // Slabs grow with the model. Pages that are never touched cost nothing.
    left_ = std::max(bytes, std::min(2 * total_, kLargestSlab));
    next_ = slabs_.emplace_back(allocate_bytes(left_)).get();
  }
  auto* memory = reinterpret_cast<float*>(next_);
  next_ += bytes;
  left_ -= bytes;
  return memory;
}

}  // namespace ingot::cpu
