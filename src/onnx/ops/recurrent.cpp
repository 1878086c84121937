// RNN, GRU and LSTM: one product for the inputs of every step and direction, then the recurrence.
#include <algorithm>
#include <cctype>
#include <ranges>

#include "onnx/operators.h"

namespace ingot::onnx {
namespace {

using Activations = std::vector<ir::Activation>;
using Cell = ir::Recurrent::Cell;
using Kind = ir::Activation::Kind;

enum Input : std::uint8_t { kX, kW, kR, kBias, kLengths, kFirstHidden, kFirstCell, kPeepholes };

int direction_count(const Call& call) {
  return call.choice("direction", {"forward", "reverse", "bidirectional"}) == "bidirectional" ? 2
                                                                                              : 1;
}

/// By its name in lower case, with the defaults of the alpha and the beta that it takes.
struct KnownActivation {
  std::string_view name;
  Kind kind;
  std::optional<float> alpha = {};
  std::optional<float> beta = {};
};

constexpr KnownActivation kActivations[] = {
    {"sigmoid", Kind::kSigmoid},
    {"tanh", Kind::kTanh},
    {"relu", Kind::kRelu},
    {"softsign", Kind::kSoftsign},
    {"softplus", Kind::kSoftplus},
    {"leakyrelu", Kind::kLeakyRelu, 0.01F},
    {"thresholdedrelu", Kind::kThresholdedRelu, 1.0F},
    {"elu", Kind::kElu, 1.0F},
    {"affine", Kind::kAffine, 1.0F, 0.0F},
    {"scaledtanh", Kind::kScaledTanh, 1.0F, 1.0F},
    {"hardsigmoid", Kind::kHardSigmoid, 0.2F, 0.5F},
};

const KnownActivation& find_activation(const std::string& name) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  for (const KnownActivation& known : kActivations) {
    if (std::ranges::equal(name, known.name, {}, lower)) return known;
  }
  fail(ErrorCode::kUnsupportedNodeAttr, "the activation '{}' is not one of ONNX's", name);
}

/// Each takes, in order, the next of the alphas and betas that it has a use for.
Activations named_activations(const Call& call, std::size_t per_direction) {
  const std::vector<std::string> names = call.texts("activations");
  if (names.size() < per_direction) check_length("activations", names.size(), per_direction);
  const auto taker = [&](std::string_view attribute) {
    return [given = call.has(attribute) ? call.reals(attribute) : std::vector<float>{},
            next = 0UZ](std::optional<float> fallback) mutable {
      return fallback && next < given.size() ? given[next++] : fallback.value_or(0);
    };
  };
  auto take_alpha = taker("activation_alpha");
  auto take_beta = taker("activation_beta");
  Activations activations;
  for (std::size_t i = 0; i < per_direction * direction_count(call); ++i) {
    const KnownActivation& known = find_activation(names[i % names.size()]);
    activations.push_back({known.kind, take_alpha(known.alpha), take_beta(known.beta)});
  }
  return activations;
}

/// Lists none where they are a cell's usual ones, which have the fastest code.
void choose_activations(const Call& call, ir::Recurrent& settings) {
  const auto usual_of = [&](Cell cell) {
    return std::views::repeat(ir::usual_activations(cell), direction_count(call)) |
           std::views::join | std::ranges::to<Activations>();
  };
  const std::size_t per_direction = ir::usual_activations(settings.cell).size();
  Activations given =
      call.has("activations") ? named_activations(call, per_direction) : usual_of(settings.cell);
  if (call.has("clip")) {
    const float clip = call.real("clip");
    if (!(clip >= 0)) fail(ErrorCode::kInvalidNode, "clip is {}; expected zero or more", clip);
    // An LSTM's third activation is of its state, which is not clipped.
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (i % per_direction < 2) given[i].clip = clip;
    }
  }
  if (given == usual_of(Cell::kRelu)) settings.cell = Cell::kRelu;
  if (given != usual_of(settings.cell)) settings.activations = std::move(given);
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

/// `extra` is the primitive's fourth input.
Outputs run_layer(const Call& call, const Layer& layer, ir::Recurrent settings, Expr gates,
                  std::optional<Expr> extra = {}) {
  settings.reverse = call.has("direction") && call.text("direction") == "reverse";
  choose_activations(call, settings);
  std::vector<Expr> inputs = {gates, call.input(kR), first_state(call, layer, kFirstHidden)};
  if (extra || call.has_input(kLengths)) inputs.push_back(extra.value_or(inputs.back()));
  if (call.has_input(kLengths) || call.has_input(kPeepholes)) {
    const Expr lengths = call.has_input(kLengths)
                             ? call.input(kLengths)
                             : broadcast(call.size_scalar(gates.dim(0)), {gates.dim(1)});
    inputs.push_back(cast(lengths, DType::kInt32));
  }
  if (call.has_input(kPeepholes)) inputs.push_back(call.floats(kPeepholes));

  std::vector<Expr> outputs;
  for (const auto& output : call.builder().recurrent(values_of(inputs), settings).outputs)
    outputs.push_back(call.wrap(output.get()));
  if (!call.flag("layout")) outputs[0] = move_axis(outputs[0], 1, 2);
  for (Expr& output : outputs) output = call.flag("layout") ? move_axis(output, 0, 1) : output;
  return outputs;
}

Outputs rnn(Call& call) {
  const Layer layer = checked_layer(call, 1);
  return run_layer(call, layer, {Cell::kTanh}, input_gates(call, layer, 0));
}

Outputs gru(Call& call) {
  const Layer layer = checked_layer(call, 3);
  const bool reset_after = call.flag("linear_before_reset");
  // The reset gate then scales the h gate's recurrent bias too, so it cannot be added ahead.
  const Expr late_bias =
      reset_after && call.has_input(kBias)
          ? slice(call.input(kBias), 1, 2 * layer.width - layer.hidden, layer.hidden)
          : call.zeros(layer.x.dtype(), {layer.directions, layer.hidden});
  return run_layer(call, layer, {.cell = Cell::kGru, .reset_after_product = reset_after},
                   input_gates(call, layer, reset_after ? layer.hidden : 0), late_bias);
}

Outputs lstm(Call& call) {
  const Layer layer = checked_layer(call, 4);
  const Expr gates = input_gates(call, layer, 0);
  return run_layer(call, layer, {.cell = Cell::kLstm, .couples_gates = call.flag("input_forget")},
                   gates, first_state(call, layer, kFirstCell));
}

constexpr Operator kOperators[] = {
    {"GRU", 7, 6,
     "activation_alpha activation_beta activations clip direction hidden_size layout "
     "linear_before_reset",
     gru},
    {"LSTM", 7, 8,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget layout",
     lstm},
    {"RNN", 7, 6, "activation_alpha activation_beta activations clip direction hidden_size layout",
     rnn},
};

}  // namespace

Family recurrent_operators() { return {"Recurrent layers", kOperators}; }

}  // namespace ingot::onnx
