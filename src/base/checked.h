// Arithmetic on sizes that throws where it would overflow.
#pragma once

#include <cstdint>
#include <span>

namespace ingot {

[[noreturn]] void fail_overflow(std::int64_t a, char operation, std::int64_t b);

inline std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_add_overflow(a, b, &result)) fail_overflow(a, '+', b);
  return result;
}

inline std::int64_t checked_sub(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_sub_overflow(a, b, &result)) fail_overflow(a, '-', b);
  return result;
}

inline std::int64_t checked_mul(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) fail_overflow(a, '*', b);
  return result;
}

/// The least multiple of `alignment` that is at least `size`, which is not negative.
inline std::int64_t round_up(std::int64_t size, std::int64_t alignment) {
  return checked_add(size, alignment - 1) / alignment * alignment;
}

/// The number of elements. Also throws for a negative size.
std::int64_t checked_count(std::span<const std::int64_t> shape);

}  // namespace ingot
