// Depthwise convolution of many pixels: each thread takes kWidth channels of kPixels neighbours in
// a line, which share their weights and most of their inputs.

#include "window.cuh"

constexpr int kSpan = (kPixels - 1) * kStrideX + kSizeX;

extern "C" __global__ void __launch_bounds__(kThreads) depthwise(const __grid_constant__ Args a) {
  release_next_kernel();
  const u32 index = blockIdx.x * kThreads + threadIdx.x;
  const u32 per_pixel = a.columns / kWidth, per_line = divide_up(a.out_x, kPixels);
  const int column = index % per_pixel * kWidth, run = index / per_pixel;
  const int row = run / per_line * a.out_x + run % per_line * kPixels;
  const Position output = output_position(a, row);
  await_previous_kernel();
  if (row >= a.rows) return;

  Sum sums[kPixels][kWidth] = {};
#pragma unroll(kTaps <= 9 ? 3 : 1)
  for (int first = 0; first < kTaps; first += kSizeX) {
    Vec<X, kWidth> pixels[kSpan] = {};
    Position at = input_position(a, output, first);
    const int start = pixel_index(a, at) * a.columns + column;
#pragma unroll
    for (int i = 0; i < kSpan; ++i, ++at.x) {
      if (is_inside(a, at)) pixels[i] = load<kWidth>(a.x + start + i * a.columns);
    }
#pragma unroll
    for (int tap = 0; tap < kSizeX; ++tap) {
      const auto weights = load<kWidth>(a.w + (first + tap) * a.columns + column);
#pragma unroll
      for (int i = 0; i < kPixels * kWidth; ++i) {
        const int pixel = i / kWidth, lane = i % kWidth;
        sums[pixel][lane] += to<Sum>(pixels[pixel * kStrideX + tap][lane]) * to<Sum>(weights[lane]);
      }
    }
  }
#pragma unroll
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    if (output.x + pixel < a.out_x) a.finish_alone(row + pixel, column, sums[pixel]);
  }
}
