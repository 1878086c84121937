#include "cpu/simd/cells.h"

#include <utility>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/cells.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

HWY_NOINLINE Vector activate(const ir::Activation& activation, Vector x) {
  using enum ir::Activation::Kind;
  const Vector alpha = splat(activation.alpha);
  const Vector beta = splat(activation.beta);
  const Vector one = splat(1.0F);
  x = at_most(at_least(x, splat(-activation.clip)), splat(activation.clip));
  switch (activation.kind) {
    case kSigmoid:
      return sigmoid(x);
    case kTanh:
      return tanh(x);
    case kRelu:
      return at_least(x, zeros());
    case kSoftsign:
      return x / (one + hn::Abs(x));
    case kSoftplus:
      return at_least(x, zeros()) + log1p(exp_of_negative(hn::Neg(hn::Abs(x))));
    case kLeakyRelu:
      return hn::IfThenElse(x < zeros(), alpha * x, x);
    case kThresholdedRelu:
      return hn::IfThenElseZero(x > alpha, x);
    case kElu:
      return hn::IfThenElse(x < zeros(), alpha * expm1(x), x);
    case kAffine:
      return hn::MulAdd(alpha, x, beta);
    case kScaledTanh:
      return alpha * tanh(beta * x);
    case kHardSigmoid:
      return at_most(at_least(hn::MulAdd(alpha, x, beta), zeros()), one);
  }
  std::unreachable();
}

/// One vector of units, with the usual activations.
struct Units {
  HWY_INLINE static Vector as_gate(Vector x) { return sigmoid(x); }
  HWY_INLINE static Vector as_candidate(Vector x) { return tanh(x); }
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

struct GeneralUnits : Units {
  HWY_INLINE Vector as_gate(Vector x) const { return activate(block.activations[0], x); }
  HWY_INLINE Vector as_candidate(Vector x) const { return activate(block.activations[1], x); }
  HWY_INLINE Vector lstm_gate(int gate, Vector cell) const {
    if (block.peepholes == nullptr) return as_gate(sum(gate));
    return as_gate(hn::MulAdd(read(block.peepholes + gate * block.gate_stride), cell, sum(gate)));
  }
};

HWY_INLINE Vector tanh_cell(const Units& u) { return tanh(u.sum(0)); }
HWY_INLINE Vector relu_cell(const Units& u) { return at_least(u.sum(0), zeros()); }
HWY_INLINE Vector general_plain_cell(const GeneralUnits& u) { return u.as_gate(u.sum(0)); }

HWY_INLINE Vector general_lstm_cell(const GeneralUnits& u) {
  const Vector input = u.lstm_gate(0, u.memory());
  const Vector forget = u.block.couples_gates ? splat(1.0F) - input : u.lstm_gate(2, u.memory());
  const Vector cell = hn::MulAdd(forget, u.memory(), input * u.as_candidate(u.sum(3)));
  u.remember(cell);
  return u.lstm_gate(1, cell) * activate(u.block.activations[2], cell);
}

HWY_INLINE Vector lstm_cell(const Units& u) {
  const Vector cell = hn::MulAdd(sigmoid(u.sum(2)), u.memory(), sigmoid(u.sum(0)) * tanh(u.sum(3)));
  u.remember(cell);
  return sigmoid(u.sum(1)) * tanh(cell);
}

HWY_INLINE Vector blend(Vector update, Vector previous, Vector candidate) {
  return hn::MulAdd(update, previous, (splat(1.0F) - update) * candidate);
}

template <class U>
HWY_INLINE Vector gru_cell(const U& u) {
  const Vector candidate =
      u.as_candidate(hn::MulAdd(u.as_gate(u.sum(1)), u.product(2) + u.bias(), u.input(2)));
  return blend(u.as_gate(u.sum(0)), u.previous(), candidate);
}

template <class U>
HWY_INLINE Vector gru_reset_cell(const U& u) {
  u.remember(u.as_gate(u.sum(0)));
  return u.as_gate(u.sum(1)) * u.previous();
}

template <class U>
HWY_INLINE Vector gru_update_cell(const U& u) {
  return blend(u.memory(), u.previous(), u.as_candidate(u.sum(0) + u.bias()));
}

template <class U, Vector (*kCell)(const U&)>
void apply(const CellBlock& cells) {
  const CellBlock block = cells;
  for (std::int64_t unit = 0; unit < block.units; unit += kLanes) {
    const U units{Units{block, unit, Part(block.units - unit)}};
    const Vector state = kCell(units);
    units.write(state, block.next);
    units.write(state, block.out);
  }
}

template <class U, auto kTanhCell, auto kReluCell, auto kLstmCell>
constexpr CellKernels kKernels{apply<U, kTanhCell>,         apply<U, kReluCell>,
                               apply<U, kLstmCell>,         apply<U, gru_cell<U>>,
                               apply<U, gru_reset_cell<U>>, apply<U, gru_update_cell<U>>};
constexpr CellKernels kUsual = kKernels<Units, tanh_cell, relu_cell, lstm_cell>;
constexpr CellKernels kGeneral =
    kKernels<GeneralUnits, general_plain_cell, general_plain_cell, general_lstm_cell>;

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

const CellKernels& usual_cell_kernels(Target target) { return INGOT_KERNELS_FOR(target, kUsual); }
const CellKernels& general_cell_kernels(Target target) {
  return INGOT_KERNELS_FOR(target, kGeneral);
}

}  // namespace ingot::cpu
#endif
