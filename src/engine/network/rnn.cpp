// Stacked recurrent layers with weights by gate, which become ONNX's RNN, GRU and LSTM.
#include <algorithm>

#include "base/checked.h"
#include "base/elements.h"
#include "engine/line.h"
#include "engine/network/access.h"
#include "engine/network/export.h"

namespace ingot {

using network::Definition;
using network::kNone;
using network::LayerData;
using network::RnnData;

namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidValue;
constexpr int kMostLayers = 4096;

enum Input : std::uint8_t { kX, kHiddenState, kCellState, kLengths };
constexpr const char* kInputNames[] = {"x", "hidden_state", "cell_state", "sequence_lengths"};

struct Part {
  const char* name;
  Tensor GateWeights::* member;
};
constexpr Part kInputWeights{"input", &GateWeights::input};
constexpr Part kRecurrentWeights{"recurrent", &GateWeights::recurrent};
constexpr Part kInputBias{"input_bias", &GateWeights::input_bias};
constexpr Part kRecurrentBias{"recurrent_bias", &GateWeights::recurrent_bias};
constexpr Part kParts[] = {kInputWeights, kRecurrentWeights, kInputBias, kRecurrentBias};

/// In ONNX's order.
std::vector<std::string> gate_names(const RnnOptions& options) {
  if (options.cell == "lstm") return {"input", "output", "forget", "cell"};
  if (options.cell == "gru") return {"update", "reset", "hidden"};
  if (options.cell == "relu" || options.cell == "tanh") return {"input"};
  fail(kInvalid, "unknown cell '{}'; expected relu, tanh, lstm or gru", options.cell);
}

int directions_of(const RnnOptions& options) { return options.bidirectional ? 2 : 1; }

int gates_per_layer(const RnnData& rnn) { return std::ssize(rnn.gates) / rnn.options.layers; }

/// Nothing for the weights that skip mode does without.
std::optional<network::Integers> shape_of(const RnnData& rnn, int layer, const Part& part) {
  const std::int64_t hidden = rnn.options.hidden_size;
  if (part.member == kRecurrentWeights.member) return network::Integers{hidden, hidden};
  if (part.member != kInputWeights.member) return network::Integers{hidden};
  if (layer > 0) return network::Integers{hidden, hidden * directions_of(rnn.options)};
  if (rnn.options.input_mode == "skip") return std::nullopt;
  return network::Integers{hidden, rnn.features};
}

int gate_index(const RnnData& rnn, int layer, std::string_view gate, bool reverse) {
  if (layer < 0 || layer >= rnn.options.layers) {
    fail(kInvalid, "layer is {}; expected 0 to {}", layer, rnn.options.layers - 1);
  }
  if (reverse && !rnn.options.bidirectional) {
    fail(kInvalid, "it has no reverse weights, since it is not bidirectional");
  }
  const std::vector<std::string> names = gate_names(rnn.options);
  const auto found = std::ranges::find(names, gate);
  if (found == names.end()) {
    std::string expected;
    for (const std::string& name : names) expected += (expected.empty() ? "" : ", ") + name;
    fail(kInvalid, "the {} cell has no gate '{}'; it has {}", rnn.options.cell, gate, expected);
  }
  return layer * gates_per_layer(rnn) + (reverse ? std::ssize(names) : 0) + (found - names.begin());
}

/// "0/reverse/forget".
std::string gate_path(const RnnData& rnn, int index) {
  const std::vector<std::string> names = gate_names(rnn.options);
  const int within = index % gates_per_layer(rnn);
  return fmt::format("{}/{}/{}", index / gates_per_layer(rnn),
                     within < std::ssize(names) ? "forward" : "reverse",
                     names[within % names.size()]);
}

ir::Type state_type(const ir::Type& x, const RnnOptions& options) {
  return {x.dtype, {x.shape[0], options.layers * directions_of(options), options.hidden_size}};
}

int checked_input(Definition& network, const LayerData& layer, Input input,
                  const std::optional<NetworkTensor>& tensor) {
  if (!tensor) return kNone;
  if (input == kCellState && layer.rnn->options.cell != "lstm") {
    fail(kInvalid, "only an LSTM has a cell_state");
  }
  const int value = value_of(network, *tensor);
  const ir::Type given = network.type_of(value);
  ir::Type expected = state_type(network.type_of(layer.inputs[kX]), layer.rnn->options);
  if (input == kLengths) {
    expected = {is_integer(given.dtype) ? given.dtype : DType::kInt32, {expected.shape[0]}};
  }
  if (given.dtype != expected.dtype || network::always_differ(given.shape, expected.shape)) {
    fail(kInvalid, "{} is {}; expected {}{}", kInputNames[input], network.type_text(value),
         name_of(expected.dtype), to_text(expected.shape));
  }
  return value;
}

RnnData checked_settings(const Definition& network, int x, const RnnOptions& options) {
  engine::require_feature(network.line, "RNNv2 layers", {8});
  const ir::Type type = network.type_of(x);
  if (!is_float(type.dtype) || type.shape.size() != 3 || !type.shape[2].is_constant()) {
    fail(kInvalid,
         "x is {}; expected floats of shape [batch, steps, features], with fixed features",
         network.type_text(x));
  }
  if (options.layers < 1 || options.layers > kMostLayers) {
    fail(kInvalid, "layers is {}; expected 1 to {}", options.layers, kMostLayers);
  }
  if (options.hidden_size < 1) {
    fail(kInvalid, "hidden_size is {}; expected at least 1", options.hidden_size);
  }
  if (options.input_mode != "linear" && options.input_mode != "skip") {
    fail(kInvalid, "unknown input_mode '{}'; expected linear or skip", options.input_mode);
  }
  RnnData rnn{{options.cell, options.layers, options.hidden_size, options.bidirectional,
               options.input_mode},
              type.shape[2].value()};
  if (options.input_mode == "skip" && rnn.features != options.hidden_size) {
    fail(kInvalid, "in skip mode, x must have hidden_size = {} features, but has {}",
         options.hidden_size, rnn.features);
  }
  rnn.gates.resize(gate_names(options).size() * directions_of(options) * options.layers);
  return rnn;
}

int add_rnn_layer(Definition& network, int x, const RnnOptions& options) {
  LayerData layer{.kind = network::LayerKind::kRnn,
                  .name = options.name,
                  .inputs = {x},
                  .rnn = std::make_shared<RnnData>(checked_settings(network, x, options))};
  layer.inputs = {x, checked_input(network, layer, kHiddenState, options.hidden_state),
                  checked_input(network, layer, kCellState, options.cell_state),
                  checked_input(network, layer, kLengths, options.sequence_lengths)};
  ir::Type output = network.type_of(x);
  std::vector<ir::Type> types(options.cell == "lstm" ? 3 : 2, state_type(output, options));
  output.shape[2] = checked_mul(options.hidden_size, directions_of(options));
  types[0] = output;
  return network.add_layer(std::move(layer), types);
}

/// Errors name the layer.
void change(const Rnn& rnn, const std::function<void(Definition&, LayerData&)>& work) {
  network::edit(rnn, [&](Definition& network, int index) {
    try {
      work(network, network.layers[index]);
    } catch (const Error& error) {
      throw network.at_layer(error, index);
    }
  });
}

void set_optional_input(const Rnn& rnn, Input input, const std::optional<NetworkTensor>& tensor) {
  change(rnn, [&](Definition& network, LayerData& layer) {
    layer.inputs[input] = checked_input(network, layer, input, tensor);
  });
}

/// One layer's parts, for each direction and then each part and gate, as one of ONNX's inputs.
std::string write_parts(const RnnData& rnn, int layer, std::initializer_list<Part> parts,
                        const network::NodeWriter& writer) {
  const int directions = directions_of(rnn.options);
  const int gates = gates_per_layer(rnn) / directions;
  const std::int64_t hidden = rnn.options.hidden_size;
  const auto stored = shape_of(rnn, layer, *parts.begin());
  std::vector<std::string> pieces;
  for (int first = layer * directions * gates; first < (layer + 1) * directions * gates;
       first += gates) {
    for (const Part& part : parts) {
      for (int index = first; index < first + gates; ++index) {
        const GateWeights& gate = rnn.gates[index];
        if (stored) {
          pieces.push_back(
              writer.weight(gate.*part.member, gate_path(rnn, index) + "/" + part.name));
          continue;
        }
        const std::string square =
            writer.op("ConstantOfShape", {writer.integers({hidden, hidden})});
        pieces.push_back(writer.cast(writer.op("EyeLike", {square}), gate.recurrent.dtype()));
      }
    }
  }
  network::Integers shape = {directions, -1};
  if (!stored || stored->size() == 2) shape.push_back(stored ? stored->back() : hidden);
  const std::string joined = writer.op("Concat", pieces, {{"axis", std::int64_t{0}}});
  return writer.op("Reshape", {joined, writer.integers(shape)});
}

onnx::Node cell_node(const RnnOptions& options) {
  onnx::Node node{options.cell == "lstm" ? "LSTM" : options.cell == "gru" ? "GRU" : "RNN"};
  node.attributes = {
      {"hidden_size", options.hidden_size},
      {"direction", std::string(options.bidirectional ? "bidirectional" : "forward")}};
  if (options.cell == "gru") node.attributes.push_back({"linear_before_reset", std::int64_t{1}});
  if (options.cell == "relu") {
    node.attributes.push_back(
        {"activations", std::vector<std::string>(directions_of(options), "Relu")});
  }
  return node;
}

}  // namespace

