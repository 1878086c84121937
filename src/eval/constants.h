// Evaluates the part of a graph that depends only on constants.
#pragma once

#include <optional>
#include <unordered_map>

#include "ingot/tensor.h"
#include "ir/graph.h"

namespace ingot::eval {

/// Whether the node's results are the same in every run, given that its inputs are.
bool is_foldable(const ir::Node& node);

/// For inputs of regions, the value outside that each one captures.
using Captures = std::unordered_map<const ir::Value*, const ir::Value*>;

/// Runs just the nodes that the value needs, and frees each result after its last use.
std::optional<Tensor> try_constant(const ir::Value& value, const Captures& captures);

}  // namespace ingot::eval
