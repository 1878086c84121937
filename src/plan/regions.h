// Which branches and loops a block can hold, as far as their sizes go.
#pragma once

#include "ir/graph.h"

namespace ingot::plan {

/// Whether a block can plan the If's or the Loop's memory before it runs.
bool has_settled_sizes(const ir::Node& node);

/// Settles those whose only open sizes are their results': the length of a stack, or the shape of
/// the branch taken. Each then fills room for the most, and one size read afterwards cuts that.
void bound_regions(ir::Graph& graph);

}  // namespace ingot::plan