std::vector<Diagnostic> network::unset_weights(const RnnData& rnn) {
  std::vector<Diagnostic> faults;
  for (int index = 0; index < std::ssize(rnn.gates); ++index) {
    std::string unset;
    for (const Part& part : kParts) {
      const bool is_needed = shape_of(rnn, index / gates_per_layer(rnn), part).has_value();
      if (!is_needed || (rnn.gates[index].*part.member).defined()) continue;
      unset += fmt::format("{}{}", unset.empty() ? "" : ", ", part.name);
    }
    if (unset.empty()) continue;
    faults.push_back(make_diagnostic(
        ErrorCode::kInvalidNode,
        fmt::format("the weights of gate {} are not set: {}", gate_path(rnn, index), unset)));
  }
  return faults;
}

void network::write_rnn(const RnnData& rnn, const std::vector<std::string>& inputs,
                        const std::vector<std::string>& outputs, const NodeWriter& writer) {
  const int directions = directions_of(rnn.options);
  const auto swap_leading = [&](const std::string& x) { return writer.transpose(x, {1, 0, 2}); };
  const std::string lengths =
      inputs[kLengths].empty() ? "" : writer.cast(inputs[kLengths], DType::kInt32);
  std::string x = swap_leading(inputs[kX]);
  std::vector<std::vector<std::string>> finals(outputs.size() - 1);
  for (int layer = 0; layer < rnn.options.layers; ++layer) {
    onnx::Node node = cell_node(rnn.options);
    node.inputs = {x, write_parts(rnn, layer, {kInputWeights}, writer),
                   write_parts(rnn, layer, {kRecurrentWeights}, writer),
                   write_parts(rnn, layer, {kInputBias, kRecurrentBias}, writer), lengths};
    node.outputs = {writer.new_name("states")};
    for (std::size_t i = 0; i < finals.size(); ++i) {
      const std::string& state = inputs[kHiddenState + i];
      node.inputs.push_back(
          state.empty()
              ? ""
              : writer.op("Slice", {swap_leading(state), writer.integers({layer * directions}),
                                    writer.integers({(layer + 1) * directions})}));
      node.outputs.push_back(finals[i].emplace_back(writer.new_name("final")));
    }
    writer.add(node);
    x = writer.op("Reshape", {writer.transpose(node.outputs[0], {0, 2, 1, 3}),
                              writer.integers({0, 0, directions * rnn.options.hidden_size})});
  }
  writer.alias(swap_leading(x), outputs[0]);
  for (std::size_t i = 0; i < finals.size(); ++i) {
    const std::string joined = writer.op("Concat", finals[i], {{"axis", std::int64_t{0}}});
    writer.alias(swap_leading(joined), outputs[i + 1]);
  }
}

