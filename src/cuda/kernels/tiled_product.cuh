// Any product or convolution, of any type, without tensor cores. A block takes one tile of one
// part: a batch of a product, or a group of a convolution.

#if CONVOLUTION
#include "window.cuh"

struct Problem {
  const Args& a;
  int part;

  INLINE Sum left(int row, int k) const {
    const Position at = input_position(a, output_position(a, row), k / a.group_channels);
    if (!is_inside(a, at)) return 0;
    return to<Sum>(
        a.x[(pixel_index(a, at) * a.parts + part) * a.group_channels + k % a.group_channels]);
  }
  INLINE Sum right(int k, int column) const {
    return to<Sum>(a.w[(part * a.n + column) * a.k + k]);
  }
  INLINE int output_row(int row) const { return row; }
  INLINE int output_column(int column) const { return part * a.n + column; }
};
#else
struct Problem {
  const Args& a;
  int part;

  INLINE Sum left(int row, int k) const {
    return to<Sum>(a.x[a.x_part(part) + a.x_row(row) + k * a.x_step]);
  }
  INLINE Sum right(int k, int column) const {
    const Sum stored = to<Sum>(a.w[a.w_part(part) + k * a.w_step + column * a.w_column]);
#if QUANTIZED
    const int block = column * divide_up(a.k, kBlockSize) + k / kBlockSize;
    return (stored - a.zeros[block]) * a.scales[block];
#endif
    return stored;
  }
  INLINE int output_row(int row) const { return part * a.m + row; }
  INLINE int output_column(int column) const { return column; }
};
#endif

// 16 x 16 threads, each with kRows x kColumns results.
constexpr int kTileM = 16 * kRows, kTileN = 16 * kColumns, kTileK = 16;

extern "C" __global__ void __launch_bounds__(256) tiled_product(const __grid_constant__ Args a) {
  __shared__ alignas(16) Sum left[kTileK][kTileM + 4];
  __shared__ Sum right[kTileK][kTileN + 1];
  release_next_kernel();
  const int tiles_m = divide_up(a.m, kTileM), tiles_n = divide_up(a.n, kTileN);
  const int first_column = blockIdx.x % tiles_n * kTileN;
  const int first_row = blockIdx.x / tiles_n % tiles_m * kTileM;
  const Problem problem = {a, int(blockIdx.x / tiles_n / tiles_m)};
  const int low = threadIdx.x % 16, high = threadIdx.x / 16;
  // Neighbouring threads read whichever way the right operand is contiguous.
  const int right_k = kRightAlongK ? low : high, right_column = kRightAlongK ? high : low;
  await_previous_kernel();

  Sum next_left[kRows], next_right[kColumns], sums[kRows][kColumns] = {};
  const auto fetch = [&](int k) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const int row = first_row + high + 16 * i;
      next_left[i] = row < a.m && k + low < a.k ? problem.left(row, k + low) : 0;
    }
#pragma unroll
    for (int j = 0; j < kColumns; ++j) {
      const int column = first_column + right_column + 16 * j;
      next_right[j] = column < a.n && k + right_k < a.k ? problem.right(k + right_k, column) : 0;
    }
  };
  fetch(0);
  for (int k = 0; k < a.k; k += kTileK) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kRows; ++i) left[low][high + 16 * i] = next_left[i];
#pragma unroll
    for (int j = 0; j < kColumns; ++j) right[right_k][right_column + 16 * j] = next_right[j];
    __syncthreads();
    fetch(k + kTileK);
#pragma unroll
    for (int step = 0; step < kTileK; ++step) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
#pragma unroll
        for (int j = 0; j < kColumns; ++j) {
          sums[i][j] += left[step][high * kRows + i] * right[step][low + 16 * j];
        }
      }
    }
  }

#pragma unroll
  for (int i = 0; i < kRows; ++i) {
#pragma unroll
    for (int j = 0; j < kColumns; ++j) {
      const int row = first_row + high * kRows + i, column = first_column + low + 16 * j;
      if (row >= a.m || column >= a.n) continue;
      const Sum result[1] = {sums[i][j]};
      a.finish_alone(problem.output_row(row), problem.output_column(column), result);
    }
  }
}
