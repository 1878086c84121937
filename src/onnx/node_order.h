#pragma once

#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "onnx/model.h"

namespace ingot::onnx {

/// The nodes' indices, each after those whose outputs it uses, and otherwise in the order given.
/// Throws if they form a cycle.
std::vector<int> execution_order(std::span<const Node> nodes);

/// Its inputs, and what its graphs take from the graphs around them. The views are of the node.
std::vector<std::string_view> names_used(const Node& node);

/// The names that only one branch of one If reads, each with that branch.
std::unordered_map<std::string_view, const Graph*> sole_branches(const Graph& graph);

/// The graphs among a node's attributes.
std::vector<const Graph*> graphs_of(const Node& node);

}  // namespace ingot::onnx
