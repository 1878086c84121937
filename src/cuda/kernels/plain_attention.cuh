// Fused attention for any float type and depth, without tensor cores. A warp takes kPerWarp
// queries; its lanes are keys for the scores, and output columns for the weighted sum.

#include "attention_common.cuh"

constexpr int kWarps = kThreads / 32, kPerWarp = kQueries / kWarps;
constexpr int kPerLane = divide_up(kValueDepth, 32);

struct Tiles {
  float q[kQueries][kDepth];
  float k[32][kDepth | 1];
  float v[32][kPerLane * 32];
};

template <int kRows, int kPitch>
INLINE void load_tile(float (&tile)[kRows][kPitch], const X* source, int stride, int rows,
                      int columns) {
  for (int i = threadIdx.x; i < kRows * kPitch; i += kThreads) {
    const int row = i / kPitch, column = i % kPitch;
    tile[row][column] =
        row < rows && column < columns ? to<float>(source[row * stride + column]) : 0;
  }
}

extern "C" __global__ void __launch_bounds__(kThreads)
    plain_attention(const __grid_constant__ Args a) {
  extern __shared__ __align__(16) char memory[];
  Tiles& tiles = *reinterpret_cast<Tiles*>(memory);
  release_next_kernel();
  const Head head(a);
  const int lane = threadIdx.x % 32, first = threadIdx.x / 32 * kPerWarp;
  await_previous_kernel();
  load_tile(tiles.q, head.q + head.first_query * a.q_row, a.q_row, a.queries - head.first_query,
            kDepth);

  float top[kPerWarp], total[kPerWarp] = {}, sums[kPerWarp][kPerLane] = {};
#pragma unroll
  for (int i = 0; i < kPerWarp; ++i) top[i] = -infinity();
  for (int key = 0; key < head.key_count; key += 32) {
    __syncthreads();
    load_tile(tiles.k, head.k + key * a.k_row, a.k_row, a.keys - key, kDepth);
    load_tile(tiles.v, head.v + key * a.v_row, a.v_row, a.keys - key, kValueDepth);
    __syncthreads();

    float scores[kPerWarp] = {};
#pragma unroll 8
    for (int d = 0; d < kDepth; ++d) {
#pragma unroll
      for (int i = 0; i < kPerWarp; ++i) scores[i] += tiles.q[first + i][d] * tiles.k[lane][d];
    }
#pragma unroll
    for (int i = 0; i < kPerWarp; ++i) {
      const int query = head.first_query + first + i;
      const float score = is_visible(a, query, key + lane)
                              ? scores[i] * scale() + head.bias_at(a, query, key + lane)
                              : -infinity();
      float best = fmaxf(top[i], score);
      for (int d = 16; d > 0; d /= 2) best = fmaxf(best, __shfl_xor_sync(kWholeWarp, best, d));
      const float decay = expf(top[i] - shift_for(best));
      top[i] = best;
      scores[i] = expf(score - shift_for(best));
      total[i] = total[i] * decay + scores[i];
#pragma unroll
      for (int j = 0; j < kPerLane; ++j) sums[i][j] *= decay;
    }
#pragma unroll 8
    for (int t = 0; t < 32; ++t) {
#pragma unroll
      for (int i = 0; i < kPerWarp; ++i) {
        const float weight = __shfl_sync(kWholeWarp, scores[i], t);
#pragma unroll
        for (int j = 0; j < kPerLane; ++j) sums[i][j] += weight * tiles.v[t][lane + 32 * j];
      }
    }
  }

#pragma unroll
  for (int i = 0; i < kPerWarp; ++i) {
    for (int d = 16; d > 0; d /= 2) total[i] += __shfl_xor_sync(kWholeWarp, total[i], d);
    const int query = head.first_query + first + i;
#pragma unroll
    for (int j = 0; j < kPerLane; ++j) {
      if (query >= a.queries || lane + 32 * j >= kValueDepth) continue;
      head.output(a, query)[lane + 32 * j] = to<Y>(sums[i][j] * normalizer(a, total[i]));
    }
  }
}
