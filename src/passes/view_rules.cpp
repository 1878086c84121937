// Rules over a view of a view.
#include <algorithm>

#include "passes/rules.h"
#include "passes/views.h"

namespace ingot::passes {
namespace {

/// The Inner node under an Outer view.
template <class Outer, class Inner>
Node* under(const Node& node) {
  return node.is<Outer>() ? made_by<Inner>(node.inputs[0]) : nullptr;
}

Value* drop_idle_view(Rewriter& rewriter, Node& node) {
  if (!is_view(node.primitive)) return nullptr;
  Value* x = node.inputs[0];
  if (const auto* transpose = node.as<ir::Transpose>()) {
    Axes moved = transpose->permutation;
    std::erase_if(moved, [&](int axis) { return x->shape[axis] == 1; });
    return std::ranges::is_sorted(moved) ? reshaped(rewriter, x, node.output()->shape) : nullptr;
  }
  if (x->shape != node.output()->shape) return nullptr;
  const auto* slice = node.as<ir::Slice>();
  for (int axis = 0; slice && axis < x->rank(); ++axis) {
    if (slice->starts[axis] != 0 || slice->steps[axis] != 1) return nullptr;
  }
  return x;
}

Value* merge_reshapes(Rewriter& rewriter, Node& node) {
  const Node* inner = under<ir::Reshape, ir::Reshape>(node);
  return inner ? reshaped(rewriter, inner->inputs[0], node.output()->shape) : nullptr;
}

Value* merge_broadcasts(Rewriter& rewriter, Node& node) {
  const Node* inner = under<ir::Broadcast, ir::Broadcast>(node);
  return inner ? repeated(rewriter, inner->inputs[0], node.output()->shape) : nullptr;
}

Value* merge_transposes(Rewriter& rewriter, Node& node) {
  const Node* inner = under<ir::Transpose, ir::Transpose>(node);
  if (!inner) return nullptr;
  Axes permutation = node.as<ir::Transpose>()->permutation;
  for (int& axis : permutation) axis = inner->as<ir::Transpose>()->permutation[axis];
  return rewriter.build().transpose(inner->inputs[0], std::move(permutation));
}

Value* merge_slices(Rewriter& rewriter, Node& node) {
  const Node* inner = under<ir::Slice, ir::Slice>(node);
  if (!inner) return nullptr;
  const ir::Slice& second = *node.as<ir::Slice>();
  ir::Slice slice = *inner->as<ir::Slice>();
  for (int axis = 0; axis < slice.starts.size(); ++axis) {
    // A step that is never taken may be as large as INT64_MAX.
    if (is_at_most(node.inputs[0]->shape[axis], 1)) slice.steps[axis] = 1;
    slice.starts[axis] = slice.starts[axis] + second.starts[axis] * slice.steps[axis];
    const bool steps = !is_at_most(node.output()->shape[axis], 1);
    slice.steps[axis] = steps ? slice.steps[axis] * second.steps[axis] : 1;
  }
  return rewriter.build().slice(inner->inputs[0], std::move(slice), node.output()->shape);
}

Value* slice_before_transpose(Rewriter& rewriter, Node& node) {
  const Node* inner = under<ir::Slice, ir::Transpose>(node);
  if (!inner) return nullptr;
  const Axes& permutation = inner->as<ir::Transpose>()->permutation;
  const Axes back = inverse(permutation);
  const ir::Slice& slice = *node.as<ir::Slice>();
  Value* part = rewriter.build().slice(inner->inputs[0],
                                       {permuted(slice.starts, back), permuted(slice.steps, back)},
                                       permuted(node.output()->shape, back));
  return rewriter.build().transpose(part, permutation);
}

/// Possible when the axes that the reshape merges were neighbours before the transpose too.
Value* reshape_before_transpose(Rewriter& rewriter, Node& node) {
  const Node* inner = under<ir::Reshape, ir::Transpose>(node);
  if (!inner) return nullptr;
  const Shape& shape = node.output()->shape;
  auto groups = match_axes(inner->output()->shape, shape);
  if (!groups) return nullptr;
  const Axes& source_axis = inner->as<ir::Transpose>()->permutation;
  std::ranges::sort(*groups, {},
                    [&](const AxisGroup& group) { return source_axis[group.from[0]]; });
  Axes order;
  int previous = -1;
  for (const AxisGroup& group : *groups) {
    for (const int axis : group.from) {
      if (source_axis[axis] < previous) return nullptr;
      previous = source_axis[axis];
    }
    order.insert(order.end(), group.to.begin(), group.to.end());
  }
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) order.insert(order.begin() + axis, axis);
  }
  return rewriter.build().transpose(reshaped(rewriter, inner->inputs[0], permuted(shape, order)),
                                    inverse(order));
}

Value* view_before_broadcast(Rewriter& rewriter, Node& node) {
  if (!is_view(node.primitive) || node.is<ir::Broadcast>()) return nullptr;
  Value* source = before_broadcast(node.inputs[0]);
  if (source == node.inputs[0]) return nullptr;
  const Shape& shape = node.output()->shape;
  if (const auto* transpose = node.as<ir::Transpose>()) {
    source = rewriter.build().transpose(source, transpose->permutation);
  } else if (const auto* slice = node.as<ir::Slice>()) {
    source = slice_repeated(rewriter, source, *slice, shape);
  } else {
    const auto groups = match_axes(node.inputs[0]->shape, shape);
    const auto part = groups ? regroup(source->shape, *groups, shape) : std::nullopt;
    if (!part) return nullptr;
    source = reshaped(rewriter, source, *part);
  }
  return repeated(rewriter, source, shape);
}

/// A slice that lies within one part of a Concat needs only that part.
Value* slice_of_concat(Rewriter& rewriter, Node& node) {
  constexpr std::size_t kMostPartsSearched = 64;
  const Node* concat = under<ir::Slice, ir::Concat>(node);
  if (!concat || concat->inputs.size() > kMostPartsSearched) return nullptr;
  const int axis = concat->as<ir::Concat>()->axis;
  ir::Slice slice = *node.as<ir::Slice>();
  if (slice.steps[axis] != 1) return nullptr;
  Dim& start = slice.starts[axis];
  for (Value* part : concat->inputs) {
    if (!is_at_most(0, start)) break;
    if (is_at_most(start + node.output()->shape[axis], part->shape[axis])) {
      return rewriter.build().slice(part, std::move(slice), node.output()->shape);
    }
    start = start - part->shape[axis];
  }
  return nullptr;
}

}  // namespace

RuleTable view_rules() {
  static constexpr Rule kRules[] = {
      drop_idle_view,           merge_reshapes,        merge_broadcasts,
      merge_transposes,         merge_slices,          slice_before_transpose,
      reshape_before_transpose, view_before_broadcast, slice_of_concat};
  return kRules;
}

}  // namespace ingot::passes
