#pragma once

#include <cstdint>
#include <span>

namespace ingot {

/// Steps `position` through `shape` in row-major order. After the last, returns to zeros and false.
inline bool next_position(std::span<std::int64_t> position, std::span<const std::int64_t> shape) {
  for (std::size_t axis = position.size(); axis-- > 0;) {
    if (++position[axis] < shape[axis]) return true;
    position[axis] = 0;
  }
  return false;
}

inline std::int64_t offset_of(std::span<const std::int64_t> position,
                              std::span<const std::int64_t> strides) {
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < position.size(); ++axis) {
    offset += position[axis] * strides[axis];
  }
  return offset;
}

}  // namespace ingot
