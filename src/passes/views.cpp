#include "passes/views.h"

#include <algorithm>

namespace ingot::passes {
namespace {

Axes axes_longer_than_one(const Shape& shape) {
  Axes axes;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

}  // namespace

Value* reshaped(Rewriter& rewriter, Value* x, const Shape& shape) {
  return x->shape == shape ? x : rewriter.add(ir::Reshape{}, {x}, {x->dtype, shape});
}

Value* repeated(Rewriter& rewriter, Value* x, const Shape& shape) {
  return x->shape == shape ? x : rewriter.add(ir::Broadcast{}, {x}, {x->dtype, shape});
}

Value* slice_repeated(Rewriter& rewriter, Value* x, ir::Slice slice, Shape shape) {
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (x->shape[axis] != 1) continue;
    slice.starts[axis] = 0;
    slice.steps[axis] = shape[axis] = 1;
  }
  return rewriter.build().slice(x, std::move(slice), std::move(shape));
}

bool ViewChain::is_private() const {
  return has_one_use(base) &&
         std::ranges::all_of(views, [](const Node* view) { return has_one_use(view->output()); });
}

ViewChain view_chain(Value* value) {
  constexpr std::size_t kLongest = 8;
  ViewChain chain{value, {}};
  while (chain.base->producer && is_view(chain.base->producer->primitive) &&
         chain.views.size() < kLongest) {
    chain.views.insert(chain.views.begin(), chain.base->producer);
    chain.base = chain.base->producer->inputs[0];
  }
  return chain;
}

Value* replay(Rewriter& rewriter, const ViewChain& chain, Value* base) {
  for (const Node* view : chain.views) {
    base = rewriter.add(view->primitive, {base}, {base->dtype, view->output()->shape});
  }
  return base;
}

std::optional<std::vector<AxisGroup>> match_axes(const Shape& from, const Shape& to) {
  if (std::ranges::find(from, Dim(0)) != from.end()) return std::nullopt;
  const Axes left = axes_longer_than_one(from);
  const Axes right = axes_longer_than_one(to);
  std::vector<AxisGroup> groups;
  std::size_t i = 0;
  std::size_t j = 0;
  while (i < left.size() && j < right.size()) {
    AxisGroup& group = groups.emplace_back(AxisGroup{{left[i]}, {right[j]}});
    Dim taken = from[left[i++]];
    Dim given = to[right[j++]];
    while (taken != given) {
      const bool is_ahead = is_constant({taken, given}) ? taken.value() > given.value()
                                                        : exact_div(taken, given).has_value();
      if (j < right.size() && (is_ahead || i == left.size())) {
        group.to.push_back(right[j]);
        given = given * to[right[j++]];
      } else if (i < left.size()) {
        group.from.push_back(left[i]);
        taken = taken * from[left[i++]];
      } else {
        return std::nullopt;
      }
    }
  }
  if (i < left.size() || j < right.size()) return std::nullopt;
  return groups;
}

std::optional<Shape> regroup(const Shape& part, const std::vector<AxisGroup>& groups,
                             const Shape& to) {
  Shape shape(to.size(), 1);
  for (const AxisGroup& group : groups) {
    const auto ones = std::ranges::count_if(group.from, [&](int axis) { return part[axis] == 1; });
    if (ones == std::ssize(group.from)) continue;
    if (ones > 0) return std::nullopt;
    for (const int axis : group.to) shape[axis] = to[axis];
  }
  return shape;
}

Value* before_broadcast(Value* value) {
  const Node* broadcast = made_by<ir::Broadcast>(value);
  if (!broadcast) return value;
  Value* source = broadcast->inputs[0];
  for (int axis = 0; axis < value->rank(); ++axis) {
    if (source->shape[axis] != 1 && source->shape[axis] != value->shape[axis]) return value;
  }
  return source;
}

Axes inverse(const Axes& permutation) {
  Axes result(permutation.size());
  for (int axis = 0; axis < permutation.size(); ++axis) result[permutation[axis]] = axis;
  return result;
}

Shape permuted(const Shape& shape, const Axes& permutation) {
  Shape result;
  for (const int axis : permutation) result.push_back(shape[axis]);
  return result;
}

}  // namespace ingot::passes
