// RNN, GRU and LSTM: one product for the inputs of every step and direction, then the recurrence.
#include <algorithm>
#include <cctype>
#include <limits>

#include "onnx/operators.h"
#include "onnx/regions.h"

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

/// Whether the primitive computes this layer.
bool is_plain(const Call& call, const std::vector<std::string>& activations) {
  return (!call.has("activations") || has_activations(call, activations)) && !call.has("clip") &&
         !call.flag("input_forget") && !call.has_input(kPeepholes);
}

using Activation = std::function<Expr(Expr)>;

/// Each takes, in order, the next of the alphas and betas that it has a use for.
class Activations {
 public:
  Activations(const Call& call, const std::vector<std::string>& defaults)
      : alphas_(call.has("activation_alpha") ? call.reals("activation_alpha")
                                             : std::vector<float>{}),
        betas_(call.has("activation_beta") ? call.reals("activation_beta") : std::vector<float>{}),
        per_direction_(defaults.size()) {
    const std::vector<std::string> names =
        call.has("activations") ? call.texts("activations") : defaults;
    if (names.size() < per_direction_) check_length("activations", names.size(), per_direction_);
    const float limit = call.real("clip", std::numeric_limits<float>::infinity());
    for (std::size_t i = 0; i < per_direction_ * direction_count(call); ++i) {
      std::string name = names[i % names.size()];
      for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
      // An LSTM's third activation is of its state, which is not clipped.
      const bool clips = call.has("clip") && i % per_direction_ < 2;
      functions_.emplace_back([function = make(name), clips, limit](Expr x) {
        return function(clips ? clamp(x, -limit, limit) : x);
      });
    }
  }

  std::span<const Activation> of(int direction) const {
    return std::span(functions_).subspan(direction * per_direction_, per_direction_);
  }

 private:
  static float take(std::vector<float>& values, float fallback) {
    if (values.empty()) return fallback;
    const float first = values.front();
    values.erase(values.begin());
    return first;
  }

  Activation make(const std::string& name) {
    if (name == "relu") return [](Expr x) { return maximum(x, 0); };
    if (name == "tanh") return [](Expr x) { return apply(Op::kTanh, x); };
    if (name == "sigmoid") return [](Expr x) { return apply(Op::kSigmoid, x); };
    if (name == "softsign") return [](Expr x) { return x / (1 + apply(Op::kAbs, x)); };
    if (name == "softplus") {
      return [](Expr x) {
        return maximum(x, 0) + apply(Op::kLog1p, apply(Op::kExp, -apply(Op::kAbs, x)));
      };
    }
    if (name == "leakyrelu")
      return [a = take(alphas_, 0.01F)](Expr x) { return where(x < 0, x * a, x); };
    if (name == "thresholdedrelu")
      return [a = take(alphas_, 1)](Expr x) { return where(x > a, x, 0); };
    if (name == "elu")
      return [a = take(alphas_, 1)](Expr x) { return where(x < 0, a * apply(Op::kExpm1, x), x); };
    if (name == "affine")
      return [a = take(alphas_, 1), b = take(betas_, 0)](Expr x) { return a * x + b; };
    if (name == "scaledtanh") {
      return [a = take(alphas_, 1), b = take(betas_, 1)](Expr x) {
        return a * apply(Op::kTanh, b * x);
      };
    }
    if (name == "hardsigmoid") {
      return [a = take(alphas_, 0.2F), b = take(betas_, 0.5F)](Expr x) {
        return clamp(a * x + b, 0, 1);
      };
    }
    fail(ErrorCode::kUnsupportedNodeAttr, "the activation '{}' is not one of ONNX's", name);
  }

  std::vector<float> alphas_;
  std::vector<float> betas_;
  std::size_t per_direction_;
  std::vector<Activation> functions_;
};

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

/// One step of one direction. `extra` is an LSTM's peepholes, or a GRU's late bias.
struct Step {
  Expr gates;
  Expr weights;
  Expr extra;
  std::span<const Activation> activate;

  Expr part(Expr x, int index) const {
    return slice(x, x.rank() - 1, weights.dim(0) * index, weights.dim(0));
  }
};

Exprs next_states(const Call& call, const ir::Recurrent& settings, const Step& step,
                  const Exprs& states) {
  const Expr hidden = states[0];
  const Expr product = matmul(hidden, step.weights);
  const auto gate = [&](int index) {
    return step.part(step.gates, index) + step.part(product, index);
  };
  if (settings.cell == Cell::kLstm) {
    const Expr input = step.activate[0](gate(0) + step.part(step.extra, 0) * states[1]);
    const Expr forget = call.flag("input_forget")
                            ? 1 - input
                            : step.activate[0](gate(2) + step.part(step.extra, 2) * states[1]);
    const Expr cell = forget * states[1] + input * step.activate[1](gate(3));
    return {step.activate[0](gate(1) + step.part(step.extra, 1) * cell) * step.activate[2](cell),
            cell};
  }
  if (settings.cell != Cell::kGru) return {step.activate[0](gate(0))};
  const Expr update = step.activate[0](gate(0));
  const Expr reset = step.activate[0](gate(1));
  const Expr recalled = settings.reset_after_product
                            ? reset * (step.part(product, 2) + step.extra)
                            : matmul(reset * hidden, step.part(step.weights, 2));
  return {(1 - update) * step.activate[1](step.part(step.gates, 2) + recalled) + update * hidden};
}

