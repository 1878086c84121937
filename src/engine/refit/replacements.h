// Checks what a caller gives for a refit. Each function throws one `Error` with every fault.
#pragma once

#include <vector>

#include "engine/refit/weight_table.h"

namespace ingot::engine {

/// Unless `partial`, every refittable weight must be among those given.
std::vector<Replacement> replacements_by_name(const WeightTable& table,
                                              const std::vector<LazyTensor>& given, bool partial);

/// From another export of `ours`, which is the table's model.
std::vector<Replacement> replacements_by_place(const WeightTable& table, const onnx::Model& ours,
                                               onnx::Model theirs, bool partial);

}  // namespace ingot::engine
