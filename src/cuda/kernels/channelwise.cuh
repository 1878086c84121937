// Pooling and depthwise convolution: each thread takes kWidth channels of one output pixel.

#include "window.cuh"

enum { kMax, kMean, kMeanWithPadding, kDepthwise };

// Small windows are unrolled, with all their loads in flight at once.
constexpr int kBatch = kTaps <= 9 ? kTaps : kSizeX <= 9 ? kSizeX : 1;

extern "C" __global__ void __launch_bounds__(kThreads) channelwise(const __grid_constant__ Args a) {
  release_next_kernel();
  const u32 index = blockIdx.x * kThreads + threadIdx.x;
  const u32 per_row = a.columns / kWidth;
  const int row = index / per_row, column = index % per_row * kWidth;
  const Position output = output_position(a, row);

  Vec<X, kWidth> weights[kBatch];
  const auto load_weights = [&](int first) {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (kKind == kDepthwise) weights[i] = load<kWidth>(a.w + (first + i) * a.columns + column);
    }
  };
  Operands operands;
  load_weights(0);
  if (row < a.rows) a.fetch_weights(operands, row, column);
  await_previous_kernel();
  if (row >= a.rows) return;
  a.fetch_values(operands, row, column);

  Sum result[kWidth];
#pragma unroll
  for (int i = 0; i < kWidth; ++i) result[i] = kKind == kMax ? -infinity() : 0;
  int count = 0;
  for (int first = 0; first < kTaps; first += kBatch) {
    if (first > 0) load_weights(first);
    Vec<X, kWidth> pixels[kBatch] = {};
    bool inside[kBatch];
#pragma unroll
    for (int tap = 0; tap < kBatch; ++tap) {
      const Position at = input_position(a, output, first + tap);
      inside[tap] = is_inside(a, at);
      if (inside[tap]) pixels[tap] = load<kWidth>(a.x + pixel_index(a, at) * a.columns + column);
      const bool padded =
          at.z < a.in_z + a.after_z && at.y < a.in_y + a.after_y && at.x < a.in_x + a.after_x;
      count += kKind == kMean ? inside[tap] : padded;
    }
#pragma unroll
    for (int tap = 0; tap < kBatch; ++tap) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        const Sum value = to<Sum>(pixels[tap][i]);
        if constexpr (kKind == kMax) {
          if (inside[tap]) result[i] = op::max(result[i], value);
        } else {
          result[i] += kKind == kDepthwise ? value * to<Sum>(weights[tap][i]) : value;
        }
      }
    }
  }
  if constexpr (kKind == kMean || kKind == kMeanWithPadding) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) result[i] /= count;
  }
  a.finish(operands, row, column, result);
}
