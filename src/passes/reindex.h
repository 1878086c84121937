// An expression as seen through a view: the view moves onto its operands and its positions.
#pragma once

#include "passes/formula.h"
#include "passes/views.h"

namespace ingot::passes {

Expression transposed(Rewriter& rewriter, const Expression& expression, const Axes& permutation);
/// Nothing where an operand would have to be copied first.
std::optional<Expression> reshaped(Rewriter& rewriter, const Expression& expression,
                                   const Shape& shape);
std::optional<Expression> through_view(Rewriter& rewriter, const Expression& expression,
                                       const Node& view);

}  // namespace ingot::passes
