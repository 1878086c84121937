// Making and reading views. Unlike the builder's, these take sizes on trust and add no Require.
#pragma once

#include <optional>
#include <vector>

#include "passes/rewriter.h"

namespace ingot::passes {

using Axes = std::vector<int>;

Value* reshaped(Rewriter& rewriter, Value* x, const Shape& shape);
Value* repeated(Rewriter& rewriter, Value* x, const Shape& shape);
/// Slices a value that stands for its own broadcast: its axes of 1 stay as they are.
Value* slice_repeated(Rewriter& rewriter, Value* x, ir::Slice slice, Shape shape);

/// A value as a series of views of one that is not a view.
struct ViewChain {
  Value* base = nullptr;
  /// From the base outwards.
  std::vector<Node*> views;

  /// Whether the base and each view have one use.
  bool is_private() const;
};
/// Gives up at a length that merged views do not reach, to keep the passes linear.
ViewChain view_chain(Value* value);
/// The same views of another value of the base's shape.
Value* replay(Rewriter& rewriter, const ViewChain& chain, Value* base);

/// Axes of two shapes that hold the same elements. Axes of size 1 are in no group.
struct AxisGroup {
  Axes from;
  Axes to;
};
/// The finest such groups of a reshape, in order, if its sizes can be matched.
std::optional<std::vector<AxisGroup>> match_axes(const Shape& from, const Shape& to);
/// The shape that `part`, which broadcasts to the groups' first shape, takes to broadcast to `to`.
/// Nothing if it is repeated along only some axes of a group.
std::optional<Shape> regroup(const Shape& part, const std::vector<AxisGroup>& groups,
                             const Shape& to);

/// The input of a Broadcast that repeats only axes that are the constant 1, else the value itself.
Value* before_broadcast(Value* value);

Axes inverse(const Axes& permutation);
Shape permuted(const Shape& shape, const Axes& permutation);

}  // namespace ingot::passes
