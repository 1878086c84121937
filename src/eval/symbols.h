// Binds symbols from tensors, and checks what the graph assumed of them.
#pragma once

#include <cstdint>
#include <span>

#include "ingot/error.h"
#include "ingot/tensor.h"
#include "ir/graph.h"

namespace ingot::eval {

/// Throws if the value is outside the symbol's bounds.
void bind_symbol(const Symbol& symbol, std::int64_t value, SymbolValues& symbols);

/// Binds the node's `defines` from its results, which must have the types that it declares.
void bind_outputs(const ir::Node& node, std::span<const Tensor> outputs, SymbolValues& symbols);

/// The error, naming the model's node that `node` came from.
Error at_node(const Error& error, const ir::Node& node);

}  // namespace ingot::eval
