#include "eval/constants.h"

#include <unordered_set>
#include <utility>

#include "eval/eval.h"

namespace ingot::eval {
namespace {

const ir::Value* origin_of(const ir::Value* value, const Captures& captures) {
  for (auto outer = captures.find(value); outer != captures.end(); outer = captures.find(value)) {
    value = outer->second;
  }
  return value;
}

/// The nodes that `target` needs, each after its inputs; none if it is not constant.
std::vector<const ir::Node*> nodes_needed(const ir::Value* target, const Captures& captures) {
  std::vector<const ir::Node*> order;
  std::unordered_set<const ir::Node*> seen;
  // Each with the number of its inputs visited.
  std::vector<std::pair<const ir::Node*, std::size_t>> path;
  const auto visit = [&](const ir::Value* value) {
    const ir::Node* node = value->producer;
    if (node == nullptr) return false;
    if (!seen.insert(node).second) return true;
    path.emplace_back(node, 0);
    return is_foldable(*node);
  };
  if (!visit(target)) return {};
  while (!path.empty()) {
    auto& [node, visited] = path.back();
    if (visited == node->inputs.size()) {
      order.push_back(node);
      path.pop_back();
    } else if (!visit(origin_of(node->inputs[visited++], captures))) {
      return {};
    }
  }
  return order;
}

}  // namespace

bool is_foldable(const ir::Node& node) {
  const auto* opaque = node.as<ir::Opaque>();
  if (opaque != nullptr && !opaque->repeatable) return false;
  if (node.is<ir::If>() || node.is<ir::Loop>() || node.outputs.empty()) return false;
  return node.defines.empty() && is_constant(dims_of(node));
}

std::optional<Tensor> try_constant(const ir::Value& value, const Captures& captures) {
  const ir::Value* target = origin_of(&value, captures);
  const std::vector<const ir::Node*> order = nodes_needed(target, captures);
  if (order.empty()) return std::nullopt;

  std::unordered_map<const ir::Value*, int> uses;
  for (const ir::Node* node : order) {
    for (const ir::Value* input : node->inputs) ++uses[origin_of(input, captures)];
  }
  std::unordered_map<const ir::Value*, Tensor> held;
  SymbolValues no_symbols;
  for (const ir::Node* node : order) {
    std::vector<Tensor> inputs;
    for (const ir::Value* input : node->inputs) {
      const ir::Value* source = origin_of(input, captures);
      inputs.push_back(held.at(source));
      if (--uses[source] == 0) held.erase(source);
    }
    const std::vector<Tensor> outputs = run_node(*node, inputs, no_symbols);
    for (std::size_t i = 0; i < outputs.size(); ++i) held[node->outputs[i].get()] = outputs[i];
  }
  return held.at(target);
}

std::optional<Tensor> try_constant(const ir::Value& value) { return try_constant(value, {}); }

}  // namespace ingot::eval
