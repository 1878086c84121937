#pragma once

#include "ir/graph.h"

namespace ingot::engine {

/// A likely value of every symbol, to tune for. Keeps the values that `hinted` binds, and guesses
/// the others: 1 for a batch, and elsewhere 128, or another size if the model refuses that.
SymbolValues usual_sizes(const ir::Graph& graph, SymbolValues hinted);

}  // namespace ingot::engine