Rnn Network::add_rnn(const NetworkTensor& x, const RnnOptions& options) const {
  return network::edit(*this, [&](Definition& network, int) {
    try {
      return Rnn(network.shared_from_this(), add_rnn_layer(network, value_of(network, x), options));
    } catch (const Error& error) {
      throw at_node(error, std::ssize(network.layers), network.layer_name(options.name, "RNNv2"),
                    "RNNv2");
    }
  });
}

RnnOptions Rnn::options() const {
  return network::read(*this, [&](Definition& network, int index) {
    RnnOptions options = network.layers[index].rnn->options;
    options.hidden_state = hidden_state();
    options.cell_state = cell_state();
    options.sequence_lengths = sequence_lengths();
    options.name = name();
    return options;
  });
}

std::int64_t Rnn::data_length() const {
  return network::read(
      *this, [](Definition& network, int index) { return network.layers[index].rnn->features; });
}

NetworkTensor Rnn::final_hidden() const { return *outputs()[1]; }

std::optional<NetworkTensor> Rnn::final_cell() const {
  const auto all = outputs();
  return all.size() > 2 ? all[2] : std::nullopt;
}

std::optional<NetworkTensor> Rnn::hidden_state() const { return inputs()[kHiddenState]; }

std::optional<NetworkTensor> Rnn::cell_state() const { return inputs()[kCellState]; }

