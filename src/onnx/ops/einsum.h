#pragma once

#include <string>
#include <vector>

#include "onnx/expr.h"

namespace ingot::onnx {

/// NumPy's einsum, as matrix products of the operands from left to right.
Expr einsum(const std::string& equation, const std::vector<Expr>& operands);

}  // namespace ingot::onnx
