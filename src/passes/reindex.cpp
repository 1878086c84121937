#include "passes/reindex.h"

#include <algorithm>

namespace ingot::passes {
namespace {

/// `view` gives each loaded operand's replacement, and `position` each old axis's index.
Expression reindexed(const Expression& expression, Shape shape,
                     const std::function<Value*(Value*)>& view,
                     const std::function<int(Formula&, int)>& position) {
  Formula formula(std::move(shape));
  const auto substitute = [&](const ir::Instruction& instruction) -> std::optional<int> {
    if (instruction.op == Op::kLoad)
      return formula.load(view(expression.operands[instruction.slot]));
    if (instruction.op != Op::kIndex) return std::nullopt;
    return expression.shape[instruction.slot] == 1 ? formula.size(0)
                                                   : position(formula, instruction.slot);
  };
  return formula.finish(formula.copy(expression, substitute));
}

/// Whether reshaping the operand merges axes that may not be neighbours in memory.
bool needs_copy(Rewriter& rewriter, Value* operand, const std::vector<AxisGroup>& groups) {
  const auto is_merged = [&](const AxisGroup& group) {
    return group.from.size() > 1 && operand->shape[group.from[0]] != 1;
  };
  const auto is_strided = [](const Node* view) { return !view->is<ir::Reshape>(); };
  return std::ranges::any_of(groups, is_merged) && !rewriter.is_constant(operand) &&
         std::ranges::any_of(view_chain(operand).views, is_strided);
}

int position_in_group(Formula& formula, const AxisGroup& group, int axis, const Shape& from,
                      const Shape& to) {
  int flat = formula.size(0);
  for (const int new_axis : group.to) {
    flat = formula.apply(Op::kAdd, {formula.apply(Op::kMul, {flat, formula.size(to[new_axis])}),
                                    formula.index(new_axis)});
  }
  Dim stride = 1;
  for (const int old_axis : group.from) {
    if (old_axis > axis) stride = stride * from[old_axis];
  }
  flat = formula.apply(Op::kDiv, {flat, formula.size(stride)});
  return axis == group.from[0] ? flat : formula.apply(Op::kRem, {flat, formula.size(from[axis])});
}

Expression sliced(Rewriter& rewriter, const Expression& expression, const ir::Slice& slice,
                  const Shape& shape) {
  return reindexed(
      expression, shape,
      [&](Value* operand) { return slice_repeated(rewriter, operand, slice, shape); },
      [&](Formula& formula, int axis) {
        const int offset =
            formula.apply(Op::kMul, {formula.index(axis), formula.size(slice.steps[axis])});
        return formula.apply(Op::kAdd, {offset, formula.size(slice.starts[axis])});
      });
}

}  // namespace

Expression transposed(Rewriter& rewriter, const Expression& expression, const Axes& permutation) {
  const Axes new_axis = inverse(permutation);
  return reindexed(
      expression, permuted(expression.shape, permutation),
      [&](Value* operand) { return rewriter.build().transpose(operand, permutation); },
      [&](Formula& formula, int axis) { return formula.index(new_axis[axis]); });
}

std::optional<Expression> reshaped(Rewriter& rewriter, const Expression& expression,
                                   const Shape& shape) {
  const auto groups = match_axes(expression.shape, shape);
  if (!groups) return std::nullopt;
  for (const ir::Instruction& instruction : expression.program) {
    if (instruction.op != Op::kLoad) continue;
    Value* operand = expression.operands[instruction.slot];
    if (!regroup(operand->shape, *groups, shape) || needs_copy(rewriter, operand, *groups)) {
      return std::nullopt;
    }
  }
  return reindexed(
      expression, shape,
      [&](Value* operand) {
        return reshaped(rewriter, operand, regroup(operand->shape, *groups, shape).value());
      },
      [&](Formula& formula, int axis) {
        const AxisGroup& group = *std::ranges::find_if(
            *groups, [&](const AxisGroup& candidate) { return candidate.from.back() >= axis; });
        return position_in_group(formula, group, axis, expression.shape, shape);
      });
}

std::optional<Expression> through_view(Rewriter& rewriter, const Expression& expression,
                                       const Node& view) {
  const Shape& shape = view.output()->shape;
  if (view.is<ir::Reshape>()) return reshaped(rewriter, expression, shape);
  if (const auto* slice = view.as<ir::Slice>()) return sliced(rewriter, expression, *slice, shape);
  if (const auto* transpose = view.as<ir::Transpose>()) {
    return transposed(rewriter, expression, transpose->permutation);
  }
  if (before_broadcast(view.output()) == view.output()) return std::nullopt;
  return reindexed(
      expression, shape, [](Value* operand) { return operand; },
      [](Formula& formula, int axis) { return formula.index(axis); });
}

}  // namespace ingot::passes
