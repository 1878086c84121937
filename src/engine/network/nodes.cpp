#include "engine/network/nodes.h"

#include <algorithm>

#include "base/elements.h"
#include "engine/network/definition.h"
#include "onnx/node_order.h"

namespace ingot::network {
namespace {

void rename(std::string& name, const Renames& renames) {
  if (const auto found = renames.find(name); found != renames.end()) name = found->second;
}

}  // namespace

std::string NamePool::take(const std::string& wanted) {
  std::string name = wanted;
  while (!taken_.insert(name).second) name = fmt::format("{}_{}", wanted, next_suffix_++);
  return name;
}

std::string NodeWriter::new_name(const std::string& role) const {
  return model_.tensor_names.take(layer_ + "/" + role);
}

void NodeWriter::add(onnx::Node node) const {
  node.name = model_.node_names.take(layer_);
  nodes_.push_back(std::move(node));
}

std::string NodeWriter::op(const std::string& type, std::vector<std::string> inputs,
                           std::vector<onnx::Attribute> attributes) const {
  std::string output = new_name(type);
  NodeWriter(model_, nodes_, output)
      .add({type, std::move(inputs), {output}, std::move(attributes)});
  return output;
}

void NodeWriter::alias(const std::string& from, const std::string& to) const {
  add({"Identity", {from}, {to}});
}

std::string NodeWriter::constant(Tensor tensor) const {
  return op("Constant", {}, {{"value", weight_of(std::move(tensor))}});
}

std::string NodeWriter::integer(std::int64_t value) const {
  return constant(integer_list({value}).reshaped({}));
}

std::string NodeWriter::integers(const Integers& values) const {
  return constant(integer_list(values));
}

std::string NodeWriter::weight(Tensor tensor, const std::string& role) const {
  return model_.initializers.emplace_back(weight_of(std::move(tensor), new_name(role)))->name;
}

std::string NodeWriter::transpose(const std::string& x, Integers permutation) const {
  return op("Transpose", {x}, {{"perm", std::move(permutation)}});
}

std::string NodeWriter::cast(const std::string& x, DType dtype) const {
  return op("Cast", {x}, {{"to", static_cast<std::int64_t>(dtype)}});
}

void NodeWriter::copy(std::span<const onnx::Node> nodes, Renames& renames) const {
  // A model's own graphs need not list their nodes in order.
  for (const onnx::Node& node : nodes) {
    for (const std::string& output : node.outputs) {
      if (!output.empty()) renames[output] = model_.tensor_names.take(output);
    }
  }
  for (onnx::Node node : nodes) {
    for (std::string& input : node.inputs) rename(input, renames);
    for (std::string& output : node.outputs) rename(output, renames);
    rename_captures(node, renames);
    NodeWriter(model_, nodes_, node.name).add(node);
  }
}

void NodeWriter::rename_captures(onnx::Node& node, const Renames& renames) const {
  for (onnx::Attribute& attribute : node.attributes) {
    const auto* original = std::get_if<onnx::GraphPtr>(&attribute.value);
    if (!original) continue;
    onnx::Graph graph = **original;
    Renames inner = renames;
    for (onnx::ValueInfo& input : graph.inputs) inner.erase(input.name);
    for (const onnx::TensorPtr& tensor : graph.initializers) inner.erase(tensor->name);
    graph.nodes.clear();
    graph.value_infos.clear();
    into(graph.nodes).copy((*original)->nodes, inner);
    for (onnx::ValueInfo& output : graph.outputs) rename(output.name, inner);
    attribute = graph_attribute(attribute.name, std::move(graph));
  }
}

std::vector<onnx::Node> nodes_needed(std::span<const onnx::Node> nodes, const std::string& name) {
  std::unordered_set<std::string_view> needed = {name};
  std::vector<onnx::Node> found;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const auto is_needed = [&](const std::string& x) { return !x.empty() && needed.contains(x); };
    if (std::ranges::none_of(node->outputs, is_needed)) continue;
    for (const std::string_view used : onnx::names_used(*node)) needed.insert(used);
    found.push_back(*node);
  }
  std::ranges::reverse(found);
  return found;
}

onnx::TensorPtr with_name(const onnx::TensorPtr& tensor, const std::string& name) {
  if (tensor->name == name) return tensor;
  auto renamed = std::make_shared<LazyTensor>(*tensor);
  renamed->name = name;
  return renamed;
}

onnx::Attribute graph_attribute(std::string name, onnx::Graph graph) {
  if (graph.name.empty()) graph.name = name;
  return {std::move(name), std::make_shared<const onnx::Graph>(std::move(graph))};
}

Tensor integer_list(const Integers& values) {
  return tensor_of_integers(DType::kInt64, {std::ssize(values)}, values);
}

}  // namespace ingot::network
