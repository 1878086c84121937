#include "onnx/node_order.h"

#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "base/fail.h"

namespace ingot::onnx {
namespace {

using Names = std::vector<std::string_view>;

/// The names that a graph takes from the graphs around it.
void add_captured_names(const Graph& graph, Names& names) {
  std::unordered_set<std::string_view> seen;
  for (const ValueInfo& input : graph.inputs) seen.insert(input.name);
  for (const TensorPtr& tensor : graph.initializers) seen.insert(tensor->name);
  for (const Node& node : graph.nodes) seen.insert(node.outputs.begin(), node.outputs.end());
  for (const Node& node : graph.nodes) {
    for (const std::string_view name : names_used(node)) {
      if (seen.insert(name).second) names.push_back(name);
    }
  }
  for (const ValueInfo& output : graph.outputs) {
    if (seen.insert(output.name).second) names.push_back(output.name);
  }
}

}  // namespace

Names names_used(const Node& node) {
  Names names(node.inputs.begin(), node.inputs.end());
  for (const Graph* graph : graphs_of(node)) add_captured_names(*graph, names);
  return names;
}

std::unordered_map<std::string_view, const Graph*> sole_branches(const Graph& graph) {
  std::unordered_map<std::string_view, const Graph*> readers;
  for (const ValueInfo& output : graph.outputs) readers[output.name] = nullptr;
  for (const Node& node : graph.nodes) {
    for (const std::string& name : node.inputs) readers[name] = nullptr;
    for (const Graph* inner : graphs_of(node)) {
      Names names;
      add_captured_names(*inner, names);
      for (const std::string_view name : names) {
        const auto [reader, is_first] = readers.try_emplace(name, inner);
        if (!is_first || node.op_type != "If") reader->second = nullptr;
      }
    }
  }
  std::erase_if(readers, [](const auto& entry) { return entry.second == nullptr; });
  return readers;
}

std::vector<const Graph*> graphs_of(const Node& node) {
  std::vector<const Graph*> graphs;
  for (const Attribute& attribute : node.attributes) {
    if (const auto* graph = std::get_if<GraphPtr>(&attribute.value)) graphs.push_back(graph->get());
  }
  return graphs;
}

std::vector<int> execution_order(std::span<const Node> nodes) {
  std::unordered_map<std::string_view, int> producers;
  for (int index = 0; index < std::ssize(nodes); ++index) {
    for (const std::string& name : nodes[index].outputs) producers.emplace(name, index);
  }
  producers.erase("");

  enum class State : std::uint8_t { kNew, kOpen, kDone };
  std::vector<State> states(nodes.size(), State::kNew);
  std::vector<std::pair<int, Names>> path;
  const auto open = [&](int index) {
    if (states[index] != State::kNew) return;
    states[index] = State::kOpen;
    path.emplace_back(index, names_used(nodes[index]));
  };
  std::vector<int> order;
  for (int root = 0; root < std::ssize(nodes); ++root) {
    open(root);
    while (!path.empty()) {
      auto& [index, names] = path.back();
      if (names.empty()) {
        states[index] = State::kDone;
        order.push_back(index);
        path.pop_back();
        continue;
      }
      const auto producer = producers.find(names.back());
      names.pop_back();
      if (producer == producers.end()) continue;
      if (states[producer->second] == State::kOpen) {
        const Diagnostic cycle = make_diagnostic(
            ErrorCode::kInvalidGraph,
            fmt::format("the graph has a cycle: its input '{}' depends on its own output",
                        producer->first));
        throw at_node(Error({cycle}), index, nodes[index].name, nodes[index].op_type);
      }
      open(producer->second);
    }
  }
  return order;
}

}  // namespace ingot::onnx
