// The state of one hidden unit of one sequence, and how a step changes it.
#pragma once

enum { kTanh, kRelu, kLstm, kGru };
constexpr int kGates = kCell == kLstm ? 4 : kCell == kGru ? 3 : 1;

INLINE float sigmoid(float x) { return kNarrow<W> ? op::quick_sigmoid(x) : op::sigmoid(x); }
INLINE float squash(float x) { return kNarrow<W> ? op::quick_tanh(x) : op::tanh(x); }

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

  INLINE void advance(const float (&input)[kGates], const float (&product)[kGates]) {
    const auto gate = [&](int g) { return input[g % kGates] + product[g % kGates]; };
    if constexpr (kCell == kLstm) {
      extra = sigmoid(gate(2)) * extra + sigmoid(gate(0)) * squash(gate(3));
      hidden = sigmoid(gate(1)) * squash(extra);
    } else if constexpr (kCell == kGru) {
      const float reset = kResetAfterProduct ? sigmoid(gate(1)) : 1.0f;
      const float fresh = squash(input[kGates - 1] + reset * (product[kGates - 1] + extra));
      hidden = fresh + sigmoid(gate(0)) * (hidden - fresh);
    } else {
      hidden = kCell == kTanh ? squash(gate(0)) : op::max(gate(0), 0.0f);
    }
  }

  INLINE void store_last(const Args& a, const Sequence& sequence, int unit) const {
    a.last_hidden[sequence.state_index(a, unit)] = to<LastHidden>(hidden);
    if (kCell == kLstm) a.last_cell[sequence.state_index(a, unit)] = to<LastCell>(extra);
  }
};
