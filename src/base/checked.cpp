#include "base/checked.h"

#include "base/fail.h"

namespace ingot {

void fail_overflow(std::int64_t a, char operation, std::int64_t b) {
  fail(ErrorCode::kInvalidValue, "a size overflows 64 bits: {} {} {}", a, operation, b);
}

std::int64_t checked_count(std::span<const std::int64_t> shape) {
  // Zeros are left out of the product, so that the strides of an empty array fit too.
  std::int64_t count = 1;
  bool empty = false;
  for (const std::int64_t size : shape) {
    if (size < 0) fail(ErrorCode::kInvalidValue, "shape {} has a negative size", to_text(shape));
    if (size == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(count, size, &count)) {
      fail(ErrorCode::kInvalidValue, "the element count of shape {} overflows 64 bits",
           to_text(shape));
    }
  }
  return empty ? 0 : count;
}

}  // namespace ingot
