// Windows that keep channels apart: depthwise convolution and pooling, one output line at a time.
#pragma once

#include <cstdint>

#include "cpu/machine.h"
#include "cpu/simd/finish.h"

namespace ingot::cpu {

/// A line of the input that lies under the window, and the weights of that line of the window.
struct InputLine {
  const float* pixels = nullptr;
  const float* weights = nullptr;
};

struct WindowLine {
  /// Lines in the padding are left out.
  const InputLine* lines = nullptr;
  std::int64_t line_count = 0;
  std::int64_t in_width = 0;
  /// Floats from one pixel to the next, and from one tap's weights to the next.
  std::int64_t in_stride = 0;
  std::int64_t weight_stride = 0;
  std::int64_t channels = 0;

  /// The window, along the line.
  std::int64_t size = 1;
  std::int64_t step = 1;
  std::int64_t dilation = 1;
  std::int64_t pad_before = 0;

  float* out = nullptr;
  std::int64_t out_width = 0;
  std::int64_t out_stride = 0;
  /// For `convolve`: a bias and a clamp only.
  Finish finish;
  /// For `mean`: pixel x is divided by `line_divisor * divisors[x]`.
  const float* divisors = nullptr;
  float line_divisor = 1;
};

struct WindowKernels {
  using Kernel = void (*)(const WindowLine& line);
  Kernel convolve;
  Kernel max;
  Kernel mean;
  /// Each "float" holds four channels.
  Kernel max_of_uint8;
  Kernel max_of_int8;
};

const WindowKernels& window_kernels(Target target);

}  // namespace ingot::cpu
