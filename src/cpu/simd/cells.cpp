#include "cpu/simd/cells.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/cells.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

/// One vector of units.
struct Units {
  HWY_INLINE Vector read(const float* from) const { return lanes.load(from + first); }
  HWY_INLINE void write(Vector value, float* to) const { lanes.store(value, to + first); }

  HWY_INLINE Vector product(int gate) const {
    return read(block.products + gate * block.product_stride);
  }
  HWY_INLINE Vector input(int gate) const { return read(block.gates + gate * block.gate_stride); }
  HWY_INLINE Vector sum(int gate) const { return input(gate) + product(gate); }
  HWY_INLINE Vector bias() const { return read(block.bias); }
  HWY_INLINE Vector previous() const { return read(block.previous); }
  HWY_INLINE Vector memory() const { return read(block.memory); }
  HWY_INLINE void remember(Vector value) const { write(value, block.memory); }

  const CellBlock& block;
  std::int64_t first;
  Part lanes;
};

HWY_INLINE Vector tanh_cell(const Units& u) { return tanh(u.sum(0)); }
HWY_INLINE Vector relu_cell(const Units& u) { return at_least(u.sum(0), zeros()); }

HWY_INLINE Vector lstm_cell(const Units& u) {
  const Vector cell = hn::MulAdd(sigmoid(u.sum(2)), u.memory(), sigmoid(u.sum(0)) * tanh(u.sum(3)));
  u.remember(cell);
  return sigmoid(u.sum(1)) * tanh(cell);
}

HWY_INLINE Vector blend(Vector update, Vector previous, Vector candidate) {
  return hn::MulAdd(update, previous, (splat(1.0F) - update) * candidate);
}

HWY_INLINE Vector gru_cell(const Units& u) {
  const Vector candidate = tanh(hn::MulAdd(sigmoid(u.sum(1)), u.product(2) + u.bias(), u.input(2)));
  return blend(sigmoid(u.sum(0)), u.previous(), candidate);
}

HWY_INLINE Vector gru_reset_cell(const Units& u) {
  u.remember(sigmoid(u.sum(0)));
  return sigmoid(u.sum(1)) * u.previous();
}

HWY_INLINE Vector gru_update_cell(const Units& u) {
  return blend(u.memory(), u.previous(), tanh(u.sum(0) + u.bias()));
}

template <Vector (*kCell)(const Units&)>
void apply(const CellBlock& cells) {
  const CellBlock block = cells;
  for (std::int64_t unit = 0; unit < block.units; unit += kLanes) {
    const Units units{block, unit, Part(block.units - unit)};
    const Vector state = kCell(units);
    units.write(state, block.next);
    units.write(state, block.out);
  }
}

constexpr CellKernels kKernels{apply<tanh_cell>, apply<relu_cell>,      apply<lstm_cell>,
                               apply<gru_cell>,  apply<gru_reset_cell>, apply<gru_update_cell>};

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

const CellKernels& cell_kernels(Target target) { return INGOT_KERNELS_FOR(target, kKernels); }

}  // namespace ingot::cpu
#endif
