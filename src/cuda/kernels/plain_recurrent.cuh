// Any recurrent layer: a block per sequence and direction, reading the weights at every step.

#include "recurrent_cell.cuh"

struct State {
  Unit units[kHidden];
  float operand[kHidden];
  float products[kGates * kHidden];
};

/// A warp per row of the weights, four rows at a time.
INLINE void multiply(State& state, const W* weights, int first, int last) {
  __syncthreads();
  const int lane = threadIdx.x % 32;
  for (int row = first + threadIdx.x / 32 * 4; row < last; row += kThreads / 8) {
    float sums[4] = {};
#pragma unroll 4
    for (int k = lane; k < kHidden; k += 32) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        sums[i] += to<float>(weights[min(row + i, last - 1) * kHidden + k]) * state.operand[k];
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      for (int d = 16; d > 0; d /= 2) sums[i] += __shfl_xor_sync(kWholeWarp, sums[i], d);
      if (lane == 0 && row + i < last) state.products[row + i] = sums[i];
    }
  }
  __syncthreads();
}

extern "C" __global__ void __launch_bounds__(kThreads)
    plain_recurrent(const __grid_constant__ Args a) {
  extern __shared__ __align__(16) char memory[];
  State& state = *reinterpret_cast<State*>(memory);
  release_next_kernel();
  await_previous_kernel();
  const Sequence sequence(a, blockIdx.x / kDirections, blockIdx.x % kDirections);
  const W* weights = a.w + sequence.direction * kGates * kHidden * kHidden;
  const auto each_unit = [](auto visit) {
    for (int unit = threadIdx.x; unit < kHidden; unit += kThreads) visit(unit);
  };
  each_unit([&](int unit) { state.units[unit].load(a, sequence, unit); });

  for (int step = 0; step < a.steps; ++step) {
    Y* y = a.y + sequence.vector(a, step) * kHidden;
    if (!sequence.is_live(a, step)) {
      each_unit([&](int unit) { y[unit] = to<Y>(0.0f); });
      continue;
    }
    const X* gates = a.x + sequence.vector(a, step) * kGates * kHidden;
    each_unit([&](int unit) { state.operand[unit] = state.units[unit].hidden; });
    constexpr bool kTwoProducts = kCell == kGru && !kResetAfterProduct;
    multiply(state, weights, 0, (kGates - kTwoProducts) * kHidden);
    if constexpr (kTwoProducts) {
      each_unit([&](int unit) {
        const int reset = kHidden + unit;
        state.operand[unit] *=
            as_gate(sequence.direction, to<float>(gates[reset]) + state.products[reset]);
      });
      multiply(state, weights, 2 * kHidden, 3 * kHidden);
    }
    each_unit([&](int unit) {
      float input[kGates], product[kGates];
#pragma unroll
      for (int g = 0; g < kGates; ++g) {
        input[g] = to<float>(gates[g * kHidden + unit]);
        product[g] = state.products[g * kHidden + unit];
      }
      state.units[unit].advance(a, sequence.direction, unit, input, product);
      y[unit] = to<Y>(state.units[unit].hidden);
    });
  }
  each_unit([&](int unit) { state.units[unit].store_last(a, sequence, unit); });
}
