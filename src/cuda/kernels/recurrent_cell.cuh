// The state of one hidden unit of one sequence, and how a step changes it.
#pragma once

enum { kTanh, kRelu, kLstm, kGru };
constexpr int kGates = kCell == kLstm ? 4 : kCell == kGru ? 3 : 1;

/// In the order of `ir::Activation::Kind`.
template <int kKind>
INLINE float activate(float x, float alpha, float beta) {
  enum {
    kSigmoid,
    kTanh,
    kRelu,
    kSoftsign,
    kSoftplus,
    kLeakyRelu,
    kThresholdedRelu,
    kElu,
    kAffine,
    kScaledTanh
  };
  const auto squash = [](float y) { return kNarrow<W> ? op::quick_tanh(y) : op::tanh(y); };
  if (kKind == kSigmoid) return kNarrow<W> ? op::quick_sigmoid(x) : op::sigmoid(x);
  if (kKind == kTanh) return squash(x);
  if (kKind == kRelu) return op::max(x, 0.0f);
  if (kKind == kSoftsign) return x / (1 + op::abs(x));
  if (kKind == kSoftplus) return op::max(x, 0.0f) + op::log1p(op::exp(-op::abs(x)));
  if (kKind == kLeakyRelu) return x < 0 ? alpha * x : x;
  if (kKind == kThresholdedRelu) return x > alpha ? x : 0;
  if (kKind == kElu) return x < 0 ? alpha * op::expm1(x) : x;
  if (kKind == kAffine) return alpha * x + beta;
  if (kKind == kScaledTanh) return alpha * squash(beta * x);
  return op::min(op::max(alpha * x + beta, 0.0f), 1.0f);
}

struct Sequence {
  int row, direction, length;

  INLINE Sequence(const Args& a, int row, int direction)
      : row(row), direction(direction), length(kHasLengths ? a.lengths[row] : a.steps) {
    if (length < 0 || length > a.steps) a.report_out_of_range();
  }

  INLINE int time(const Args& a, int step) const {
    return kReverse || direction == 1 ? a.steps - 1 - step : step;
  }
  /// The index of this sequence's vector at a step, in the gates and in the output.
  INLINE int vector(const Args& a, int step) const {
    return (time(a, step) * a.batch + row) * kDirections + direction;
  }
  INLINE bool is_live(const Args& a, int step) const {
    return !kHasLengths || time(a, step) < length;
  }
  INLINE int state_index(const Args& a, int unit) const {
    return (direction * a.batch + row) * kHidden + unit;
  }
};

struct Unit {
  /// `extra` is an LSTM's cell state, or a GRU's recurrent bias.
  float hidden = 0, extra = 0;

  INLINE void load(const Args& a, const Sequence& sequence, int unit) {
    hidden = to<float>(a.first_hidden[sequence.state_index(a, unit)]);
    if (kCell == kLstm) extra = to<float>(a.extra[sequence.state_index(a, unit)]);
    if (kCell == kGru) extra = to<float>(a.extra[sequence.direction * kHidden + unit]);
  }

  INLINE void advance(const Args& a, int direction, int unit, const float (&input)[kGates],
                      const float (&product)[kGates]) {
    const auto sum = [&](int g) { return input[g % kGates] + product[g % kGates]; };
    const auto gate = [&](int g) {
      if constexpr (!kHasPeepholes) return as_gate(direction, sum(g));
      const float peephole = to<float>(a.peepholes[(direction * 3 + g) * kHidden + unit]);
      return as_gate(direction, sum(g) + peephole * extra);
    };
    if constexpr (kCell == kLstm) {
      const float admitted = gate(0);
      extra = (kCouplesGates ? 1 - admitted : gate(2)) * extra +
              admitted * as_candidate(direction, sum(3));
      hidden = gate(1) * as_output(direction, extra);
    } else if constexpr (kCell == kGru) {
      const float reset = kResetAfterProduct ? gate(1) : 1.0f;
      const float fresh =
          as_candidate(direction, input[kGates - 1] + reset * (product[kGates - 1] + extra));
      hidden = fresh + gate(0) * (hidden - fresh);
    } else {
      hidden = gate(0);
    }
  }

  INLINE void store_last(const Args& a, const Sequence& sequence, int unit) const {
    a.last_hidden[sequence.state_index(a, unit)] = to<LastHidden>(hidden);
    if (kCell == kLstm) a.last_cell[sequence.state_index(a, unit)] = to<LastCell>(extra);
  }
};
