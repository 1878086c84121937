// What the simulated driver writes into a CUtensorMap.
#pragma once

#include "ptx.h"

namespace simulator {

/// The fastest axis comes first.
struct TensorMap {
  u64 address = 0;
  std::array<u32, 5> sizes{};
  /// In bytes.
  std::array<u64, 5> strides{};
  /// For windows: the channels, and the number of pixels.
  std::array<std::uint16_t, 5> box{};
  std::array<u8, 5> steps{};
  /// For windows: how far the box of first taps reaches past each side of the image.
  std::array<std::int16_t, 2> lower{}, upper{};
  u8 rank = 0;
  /// The bytes of a swizzled row, or 16.
  u8 swizzle = 16;
  bool rounds_to_tf32 = false;
};

/// Where the hardware puts a byte of shared memory whose rows of `width` bytes are swizzled.
inline u32 swizzled(u32 address, u32 width) { return address ^ (address >> 3 & (width - 16)); }

}  // namespace simulator
