// Additions to a graph that find values beyond the range of float16.
#pragma once

#include <functional>
#include <vector>

#include "passes/rewriter.h"

namespace ingot::passes {

/// Each run reports the largest finite magnitude in a float32 value.
void add_range_probe(Rewriter& rewriter, Value* value, std::function<void(double)> report);

/// Makes the run fail if infinity or NaN comes to the node through an input that is `narrowed`.
void add_overflow_check(Rewriter& rewriter, Node& node, const std::vector<bool>& narrowed);

}  // namespace ingot::passes
