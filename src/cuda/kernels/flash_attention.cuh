// Fused attention on tensor cores. A warp takes 16 queries and kKeys keys at a time.
// kKeyWarps warps share the same queries and split the keys, which shortens small problems.

#include "mma.cuh"
#include "running_softmax.cuh"

constexpr int kRowWarps = kQueries / 16, kKeysPerPass = kKeys * kKeyWarps;
constexpr int kDepthSteps = divide_up(kDepth, 16), kValueSteps = divide_up(kValueDepth, 16);
// Rows are padded by 16 bytes, against bank conflicts.
constexpr int kChunk = 16 / sizeof(X);
constexpr int kPitch = 16 * kDepthSteps + kChunk, kValuePitch = 16 * kValueSteps + kChunk;

union Tiles {
  struct {
    X q[kQueries][kPitch];
    X k[kBuffers][kKeysPerPass][kPitch];
    X v[kBuffers][kKeysPerPass][kValuePitch];
  } inputs;
  struct {
    float sums[kKeyWarps][kQueries][kValuePitch];
    float top[kKeyWarps][kQueries], total[kKeyWarps][kQueries];
  } partial;
};

template <int kColumns, int kRows, int kRowPitch>
INLINE void load_tile(X (&tile)[kRows][kRowPitch], const X* source, int stride, int rows) {
  constexpr int kChunks = kRowPitch / kChunk - 1;
#pragma unroll
  for (int first = 0; first < kRows * kChunks; first += kThreads) {
    const u32 i = first + threadIdx.x;
    if (kRows * kChunks % kThreads != 0 && i >= kRows * kChunks) break;
    const int row = i / kChunks, column = i % kChunks * kChunk;
    const bool valid = row < rows && column < kColumns;
    copy_async(&tile[row][column], source + (valid ? row * stride + column : 0), valid);
  }
}

using Results = Running<16 * kValueSteps>;

#if FLOAT32
/// A thread's two keys of each 8 stand where the product expects keys 4 apart, on both sides. The
/// tensor cores truncate as they add, so they sum only one pass.
INLINE void add_values(Results& running, const Scores& weights, const X (*v)[kValuePitch],
                       int lane) {
#pragma unroll
  for (int e = 0; e < 2 * kValueSteps; ++e) {
    float part[4] = {};
#pragma unroll
    for (int t = 0; t < kKeys / 8; ++t) {
      const float* w = weights[t];
      const float* right = &v[8 * t + lane % 4 * 2][8 * e + lane / 4];
      mma<X>(part, {bits_of(w[0]), bits_of(w[2]), bits_of(w[1]), bits_of(w[3])}, bits_of(right[0]),
             bits_of(right[kValuePitch]));
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) running.sums[e][i] += part[i];
  }
}
#else
INLINE void add_values(Results& running, const Scores& weights, const X (*v)[kValuePitch],
                       int lane) {
#pragma unroll
  for (int t = 0; t < kKeys / 16; ++t) {
    u32 left[4];
    pack_weights(weights, t, left);
#pragma unroll
    for (int e = 0; e < kValueSteps; ++e) {
      u32 right[4];
      load_matrices_transposed(right, &v[16 * t + lane % 16][16 * e + lane / 16 * 8]);
      mma<X>(running.sums[2 * e], left, right[0], right[1]);
      mma<X>(running.sums[2 * e + 1], left, right[2], right[3]);
    }
  }
}
#endif

INLINE void score(Scores& scores, const X (*q)[kPitch], const X (*k)[kPitch], int lane) {
#pragma unroll
  for (int d = 0; d < 16 * kDepthSteps; d += 2 * kChunk) {
    u32 left[4];
    load_matrices(left, &q[lane % 16][d + lane / 16 * kChunk]);
#pragma unroll
    for (int t = 0; t < kKeys / 16; ++t) {
      u32 right[4];
      load_matrices(right, &k[16 * t + lane / 16 * 8 + lane % 8][d + lane / 8 % 2 * kChunk]);
      mma<X>(scores[2 * t], left, right[0], right[1]);
      mma<X>(scores[2 * t + 1], left, right[2], right[3]);
    }
  }
}

