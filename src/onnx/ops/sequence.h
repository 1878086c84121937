#pragma once

#include "onnx/scope.h"

namespace ingot::onnx {

/// The two tensors of a sequence in ragged form. `rank` is that of its elements, if it is empty.
Values ragged_parts(Scope& scope, const Composite& sequence, int rank);
/// The sequence of two such tensors, which a run checks against each other.
ir::Value* checked_sequence(Scope& scope, const Values& parts, const std::string& name);
/// Nothing for an empty list.
std::optional<int> element_rank(const Composite& sequence);

}  // namespace ingot::onnx