std::optional<NetworkTensor> Rnn::sequence_lengths() const { return inputs()[kLengths]; }

void Rnn::set_hidden_state(const std::optional<NetworkTensor>& state) const {
  set_optional_input(*this, kHiddenState, state);
}

void Rnn::set_cell_state(const std::optional<NetworkTensor>& state) const {
  set_optional_input(*this, kCellState, state);
}

void Rnn::set_sequence_lengths(const std::optional<NetworkTensor>& lengths) const {
  set_optional_input(*this, kLengths, lengths);
}

void Rnn::set_gate_weights(int layer, std::string_view gate, const GateWeights& weights,
                           bool reverse) const {
  change(*this, [&](Definition& network, LayerData& data) {
    GateWeights& held = data.rnn->gates[gate_index(*data.rnn, layer, gate, reverse)];
    GateWeights updated = held;
    for (const Part& part : kParts) {
      const Tensor& given = weights.*part.member;
      if (!given.defined()) continue;
      const auto shape = shape_of(*data.rnn, layer, part);
      if (!shape) fail(kInvalid, "in skip mode, layer 0 has no input weights");
      if (!is_float(given.dtype()) || given.shape() != *shape) {
        fail(kInvalid, "{} of gate '{}' in layer {} is {}{}; expected floats of shape {}",
             part.name, gate, layer, name_of(given.dtype()), to_text(given.shape()),
             to_text(*shape));
      }
      updated.*part.member =
          convert(network::host_copy(given), network.type_of(data.inputs[kX]).dtype);
    }
    held = updated;
  });
}

GateWeights Rnn::gate_weights(int layer, std::string_view gate, bool reverse) const {
  return network::read(*this, [&](Definition& network, int index) {
    const RnnData& rnn = *network.layers[index].rnn;
    GateWeights copy = rnn.gates[gate_index(rnn, layer, gate, reverse)];
    for (const Part& part : kParts) {
      if ((copy.*part.member).defined()) copy.*part.member = network::host_copy(copy.*part.member);
    }
    return copy;
  });
}

}  // namespace ingot
