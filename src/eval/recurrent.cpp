// Recurrent layers, one row of the batch and one direction at a time.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/fail.h"
#include "eval/kernels.h"

namespace ingot::eval {
namespace {

using std::int64_t;
using Cell = ir::Recurrent::Cell;
using Row = std::span<double>;

double activate(const ir::Activation& activation, double x) {
  using enum ir::Activation::Kind;
  const auto& [kind, alpha, beta, clip] = activation;
  x = std::clamp<double>(x, -clip, clip);
  switch (kind) {
    case kSigmoid:
      return 1 / (1 + std::exp(-x));
    case kTanh:
      return std::tanh(x);
    case kRelu:
      return std::max(x, 0.0);
    case kSoftsign:
      return x / (1 + std::abs(x));
    case kSoftplus:
      return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case kThresholdedRelu:
      return x > alpha ? x : 0;
    case kElu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case kAffine:
      return alpha * x + beta;
    case kScaledTanh:
      return alpha * std::tanh(beta * x);
    case kHardSigmoid:
      return std::clamp(alpha * x + beta, 0.0, 1.0);
  }
  std::unreachable();
}

/// One step of one row. Gate g of unit j is at g * hidden + j, in `gates` and the rows of
/// `weights`.
struct Step {
  const double* gates;
  const double* weights;
  std::vector<double> previous;
  std::vector<ir::Activation> activations;

  double as_gate(double x) const { return activate(activations[0], x); }
  double as_candidate(double x) const { return activate(activations[1], x); }
  double input(std::size_t gate, std::size_t unit) const {
    return gates[gate * previous.size() + unit];
  }
  double product(std::size_t gate, std::size_t unit, const std::vector<double>& state) const {
    const double* row = weights + (gate * state.size() + unit) * state.size();
    return std::inner_product(state.begin(), state.end(), row, 0.0);
  }
  double sum(std::size_t gate, std::size_t unit) const {
    return input(gate, unit) + product(gate, unit, previous);
  }
};

void plain_step(const Step& step, Row hidden) {
  for (std::size_t j = 0; j < hidden.size(); ++j) hidden[j] = step.as_gate(step.sum(0, j));
}

/// `peepholes` may be null.
void lstm_step(const Step& step, bool couples_gates, const double* peepholes, Row hidden,
               Row cell) {
  for (std::size_t j = 0; j < hidden.size(); ++j) {
    const auto gate = [&](std::size_t index) {
      const double peek = peepholes ? peepholes[index * hidden.size() + j] * cell[j] : 0;
      return step.as_gate(step.sum(index, j) + peek);
    };
    const double input = gate(0);
    const double forget = couples_gates ? 1 - input : gate(2);
    cell[j] = forget * cell[j] + input * step.as_candidate(step.sum(3, j));
    hidden[j] = gate(1) * activate(step.activations[2], cell[j]);
  }
}

void gru_step(const Step& step, bool reset_after_product, Row bias, Row hidden) {
  std::vector<double> reset(hidden.size());
  std::vector<double> entering = step.previous;
  for (std::size_t j = 0; j < hidden.size(); ++j) {
    reset[j] = step.as_gate(step.sum(1, j));
    if (!reset_after_product) entering[j] *= reset[j];
  }
  for (std::size_t j = 0; j < hidden.size(); ++j) {
    const double recurrent = step.product(2, j, entering) + bias[j];
    const double candidate = step.as_candidate(
        step.input(2, j) + (reset_after_product ? reset[j] * recurrent : recurrent));
    const double update = step.as_gate(step.sum(0, j));
    hidden[j] = (1 - update) * candidate + update * hidden[j];
  }
}

Extents row_lengths(Inputs inputs) {
  const int64_t steps = inputs[0].dim(0);
  Extents lengths = inputs.size() > 4 ? to_integers(inputs[4]) : Extents(inputs[0].dim(1), steps);
  for (const int64_t length : lengths) {
    if (length < 0 || length > steps) {
      fail(ErrorCode::kInvalidValue, "sequence length {} is out of range; expected 0 to {}", length,
           steps);
    }
  }
  return lengths;
}

}  // namespace

std::vector<Tensor> recurrent(Inputs inputs, const ir::Recurrent& recurrent) {
  const int64_t batch = inputs[0].dim(1);
  const int64_t directions = inputs[0].dim(2);
  const int64_t gate_count = inputs[0].dim(3);
  const int64_t units = inputs[1].dim(2);
  const Extents lengths = row_lengths(inputs);
  const std::vector<double> gates = to_doubles(inputs[0]);
  const std::vector<double> weights = to_doubles(inputs[1]);
  const auto peepholes = inputs.size() > 5 ? to_doubles(inputs[5]) : std::vector<double>();
  const bool is_gated = recurrent.cell == Cell::kLstm || recurrent.cell == Cell::kGru;
  const Tensor states(DType::kFloat64, {inputs[0].dim(0), batch, directions, units});
  const Tensor last = copy_as(inputs[2], DType::kFloat64);
  const Tensor cell_or_bias = is_gated ? copy_as(inputs[3], DType::kFloat64) : Tensor();
  const auto row_of = [units](const Tensor& tensor, int64_t row) {
    return elements<double>(tensor).subspan(row * units, units);
  };

  for (int64_t row = 0; row < directions * batch; ++row) {
    const int64_t d = row / batch;
    const int64_t b = row % batch;
    const bool backwards = directions == 2 ? d == 1 : recurrent.reverse;
    const Row hidden = row_of(last, row);
    for (int64_t i = 0; i < lengths[b]; ++i) {
      const int64_t at = ((backwards ? lengths[b] - 1 - i : i) * batch + b) * directions + d;
      const Step step{gates.data() + at * gate_count,
                      weights.data() + d * gate_count * units,
                      {hidden.begin(), hidden.end()},
                      activations_of(recurrent, d)};
      if (recurrent.cell == Cell::kLstm) {
        lstm_step(step, recurrent.couples_gates,
                  peepholes.empty() ? nullptr : &peepholes[d * 3 * units], hidden,
                  row_of(cell_or_bias, row));
      } else if (recurrent.cell == Cell::kGru) {
        gru_step(step, recurrent.reset_after_product, row_of(cell_or_bias, d), hidden);
      } else {
        plain_step(step, hidden);
      }
      std::ranges::copy(hidden, row_of(states, at).begin());
    }
  }
  if (recurrent.cell == Cell::kLstm) return {states, last, cell_or_bias};
  return {states, last};
}

}  // namespace ingot::eval
