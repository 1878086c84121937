// RNN, GRU and LSTM: one product for the inputs of every step and direction, then the recurrence.
#include <algorithm>
#include <cctype>

#include "onnx/operators.h"

namespace ingot::onnx {
namespace {

using Cell = ir::Recurrent::Cell;

enum Input : std::uint8_t { kX, kW, kR, kBias, kLengths, kFirstHidden, kFirstCell, kPeepholes };

int direction_count(const Call& call) {
  return call.choice("direction", {"forward", "reverse", "bidirectional"}) == "bidirectional" ? 2
                                                                                              : 1;
}

/// Whether each direction has these activations, which are in lower case.
bool has_activations(const Call& call, const std::vector<std::string>& expected) {
  const std::vector<std::string> given = call.texts("activations");
  const std::size_t count = expected.size() * direction_count(call);
  for (std::size_t i = 0; i < std::min(count, given.size()); ++i) {
    const auto lower = [](unsigned char c) { return std::tolower(c); };
    if (!std::ranges::equal(given[i], expected[i % expected.size()], {}, lower)) return false;
  }
  return given.size() >= count;
}

void check_supported(const Call& call, const std::vector<std::string>& activations) {
  const char* lacking = nullptr;
  if (call.has("activations") && !has_activations(call, activations)) lacking = "these activations";
  if (call.has("clip")) lacking = "clip";
  if (call.flag("input_forget")) lacking = "input_forget";
  if (call.has_input(kPeepholes)) lacking = "peepholes";
  if (lacking)
    fail(ErrorCode::kUnsupportedNodeAttr, "a recurrent layer with {} is not supported", lacking);
}

struct Layer {
  /// [steps, batch, features].
  Expr x;
  Dim directions;
  Dim hidden;
  /// Of all the gates of one direction.
  Dim width;
};

Layer checked_layer(const Call& call, int gate_count) {
  check_length("the shape of X", call.floats(kX).rank(), 3);
  const Expr x = call.flag("layout") ? move_axis(call.input(kX), 0, 1) : call.input(kX);
  const Dim hidden =
      call.has("hidden_size") ? call.integer("hidden_size") : call.input(kR, 3).dim(2);
  const Layer layer{x, direction_count(call), hidden, hidden * gate_count};
  require_shape(call.floats(kW), {layer.directions, layer.width, x.dim(2)}, "W");
  require_shape(call.floats(kR), {layer.directions, layer.width, hidden}, "R");
  if (call.has_input(kBias))
    require_shape(call.floats(kBias), {layer.directions, 2 * layer.width}, "B");
  return layer;
}

/// The last `held_back` of the recurrent biases are not added.
Expr input_gates(const Call& call, const Layer& layer, const Dim& held_back) {
  Expr gates = matmul(layer.x, transpose(flatten(call.input(kW), 0, 2), {1, 0}));
  if (call.has_input(kBias)) {
    Expr recurrent = slice(call.input(kBias), 1, layer.width, layer.width - held_back);
    if (held_back != 0) {
      recurrent = concat({recurrent, call.zeros(gates.dtype(), {layer.directions, held_back})}, 1);
    }
    gates = gates + flatten(slice(call.input(kBias), 1, 0, layer.width) + recurrent, 0, 2);
  }
  return reshape(gates, {layer.x.dim(0), layer.x.dim(1), layer.directions, layer.width});
}

Expr first_state(const Call& call, const Layer& layer, int input) {
  if (!call.has_input(input)) {
    return call.zeros(layer.x.dtype(), {layer.directions, layer.x.dim(1), layer.hidden});
  }
  const Expr state = call.floats(input, 3);
  return call.flag("layout") ? move_axis(state, 0, 1) : state;
}

/// `extra` is the primitive's input 3.
Outputs run_layer(const Call& call, const Layer& layer, ir::Recurrent settings, Expr gates,
                  ir::Value* extra) {
  settings.reverse = call.has("direction") && call.text("direction") == "reverse";
  std::vector<ir::Value*> inputs =
      values_of({gates, call.input(kR), first_state(call, layer, kFirstHidden)});
  if (extra || call.has_input(kLengths)) inputs.push_back(extra);
  if (call.has_input(kLengths)) inputs.push_back(cast(call.input(kLengths), DType::kInt32).value());
  const ir::Node& node = call.builder().recurrent(inputs, settings);

  const bool batch_first = call.flag("layout");
  std::vector<Expr> outputs = {batch_first ? move_axis(call.wrap(node.output()), 1, 0)
                                           : move_axis(call.wrap(node.output()), 1, 2)};
  for (const int index : axis_range(1, static_cast<int>(node.outputs.size()))) {
    const Expr state = call.wrap(node.output(index));
    outputs.push_back(batch_first ? move_axis(state, 0, 1) : state);
  }
  return outputs;
}

Outputs rnn(Call& call) {
  const bool is_relu = call.has("activations") && has_activations(call, {"relu"});
  check_supported(call, {is_relu ? "relu" : "tanh"});
  const Layer layer = checked_layer(call, 1);
  return run_layer(call, layer, {is_relu ? Cell::kRelu : Cell::kTanh}, input_gates(call, layer, 0),
                   nullptr);
}

Outputs gru(Call& call) {
  check_supported(call, {"sigmoid", "tanh"});
  const Layer layer = checked_layer(call, 3);
  const bool reset_after = call.flag("linear_before_reset");
  // The reset gate then scales the h gate's recurrent bias too, so it cannot be added ahead.
  const Expr late_bias =
      reset_after && call.has_input(kBias)
          ? slice(call.input(kBias), 1, 2 * layer.width - layer.hidden, layer.hidden)
          : call.zeros(layer.x.dtype(), {layer.directions, layer.hidden});
  return run_layer(call, layer, {.cell = Cell::kGru, .reset_after_product = reset_after},
                   input_gates(call, layer, reset_after ? layer.hidden : 0), late_bias.value());
}

Outputs lstm(Call& call) {
  check_supported(call, {"sigmoid", "tanh", "tanh"});
  const Layer layer = checked_layer(call, 4);
  return run_layer(call, layer, {Cell::kLstm}, input_gates(call, layer, 0),
                   first_state(call, layer, kFirstCell).value());
}

constexpr Operator kOperators[] = {
    {"GRU", 7, 6,
     "activation_alpha activation_beta activations clip direction hidden_size layout "
     "linear_before_reset",
     gru, "Default activations only, without `clip`."},
    {"LSTM", 7, 8,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget layout",
     lstm, "Default activations only, without `clip`, `input_forget` or peepholes."},
    {"RNN", 7, 6, "activation_alpha activation_beta activations clip direction hidden_size layout",
     rnn, "Tanh or Relu only, without `clip`."},
};

}  // namespace

Family recurrent_operators() { return {"Recurrent layers", kOperators}; }

}  // namespace ingot::onnx
