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
  /// Without a gain.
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

struct WinogradKernels {
  WinogradTransforms two;
  WinogradTransforms four;
};

const WinogradKernels& winograd_kernels(Target target);

}  // namespace ingot::cpu
