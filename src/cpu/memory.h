// Memory for arenas and packed weights. Large blocks ask for huge pages: streaming weights through
// small ones spends much of its time walking page tables.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/checked.h"

namespace ingot::cpu {

constexpr std::int64_t kCacheLine = 64;

constexpr std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

/// Memory that will be needed soon, and is fetched a little at a time during other work.
struct Upcoming {
  const float* data = nullptr;
  std::int64_t floats = 0;
};

/// Aligned to a cache line, and not cleared.
std::shared_ptr<std::byte> allocate_bytes(std::int64_t bytes);

/// Hands out memory that lives as long as the store, in order, so that a run reads it in order.
class WeightStore {
 public:
  float* allocate(std::int64_t floats);

 private:
  std::vector<std::shared_ptr<std::byte>> slabs_;
  std::byte* next_ = nullptr;
  std::int64_t left_ = 0;
  std::int64_t total_ = 0;
};

}  // namespace ingot::cpu
