#include "engine/network/export.h"

#include <algorithm>

#include "engine/line.h"

namespace ingot::network {

onnx::Model to_model(const Definition& network, std::optional<int> line) {
  return Exporter(network, line).run();
}

Exporter::Exporter(const Definition& network, std::optional<int> line)
    : network_(network), line_(line), scopes_(place_layers(network)) {
  for (const Value& value : network.values) {
    parts_.tensor_names.reserve(names_.emplace_back(value.name));
  }
  for (const Port& output : network.outputs) parts_.tensor_names.reserve(output.name);
  for (const auto& [name, value] : network.outputs) {
    const int namesake = network.find(name);
    if (namesake == kNone || namesake == value) continue;
    if (network.values[namesake].layer == kNone) {
      fail(ErrorCode::kInvalidGraph, "an input and an output are both named '{}'", name);
    }
    names_[namesake] = parts_.tensor_names.take(name);
  }
}

onnx::Model Exporter::run() {
  if (network_.outputs.empty()) {
    fail(ErrorCode::kInvalidGraph, "the network has no outputs; call mark_output");
  }
  onnx::Model model = network_.header;
  onnx::Graph& graph = model.graph;
  write_scope(kOutermost, graph.nodes);
  if (!unset_weights_.empty()) throw Error(unset_weights_);
  for (const auto& [value, type] : network_.inputs) {
    const int fallback = network_.values[value].layer;
    graph.inputs.push_back({names_[value], type});
    if (fallback != kNone) write_layer(fallback, graph.nodes);
  }
  for (const auto& [name, value] : network_.outputs) {
    if (names_[value] != name) NodeWriter(parts_, graph.nodes, name).alias(names_[value], name);
    graph.outputs.push_back({name, type_of(value)});
  }
  // An input's default is written a second time if a layer uses it.
  std::unordered_set<std::string> written;
  for (onnx::TensorPtr& tensor : parts_.initializers) {
    if (written.insert(tensor->name).second) graph.initializers.push_back(std::move(tensor));
  }
  return model;
}

std::string Exporter::input_of(int layer, int index) const {
  return name_of(network_.layers[layer].inputs[index]);
}

onnx::Type Exporter::type_of(int value) const {
  if (network_.values[value].key.empty()) return {};
  const ir::Type type = network_.type_of(value);
  std::vector<onnx::Dimension> shape;
  for (const Dim& size : type.shape) {
    shape.push_back(size.is_constant() ? onnx::Dimension{size.value()}
                                       : onnx::Dimension{.name = network_.input_axis_name(size)});
  }
  return {onnx::Type::Kind::kTensor, type.dtype, std::move(shape)};
}

void Exporter::write_scope(int scope, Nodes& nodes) {
  for (const Vertex vertex : scopes_[scope]) {
    const int index = vertex - static_cast<int>(network_.layers.size());
    if (index < 0) {
      write_layer(vertex, nodes);
    } else if (const Control& control = network_.controls[index]; control.is_loop) {
      write_loop(index, {parts_, nodes, control.name});
    } else {
      write_conditional(index, {parts_, nodes, control.name});
    }
  }
}

void Exporter::write_layer(int index, Nodes& nodes) try {
  const LayerData& layer = network_.layers[index];
  const NodeWriter writer(parts_, nodes, layer.name);
  onnx::Node node = layer.node;
  for (const int input : layer.inputs) node.inputs.push_back(name_of(input));
  for (const int output : layer.outputs) node.outputs.push_back(name_of(output));
  if (layer.kind == LayerKind::kConstant) {
    parts_.initializers.push_back(with_name(layer.constant, node.outputs[0]));
  } else if (layer.kind == LayerKind::kLoopOutput) {
    write_loop_output(index, writer);
  } else if (layer.kind == LayerKind::kRnn) {
    engine::require_feature(line_, "RNNv2 layers", {8});
    const std::vector<Diagnostic> unset = unset_weights(*layer.rnn);
    if (unset.empty()) return write_rnn(*layer.rnn, node.inputs, node.outputs, writer);
    std::ranges::copy(network_.at_layer(Error(unset), index).diagnostics(),
                      std::back_inserter(unset_weights_));
  } else if (layer.kind == LayerKind::kOperator || layer.kind == LayerKind::kConditionalInput) {
    Renames renames;
    for (const auto& [name, value] : layer.captures) {
      if (name != names_[value]) renames[name] = names_[value];
    }
    if (!renames.empty()) writer.rename_captures(node, renames);
    writer.add(std::move(node));
  }
} catch (const Error& error) {
  throw network_.at_layer(error, index);
}

void Exporter::add_result(onnx::Graph& graph, const NodeWriter& writer, const std::string& name,
                          onnx::Type type) const {
  graph.outputs.push_back({writer.into(graph.nodes).op("Identity", {name}), std::move(type)});
}

void Exporter::write_conditional(int index, const NodeWriter& writer) {
  const Control& conditional = network_.controls[index];
  onnx::Node node{"If", {input_of(conditional.condition)}};
  for (const int output : conditional.outputs) {
    node.outputs.push_back(name_of(network_.layers[output].outputs[0]));
  }
  for (const bool side : {true, false}) {
    onnx::Graph graph;
    write_scope(scope_of(index, side), graph.nodes);
    for (const int output : conditional.outputs) {
      const int result = network_.layers[output].inputs[side ? 0 : 1];
      add_result(graph, writer, name_of(result), type_of(result));
    }
    node.attributes.push_back(
        graph_attribute(side ? "then_branch" : "else_branch", std::move(graph)));
  }
  writer.add(std::move(node));
}

}  // namespace ingot::network
