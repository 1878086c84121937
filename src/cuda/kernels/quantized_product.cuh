// Floats times 4- or 8-bit weights with a scale and a zero for each block of K, on tensor cores.
//
// The stored integers are exact in bfloat16, and an input is the sum of kPieces such numbers, so
// every product is exact. A block takes kColumnTiles x 16 columns of kRowTiles x 8 rows, and its
// warps split K. Weights are packed as [16 columns][32 of K][lane][2 columns, 8 apart][8 of K].

#include "mma.cuh"

constexpr int kWarps = kThreads / 32, kChunks = kDepth / 32;
constexpr int kTileRows = 8 * kRowTiles, kTileColumns = 16 * kColumnTiles;
constexpr int kCentre = 1 << (kBits - 1);

using Stored = Vec<u32, kBits / 2>;

/// A lane's 16 weights, less kCentre, as the left operands of two instructions.
INLINE void unpack(const Stored& stored, u32 (&left)[2][4]) {
  const auto at = [&](int half, int k) {
    const int bit = (8 * half + k) * kBits;
    return float(int(stored[bit / 32] >> bit % 32 & (2 * kCentre - 1)) - kCentre);
  };
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    left[i / 4][i % 4] = pack_pair<bf16>(at(i % 2, i / 2 * 2), at(i % 2, i / 2 * 2 + 1));
  }
}

/// 32 inputs of each of 8 rows, as right operands.
struct Inputs {
  u32 pieces[kPieces][4];
  /// Of the two rows that this lane has results for.
  float totals[2];

  INLINE void load_from(const X* source, int lane) {
    const auto given = load<8>(source);
    float total = 0;
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      float low = to<float>(given[2 * pair]), high = to<float>(given[2 * pair + 1]);
      total += low + high;
#pragma unroll
      for (auto& piece : pieces) {
        piece[pair] = pack_pair<bf16>(low, high);
        low -= __uint_as_float(piece[pair] << 16);
        high -= __uint_as_float(piece[pair] & 0xffff0000);
      }
    }
    total += __shfl_xor_sync(kWholeWarp, total, 1);
    total += __shfl_xor_sync(kWholeWarp, total, 2);
    totals[0] = __shfl_sync(kWholeWarp, total, lane % 4 * 8);
    totals[1] = __shfl_sync(kWholeWarp, total, lane % 4 * 8 + 4);
  }
};

struct Weights {
  Stored stored;
  float scales[2], zeros[2];

  INLINE void load_from(const Args& a, int tile, int chunk, int lane) {
    tile = min(tile, (a.columns - 1) / 16);
    stored = load<kBits / 2>(a.w + (i64(tile * kChunks + chunk) * 32 + lane) * (kBits / 2));
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int column = min(16 * tile + 8 * half + lane / 4, a.columns - 1);
      const int block = column * divide_up(kDepth, kBlockSize) + 32 * chunk / kBlockSize;
      scales[half] = a.scales[block], zeros[half] = a.zeros[block];
    }
  }
};

extern "C" __global__ void __launch_bounds__(kThreads)
    quantized_product(const __grid_constant__ Args a) {
  __shared__ float partial[kWarps][kTileRows][kTileColumns + 4];
  release_next_kernel();
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const u32 row_blocks = divide_up(a.rows, kTileRows);
  const int first_row = blockIdx.x % row_blocks * kTileRows;
  const int first_tile = blockIdx.x / row_blocks * kColumnTiles;
  const int first = warp * kChunks / kWarps, last = (warp + 1) * kChunks / kWarps;
  Weights ahead[kAhead][kColumnTiles];
  const auto fetch = [&](Weights(&weights)[kColumnTiles], int chunk) {
#pragma unroll
    for (int t = 0; t < kColumnTiles; ++t) {
      if (chunk < last) weights[t].load_from(a, first_tile + t, chunk, lane);
    }
  };
#pragma unroll
  for (int i = 0; i < kAhead; ++i) fetch(ahead[i], first + i);
  await_previous_kernel();

  float sums[kColumnTiles][kRowTiles][4] = {};
  for (int base = first; base < last; base += kAhead) {
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      if (base + i >= last) break;
      Inputs inputs[kRowTiles];
#pragma unroll
      for (int r = 0; r < kRowTiles; ++r) {
        const int row = min(first_row + 8 * r + lane / 4, a.rows - 1);
        inputs[r].load_from(a.x + a.x_row(row) + 32 * (base + i) + lane % 4 * 8, lane);
      }
#pragma unroll
      for (int t = 0; t < kColumnTiles; ++t) {
        const Weights& weights = ahead[i][t];
        u32 left[2][4];
        unpack(weights.stored, left);
#pragma unroll
        for (int r = 0; r < kRowTiles; ++r) {
          float products[4] = {};
#pragma unroll
          for (int p = 2 * kPieces - 1; p >= 0; --p) {
            const u32* right = inputs[r].pieces[p / 2] + p % 2 * 2;
            mma<bf16>(products, left[p % 2], right[0], right[1]);
          }
#pragma unroll
          for (int j = 0; j < 4; ++j) {
            const float shift = (kSignedWeights ? 0 : kCentre) - weights.zeros[j / 2];
            sums[t][r][j] +=
                weights.scales[j / 2] * (products[j] + shift * inputs[r].totals[j % 2]);
          }
        }
      }
      fetch(ahead[i], base + i + kAhead);
    }
  }

#pragma unroll
  for (int i = 0; i < kColumnTiles * kRowTiles * 4; ++i) {
    const int t = i / (4 * kRowTiles), r = i / 4 % kRowTiles, j = i % 4;
    partial[warp][8 * r + lane % 4 * 2 + j % 2][16 * t + j / 2 * 8 + lane / 4] = sums[t][r][j];
  }
  __syncthreads();
  for (int i = threadIdx.x; i < kTileRows * kTileColumns; i += kThreads) {
    const int row = first_row + i / kTileColumns, column = 16 * first_tile + i % kTileColumns;
    if (row >= a.rows || column >= a.columns) continue;
    float result[1] = {};
#pragma unroll
    for (const auto& part : partial) result[0] += part[i / kTileColumns][i % kTileColumns];
    a.finish_alone(row, column, result);
  }
}
