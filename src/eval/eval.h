// The reference evaluator: plain code that defines each primitive and judges every fast kernel.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ingot/tensor.h"
#include "ir/graph.h"

namespace ingot::eval {

/// Runs one node on host tensors, and binds the symbols that it defines. A failure names the node.
std::vector<Tensor> run_node(const ir::Node& node, std::span<const Tensor> inputs,
                             SymbolValues& symbols);

/// Binds the graph's `input_symbols` from the shapes of `inputs`.
void bind_inputs(const ir::Graph& graph, std::span<const Tensor> inputs, SymbolValues& symbols);

std::vector<Tensor> run_graph(const ir::Graph& graph, std::span<const Tensor> inputs,
                              SymbolValues& symbols);
std::vector<Tensor> run_graph(const ir::Graph& graph, std::span<const Tensor> inputs);

/// The value's elements, if they depend on no input, symbol or random operator.
std::optional<Tensor> try_constant(const ir::Value& value);

}  // namespace ingot::eval
