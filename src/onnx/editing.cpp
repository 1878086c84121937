#include "onnx/editing.h"

#include <algorithm>
#include <unordered_map>

namespace ingot::onnx {
namespace {

/// Visits the graph, and all those inside it.
void for_each_graph(const Graph& graph, const std::function<void(const Graph&)>& visit) {
  visit(graph);
  for (const Node& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      if (const auto* inner = std::get_if<GraphPtr>(&attribute.value))
        for_each_graph(**inner, visit);
    }
  }
}

}  // namespace

std::int64_t integer_attribute(const Node& node, std::string_view name, std::int64_t fallback) {
  const auto found = std::ranges::find(node.attributes, name, &Attribute::name);
  const auto* value =
      found == node.attributes.end() ? nullptr : std::get_if<std::int64_t>(&found->value);
  return value ? *value : fallback;
}

Names::Names(const Graph& graph) {
  for_each_graph(graph, [&](const Graph& each) {
    for (const ValueInfo& input : each.inputs) taken_.insert(input.name);
    for (const TensorPtr& tensor : each.initializers) taken_.insert(tensor->name);
    for (const Node& node : each.nodes) {
      taken_.insert(node.name);
      taken_.insert(node.outputs.begin(), node.outputs.end());
    }
  });
}

std::string Names::fresh(const std::string& wanted) {
  std::string name = wanted;
  while (!taken_.insert(name).second) name += "_" + std::to_string(taken_.size());
  return name;
}

void remove_unused(Graph& graph, std::vector<std::string> values) {
  std::unordered_map<std::string, int> uses;
  for_each_graph(graph, [&](const Graph& each) {
    for (const ValueInfo& output : each.outputs) ++uses[output.name];
    for (const Node& node : each.nodes) {
      for (const std::string& input : node.inputs) ++uses[input];
    }
  });
  std::unordered_map<std::string, const Node*> makers;
  for (const Node& node : graph.nodes) {
    if (node.outputs.size() == 1) makers[node.outputs[0]] = &node;
  }
  std::unordered_set<std::string> removed;
  while (!values.empty()) {
    const std::string value = std::move(values.back());
    values.pop_back();
    if (uses[value] > 0 || !removed.insert(value).second || !makers.contains(value)) continue;
    for (const std::string& input : makers[value]->inputs) {
      --uses[input];
      values.push_back(input);
    }
  }
  std::erase_if(graph.nodes, [&](const Node& node) {
    return node.outputs.size() == 1 && removed.contains(node.outputs[0]);
  });
  std::erase_if(graph.initializers, [&](const TensorPtr& t) { return removed.contains(t->name); });
  for (std::vector<ValueInfo>* infos : {&graph.inputs, &graph.value_infos}) {
    std::erase_if(*infos, [&](const ValueInfo& info) { return removed.contains(info.name); });
  }
}

}  // namespace ingot::onnx
