// A transposed convolution as an ordinary one that writes each phase of the stride to channels of
// its own. That multiplies no zeros between the inputs, and suits the kernels that a GPU has.
#include <algorithm>

#include "base/checked.h"
#include "passes/rules.h"

namespace ingot::passes {
namespace {

/// Of [first, (rows, phase) for each axis..., last]: which axis is which.
int row_axis(int axis) { return 1 + 2 * axis; }
int phase_axis(int axis) { return 2 + 2 * axis; }

/// [O, window..., C] -> [phases... * O, taps..., C], the taps reversed.
Value* phase_weights(ir::Builder& build, Value* weights, const ir::Window& original,
                     const std::vector<std::int64_t>& taps) {
  const int axes = static_cast<int>(taps.size());
  ir::Pad padding{Shape(axes + 2, 0), Shape(axes + 2, 0)};
  Shape split = {weights->shape.front()};
  Shape merged = split;
  std::vector<int> order(2 * axes + 2, 0);
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t stride = original.strides[axis];
    padding.after[1 + axis] = taps[axis] * stride - original.size[axis];
    split.insert(split.end(), {taps[axis], stride});
    merged[0] = merged[0] * stride;
    merged.emplace_back(taps[axis]);
    order[axis] = phase_axis(axis);
    order[axes + 1 + axis] = row_axis(axis);
  }
  order.back() = 2 * axes + 1;
  split.push_back(weights->shape.back());
  merged.push_back(weights->shape.back());
  weights = build.reshape(build.pad(weights, build.scalar(weights->dtype, 0), padding), split);
  for (int axis = 0; axis < axes; ++axis) {
    weights = build.slice_axis(weights, row_axis(axis), taps[axis] - 1, taps[axis], -1);
  }
  return build.reshape(build.transpose(weights, order), merged);
}

/// [N, rows..., phases... * O] -> [N, (rows * phases)..., O]
Value* interleave_phases(ir::Builder& build, Value* y, const std::vector<std::int64_t>& strides,
                         const Dim& channels) {
  const int axes = static_cast<int>(strides.size());
  Shape merged(y->shape.begin(), y->shape.end() - 1);
  Shape split = merged;
  std::vector<int> order = {0};
  for (int axis = 0; axis < axes; ++axis) {
    split.emplace_back(strides[axis]);
    merged[1 + axis] = merged[1 + axis] * strides[axis];
    order.insert(order.end(), {1 + axis, 1 + axes + axis});
  }
  order.push_back(2 * axes + 1);
  split.push_back(channels);
  merged.push_back(channels);
  return build.reshape(build.transpose(build.reshape(y, split), order), merged);
}

}  // namespace

Value* transposed_conv_as_conv(Rewriter& rewriter, Node& node) {
  const auto* transposed = node.as<ir::ConvTranspose>();
  if (transposed == nullptr || !rewriter.options().compiles_maps || transposed->groups != 1 ||
      !node.program.empty() || !rewriter.is_constant(node.inputs[1]) ||
      node.output()->dtype != node.inputs[0]->dtype) {
    return nullptr;
  }
  const ir::Window& original = transposed->window;
  const Shape& output = node.output()->shape;
  Value* x = node.inputs[0];
  ir::Window window;
  Shape rows = {x->shape[0]};
  for (std::size_t axis = 0; axis < original.size.size(); ++axis) {
    const std::int64_t stride = original.strides[axis];
    const Dim& start = original.pad_before[axis];
    const Dim overhang = start + output[1 + axis] - x->shape[1 + axis] * stride;
    // Taps of zero would spread an infinite input, which only narrow precisions accept.
    const bool adds_taps = original.size[axis] % stride != 0;
    if (original.dilations[axis] != 1 || start.bounds().least < 0 || !overhang.is_constant() ||
        (adds_taps && !rewriter.options().fold_narrow_convs)) {
      return nullptr;
    }
    window.size.push_back(round_up(original.size[axis], stride) / stride);
    window.pad_before.emplace_back(window.size.back() - 1);
    window.pad_after.push_back(max(ceil_div(overhang, stride), 0));
    rows.push_back(x->shape[1 + axis] + window.pad_after.back());
  }
  window.strides = window.dilations = original.dilations;

  ir::Builder& build = rewriter.build();
  Value* weights = phase_weights(build, node.inputs[1], original, window.size);
  rows.push_back(weights->shape[0]);
  Value* y = rewriter.add(ir::Conv{window}, {x, weights}, {x->dtype, rows});
  y = interleave_phases(build, y, original.strides, output.back());
  for (int axis = 0; axis < std::ssize(window.size); ++axis) {
    y = build.slice_axis(y, 1 + axis, original.pad_before[axis], output[1 + axis]);
  }
  return y;
}

}  // namespace ingot::passes
