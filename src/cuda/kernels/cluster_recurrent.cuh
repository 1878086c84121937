// A recurrent layer in 16 bits, as one persistent kernel. A cluster takes up to kSequences
// sequences of one direction. Each block keeps the weights of kUnits hidden units in registers, and
// sends their new values to every block at each step.
//
// For the product, a warp takes 16 units and a quarter of K. For the gates, a thread takes one unit
// of one sequence.

#include "hopper.cuh"
#include "mma.cuh"
#include "recurrent_cell.cuh"

constexpr int kPadded = kUnits * kCluster, kQuarter = kPadded / 4, kSteps = kQuarter / 16;
// Gate inputs are fetched this many steps early.
constexpr int kAhead = 4;

struct Shared {
  W hidden[2][8][kPadded + 8];
  float products[4][kGates][8][kUnits + 4];
  u64 arrived[2];
};

using Weights = u32[kGates][kSteps][4];

INLINE void load_weights(Weights& weights, const W* source, int first_unit, int first_k, int lane) {
  const auto at = [&](int gate, int unit, int k) -> u32 {
    return unit < kHidden && k < kHidden ? source[(gate * kHidden + unit) * kHidden + k].bits : 0;
  };
#pragma unroll
  for (int i = 0; i < kGates * kSteps * 4; ++i) {
    const int gate = i / (4 * kSteps), step = i / 4 % kSteps, part = i % 4;
    const int unit = first_unit + lane / 4 + part % 2 * 8;
    const int k = first_k + 16 * step + lane % 4 * 2 + part / 2 * 8;
    weights[gate][step][part] = at(gate, unit, k) | at(gate, unit, k + 1) << 16;
  }
}

INLINE void multiply(Shared& shared, const Weights& weights, int buffer, int warp, int lane) {
  const int quarter = warp % 4;
  // Two chains of sums a gate, since each product waits for the one before it.
  float sums[kGates][2][4] = {};
#pragma unroll
  for (int step = 0; step < kSteps; step += 2) {
    u32 right[4];
    const int column =
        quarter * kQuarter + 16 * step + (step + 1 < kSteps ? lane : lane % 16) / 8 * 8;
    load_matrices(right, &shared.hidden[buffer][lane % 8][column]);
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      mma<W>(sums[gate][0], weights[gate][step], right[0], right[1]);
      if (step + 1 < kSteps) mma<W>(sums[gate][1], weights[gate][step + 1], right[2], right[3]);
    }
  }
#pragma unroll
  for (int i = 0; i < 4 * kGates; ++i) {
    const int gate = i / 4, row = lane % 4 * 2 + i % 2,
              unit = warp / 4 * 16 + lane / 4 + i % 4 / 2 * 8;
    if (row >= kSequences) continue;
    shared.products[quarter][gate][row][unit] = sums[gate][0][i % 4] + sums[gate][1][i % 4];
  }
}

/// Gathers the values of 8 neighbouring lanes into each of them.
INLINE uint4 gather_eight(float value, int lane) {
  const u32 pair = pack_pair<W>(value, __shfl_down_sync(kWholeWarp, value, 1));
  const auto from = [&](int offset) {
    return __shfl_sync(kWholeWarp, pair, lane / 8 * 8 + offset);
  };
  return {from(0), from(2), from(4), from(6)};
}

extern "C" __global__ void __launch_bounds__(8 * kUnits, 1) __cluster_dims__(kCluster, 1, 1)
    cluster_recurrent(const __grid_constant__ Args a) {
  __shared__ alignas(16) Shared shared;
  const int warp = warp_index(), lane = threadIdx.x % 32;
  const int rank = blockIdx.x % kCluster, direction = blockIdx.x / kCluster % kDirections;
  const int first_row = blockIdx.x / kCluster / kDirections * kSequences;
  const int rows = min(kSequences, a.batch - first_row);
  const int row = threadIdx.x / kUnits, local_unit = threadIdx.x % kUnits;
  const int unit = rank * kUnits + local_unit;
  const bool is_real = row < rows && unit < kHidden;
  const u32 arrived = shared_address(shared.arrived);

  if (threadIdx.x < 2) barrier_init(arrived + 8 * threadIdx.x, 1);
  for (int i = threadIdx.x; i < sizeof(shared.hidden) / 4; i += 8 * kUnits) {
    reinterpret_cast<u32*>(shared.hidden)[i] = 0;
  }
  publish_barriers();
  cluster_sync();
  if constexpr (!kConstantWeights) await_previous_kernel();
  Weights weights;
  load_weights(weights, a.w + direction * kGates * kHidden * kHidden, rank * kUnits + warp / 4 * 16,
               warp % 4 * kQuarter, lane);
  await_previous_kernel();

  const Sequence sequence(a, first_row + min(row, rows - 1), direction);
  Unit state;
  if (is_real) state.load(a, sequence, unit);
  X inputs[kAhead][kGates] = {};
  const auto fetch = [&](int step, X(&input)[kGates]) {
    if (!is_real || step >= a.steps) return;
#pragma unroll
    for (int g = 0; g < kGates; ++g) {
      input[g] = a.x[(sequence.vector(a, step) * kGates + g) * kHidden + unit];
    }
  };
#pragma unroll
  for (int i = 0; i < kAhead; ++i) fetch(i, inputs[i]);

  for (int first = 0; first < a.steps; first += kAhead) {
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      const int step = first + i, buffer = i % 2;
      if (step >= a.steps) break;
      // No block can be two steps ahead of another, so two buffers are enough.
      const uint4 eight = gather_eight(state.hidden, lane);
#pragma unroll
      for (int target = lane % 8; target < kCluster; target += 8) {
        if (row >= rows) break;
        send(target, shared_address(&shared.hidden[buffer][row][unit / 8 * 8]),
             arrived + 8 * buffer, eight);
      }
      if (threadIdx.x == 0) barrier_expect(arrived + 8 * buffer, rows * kPadded * sizeof(W));
      float input[kGates], product[kGates] = {};
#pragma unroll
      for (int g = 0; g < kGates; ++g) input[g] = to<float>(inputs[i][g]);
      fetch(step + kAhead, inputs[i]);

      // The wait below implies this one, but the race checker cannot see that.
      __syncthreads();
      barrier_wait(arrived + 8 * buffer, i / 2 % 2);
      multiply(shared, weights, buffer, warp, lane);
      __syncthreads();
      if (!is_real) continue;
#pragma unroll
      for (int j = 0; j < 4 * kGates; ++j) {
        product[j / 4] += shared.products[j % 4][j / 4][row][local_unit];
      }
      const bool live = sequence.is_live(a, step);
      if (live) state.advance(a, direction, unit, input, product);
      a.y[sequence.vector(a, step) * kHidden + unit] = to<Y>(live ? state.hidden : 0.0f);
    }
  }
  // Released late: blocks that wait beside these would only slow the steps.
  release_next_kernel();
  if (is_real) state.store_last(a, sequence, unit);
}
