// The transforms of Winograd's F(m x m, 3 x 3), which computes a tile of m x m outputs from
// (m + 2) x (m + 2) products, here called points. All work on vectors of channels.
#pragma once

#include <cstdint>

#include "cpu/machine.h"
#include "cpu/simd/finish.h"

namespace ingot::cpu {

struct WinogradOutput {
  /// Point p starts at `points + p * point_stride`.
  const float* points = nullptr;
  std::int64_t point_stride = 0;
  std::int64_t channels = 0;

  float* out = nullptr;
  /// Floats from pixel to pixel, and pixels from line to line.
  std::int64_t pixel_stride = 0;
  std::int64_t width = 0;
  /// The part of the tile that lies inside the output.
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  /// With a gain only for integers.
  Finish finish;
};

struct WinogradTransforms {
  /// From [3, 3, channels].
  void (*weights)(const float* taps, std::int64_t channels, float* points,
                  std::int64_t point_stride);
  /// From a pointer to each pixel of the tile, in row-major order.
  void (*input)(const float* const* pixels, std::int64_t channels, float* points,
                std::int64_t point_stride);
  void (*output)(const WinogradOutput& tile);
};

/// `tile` is 2 or 4.
const WinogradTransforms& winograd_transforms(Target target, std::int64_t tile);

/// On bytes, exactly, and only for AVX2. Each "float" of the input is two int16, and each of the
/// products an int32. Weights are transformed as floats, and then made whole by `whole_factor` of
/// the point's row and of its column.
const WinogradTransforms& integer_winograd_transforms(std::int64_t tile);
constexpr int whole_factor(std::int64_t tile, std::int64_t place) {
  return tile == 2 ? 2 : place < 5 ? 24 : 1;
}
/// Taking those factors out again leaves this many bits of each sum.
constexpr int exact_bits(std::int64_t tile) { return tile == 2 ? 30 : 26; }

}  // namespace ingot::cpu