/// What the primitive lacks, as a loop for each direction. It gives the primitive's outputs.
Exprs run_as_loops(const Call& call, const Layer& layer, const ir::Recurrent& settings, Expr gates,
                   const Exprs& first, Expr extra, const Activations& activations) {
  const Dim& steps = gates.dim(0);
  const Expr lengths =
      call.has_input(kLengths) ? along_axis(call.indices(kLengths), 0, 2) : call.size_scalar(steps);
  std::vector<Exprs> outputs(first.size() + 1);
  for (const int direction : axis_range(0, direction_count(call))) {
    const bool backwards = settings.reverse || direction == 1;
    const Expr weights = transpose(pick(call.input(kR), 0, direction), {1, 0});
    const Expr own_gates = pick(gates, 2, direction);
    const Expr own_extra = pick(extra, 0, direction);
    const auto lower = [&](Expr trip, const Exprs& states, const auto& inner) {
      const Expr time = backwards ? (steps - 1) - trip : trip;
      const Expr is_live = time < inner(lengths);
      const Step step{gather(inner(own_gates), time, 0), inner(weights), inner(own_extra),
                      activations.of(direction)};
      Exprs next = next_states(call, settings, step, states);
      next.push_back(where(is_live, next[0], 0));
      for (std::size_t i = 0; i < states.size(); ++i) next[i] = where(is_live, next[i], states[i]);
      return next;
    };
    Exprs states;
    for (const Expr& state : first) {
      require_shape(state, {layer.directions, gates.dim(1), layer.hidden}, "a first state");
      states.push_back(pick(state, 0, direction));
    }
    const Exprs results = repeat(call.scope(), steps, states, lower);
    outputs[0].push_back(unsqueeze(backwards ? flip(results.back(), 0) : results.back(), 2));
    for (std::size_t i = 0; i < states.size(); ++i)
      outputs[i + 1].push_back(unsqueeze(results[i], 0));
  }
  Exprs joined;
  for (const Exprs& parts : outputs) joined.push_back(concat(parts, joined.empty() ? 2 : 0));
  return joined;
}

Exprs run_primitive(const Call& call, const ir::Recurrent& settings, Expr gates, const Exprs& first,
                    Expr extra) {
  Values inputs = values_of({gates, call.input(kR), first[0]});
  inputs.push_back(settings.cell == Cell::kGru ? extra.value() : first.back().value());
  if (call.has_input(kLengths)) {
    inputs.push_back(cast(call.input(kLengths), DType::kInt32).value());
  } else if (settings.cell != Cell::kGru && settings.cell != Cell::kLstm) {
    inputs.pop_back();
  }
  Exprs outputs;
  for (const auto& output : call.builder().recurrent(inputs, settings).outputs)
    outputs.push_back(call.wrap(output.get()));
  return outputs;
}

Outputs run_layer(const Call& call, const Layer& layer, ir::Recurrent settings,
                  const std::vector<std::string>& activations, Expr gates, Expr extra) {
  settings.reverse = call.has("direction") && call.text("direction") == "reverse";
  Exprs first = {first_state(call, layer, kFirstHidden)};
  if (settings.cell == Cell::kLstm) first.push_back(first_state(call, layer, kFirstCell));
  Exprs outputs = is_plain(call, activations) ? run_primitive(call, settings, gates, first, extra)
                                              : run_as_loops(call, layer, settings, gates, first,
                                                             extra, Activations(call, activations));
  if (!call.flag("layout")) outputs[0] = move_axis(outputs[0], 1, 2);
  for (Expr& output : outputs) output = call.flag("layout") ? move_axis(output, 0, 1) : output;
  return outputs;
}

Outputs rnn(Call& call) {
  const bool is_relu = call.has("activations") && has_activations(call, {"relu"});
  const Layer layer = checked_layer(call, 1);
  return run_layer(call, layer, {is_relu ? Cell::kRelu : Cell::kTanh}, {is_relu ? "relu" : "tanh"},
                   input_gates(call, layer, 0), call.zeros(layer.x.dtype(), {layer.directions}));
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
                   {"sigmoid", "tanh"}, input_gates(call, layer, reset_after ? layer.hidden : 0),
                   late_bias);
}

Outputs lstm(Call& call) {
  const Layer layer = checked_layer(call, 4);
  const Shape shape = {layer.directions, 3 * layer.hidden};
  const Expr peepholes =
      call.has_input(kPeepholes) ? call.floats(kPeepholes) : call.zeros(layer.x.dtype(), shape);
  require_shape(peepholes, shape, "P");
  return run_layer(call, layer, {Cell::kLstm}, {"sigmoid", "tanh", "tanh"},
                   input_gates(call, layer, 0), peepholes);
}

constexpr std::string_view kSlowCases =
    "Other activations, `clip`, `input_forget` and peepholes run as a slower loop.";

constexpr Operator kOperators[] = {
    {"GRU", 7, 6,
     "activation_alpha activation_beta activations clip direction hidden_size layout "
     "linear_before_reset",
     gru, kSlowCases},
    {"LSTM", 7, 8,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget layout",
     lstm, kSlowCases},
    {"RNN", 7, 6, "activation_alpha activation_beta activations clip direction hidden_size layout",
     rnn, kSlowCases},
};

}  // namespace

Family recurrent_operators() { return {"Recurrent layers", kOperators}; }

}  // namespace ingot::onnx