/// Merges the key warps' results, and stores them 8 columns at a time.
INLINE void write_results(const Args& a, const Head& head, const Tiles& tiles) {
  const auto& partial = tiles.partial;
  for (u32 i = threadIdx.x; i < kQueries * kValueDepth / 8; i += kThreads) {
    const int row = i / (kValueDepth / 8), column = i % (kValueDepth / 8) * 8;
    if (head.first_query + row >= a.queries) break;
    float best = -infinity(), total = 0, result[8] = {};
#pragma unroll
    for (int w = 0; w < kKeyWarps; ++w) best = fmaxf(best, partial.top[w][row]);
#pragma unroll
    for (int w = 0; w < kKeyWarps; ++w) {
      const float decay = kKeyWarps > 1 ? weight_of(partial.top[w][row], shift_for(best)) : 1.0f;
      const auto sums = load<8>(&partial.sums[w][row][column]);
      total += decay * partial.total[w][row];
#pragma unroll
      for (int j = 0; j < 8; ++j) result[j] += decay * sums[j];
    }
    const float factor = normalizer(a, total);
#pragma unroll
    for (float& value : result) value *= factor;
    store(head.output(a, head.first_query + row) + column, result);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads)
    flash_attention(const __grid_constant__ Args a) {
  extern __shared__ __align__(16) char memory[];
  Tiles& tiles = *reinterpret_cast<Tiles*>(memory);
  auto& inputs = tiles.inputs;
  release_next_kernel();
  const Head head(a);
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const int first_row = warp % kRowWarps * 16, key_warp = warp / kRowWarps;

  const auto load_keys = [&](int key, int buffer) {
    if (key >= head.key_count) return;
    load_tile<kDepth>(inputs.k[buffer], head.k + key * a.k_row, a.k_row, a.keys - key);
    load_tile<kValueDepth>(inputs.v[buffer], head.v + key * a.v_row, a.v_row, a.keys - key);
  };
  await_previous_kernel();
  load_tile<kDepth>(inputs.q, head.q + head.first_query * a.q_row, a.q_row,
                    a.queries - head.first_query);
  load_keys(0, 0);

  Results running;
#pragma unroll 1
  for (int pass = 0, buffer = 0; pass < head.key_count; pass += kKeysPerPass, buffer ^= 1) {
    const Patch patch = {head.first_query + first_row, pass + key_warp * kKeys};
    Scores bias, scores = {};
    patch.load_bias(a, head, bias);
    await_copies();
    __syncthreads();
    if constexpr (kBuffers > 1) load_keys(pass + kKeysPerPass, buffer ^ 1);
    if (patch.first_key >= head.key_count || patch.first_query >= a.queries) continue;

    score(scores, inputs.q + first_row, inputs.k[buffer % kBuffers] + key_warp * kKeys, lane);
    patch.bias_and_mask(a, bias, scores);
    running.absorb(scores);
    add_values(running, scores, inputs.v[buffer % kBuffers] + key_warp * kKeys, lane);
  }

  await_copies();
  __syncthreads();
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const int row = first_row + lane / 4 + 8 * r;
    const float total = running.row_total(r);
    if (lane % 4 == 0) {
      tiles.partial.top[key_warp][row] = running.top[r];
      tiles.partial.total[key_warp][row] = total;
    }
#pragma unroll
    for (int e = 0; e < 2 * kValueSteps; ++e) {
      const float pair[2] = {running.sums[e][2 * r], running.sums[e][2 * r + 1]};
      store(&tiles.partial.sums[key_warp][row][8 * e + lane % 4 * 2], pair);
    }
  }
  __syncthreads();
  write_results(a, head, tiles);
}
