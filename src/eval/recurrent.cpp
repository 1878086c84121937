// Recurrent layers, one row of the batch and one direction at a time.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "eval/kernels.h"

namespace ingot::eval {
namespace {

using std::int64_t;
using Cell = ir::Recurrent::Cell;
using Row = std::span<double>;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

/// One step of one row. Gate g of unit j is at g * hidden + j, in `gates` and the rows of
/// `weights`.
struct Step {
  const double* gates;
  const double* weights;
  std::vector<double> previous;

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

void plain_step(const Step& step, Cell cell, Row hidden) {
  for (std::size_t j = 0; j < hidden.size(); ++j) {
    hidden[j] = cell == Cell::kTanh ? std::tanh(step.sum(0, j)) : std::max(step.sum(0, j), 0.0);
  }
}

void lstm_step(const Step& step, Row hidden, Row cell) {
  for (std::size_t j = 0; j < hidden.size(); ++j) {
    cell[j] =
        sigmoid(step.sum(2, j)) * cell[j] + sigmoid(step.sum(0, j)) * std::tanh(step.sum(3, j));
    hidden[j] = sigmoid(step.sum(1, j)) * std::tanh(cell[j]);
  }
}

void gru_step(const Step& step, bool reset_after_product, Row bias, Row hidden) {
  std::vector<double> reset(hidden.size());
  std::vector<double> entering = step.previous;
  for (std::size_t j = 0; j < hidden.size(); ++j) {
    reset[j] = sigmoid(step.sum(1, j));
    if (!reset_after_product) entering[j] *= reset[j];
  }
  for (std::size_t j = 0; j < hidden.size(); ++j) {
    const double recurrent = step.product(2, j, entering) + bias[j];
    const double candidate =
        std::tanh(step.input(2, j) + (reset_after_product ? reset[j] * recurrent : recurrent));
    const double update = sigmoid(step.sum(0, j));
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
                      {hidden.begin(), hidden.end()}};
      if (recurrent.cell == Cell::kLstm) {
        lstm_step(step, hidden, row_of(cell_or_bias, row));
      } else if (recurrent.cell == Cell::kGru) {
        gru_step(step, recurrent.reset_after_product, row_of(cell_or_bias, d), hidden);
      } else {
        plain_step(step, recurrent.cell, hidden);
      }
      std::ranges::copy(hidden, row_of(states, at).begin());
    }
  }
  if (recurrent.cell == Cell::kLstm) return {states, last, cell_or_bias};
  return {states, last};
}

}  // namespace ingot::eval
