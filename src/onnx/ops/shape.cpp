// Operators that read or change a tensor's shape, or cut and join tensors.
#include <algorithm>

#include "onnx/operators.h"

namespace ingot::onnx {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidNode;
/// Past any size.
constexpr std::int64_t kFar = std::int64_t{1} << 48;

Outputs shape_of(Call& call) {
  const Expr x = call.input(0);
  const auto bound = [&](std::int64_t axis) {
    return static_cast<int>(
        std::clamp<std::int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank()));
  };
  const int first = bound(call.integer("start", 0));
  const int last = std::max(first, bound(call.integer("end", x.rank())));
  return call.wrap(call.builder().sizes(DType::kInt64, {last - first}, x.dims(first, last)));
}

Outputs size_of_tensor(Call& call) {
  return call.size_scalar(element_count(call.input(0).shape()));
}

/// Whether an entry of Reshape's target may be meant as -1 or 0. One that grows with the inputs'
/// shapes is a size, even if its expression would be negative for inputs that are too small.
bool may_be_special(const Dim& given) {
  const Interval bounds = given.bounds();
  return given.is_constant() ||
         (bounds.least < 0 && (bounds.most != Interval::kUnbounded || is_read_from_data(given)));
}

/// A zero in Reshape's target stands for the input's size along that axis.
Dim resolve_zero(const Call& call, const Dim& given, Expr x, int axis) {
  if (axis >= x.rank()) {
    if (given == 0)
      fail(kInvalid, "a 0 copies axis {}, but the input is {}", axis, to_text(x.shape()));
    return given;
  }
  if (given == x.dim(axis)) return given;
  if (may_be_special(given)) return select(given, given, x.dim(axis));
  // A size taken from a shape stays a plain expression, as it is zero only for an empty tensor.
  call.builder().require(max(1 - equal(given, 0), equal(x.dim(axis), 0)),
                         "a size of the target shape is 0, which would copy the input's {}",
                         {x.dim(axis)});
  return given;
}

/// A -1 in Reshape's target stands for whatever keeps the number of elements.
Shape resolve_wildcard(const Call& call, Shape shape, const Dim& count) {
  Dim wildcards = 0;
  Dim others = 1;
  for (const Dim& size : shape) {
    if (!may_be_special(size)) {
      others = others * call.not_negative(size, "a size");
      continue;
    }
    call.builder().require(less(-2, size), "a size must be at least -1, but is {}", {size});
    wildcards = wildcards + less(size, 0);
    others = others * select(less(size, 0), 1, size);
  }
  if (wildcards == 0) return shape;
  call.builder().require(less(wildcards, 2), "at most one size may be -1, but {} are", {wildcards});
  const std::optional<Dim> exact = others == 0 ? std::nullopt : exact_div(count, others);
  const Dim rest = exact ? *exact : floor_div(count, max(others, 1));
  for (Dim& size : shape) {
    if (may_be_special(size)) size = select(less(size, 0), rest, max(size, 0));
  }
  return shape;
}

Outputs reshape_to(Call& call) {
  const Expr x = call.input(0);
  Shape shape = call.has("shape") ? to_shape(call.integers("shape")) : call.sizes(1);
  if (shape.size() > kMaxRank)
    fail(kInvalid, "{} axes are over the limit of {}", shape.size(), kMaxRank);
  for (int axis = 0; axis < std::ssize(shape) && !call.flag("allowzero"); ++axis) {
    shape[axis] = resolve_zero(call, shape[axis], x, axis);
  }
  return reshape(x, resolve_wildcard(call, shape, element_count(x.shape())));
}

Outputs flatten_to_matrix(Call& call) {
  const Expr x = call.input(0);
  const std::int64_t given = call.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : to_axis(given, x.rank());
  return reshape(x, {element_count(x.dims(0, axis)), element_count(x.dims(axis, x.rank()))});
}

Outputs squeeze_axes(Call& call) {
  const Expr x = call.input(0);
  if (const Shape given = call.sizes("axes", 1).value_or(Shape{}); !given.empty()) {
    const std::vector<Dim> flags = axis_flags(call, given, x.rank());
    for (const int axis : axis_range(0, x.rank())) {
      call.builder().require(select(flags[axis], equal(x.dim(axis), 1), 1),
                             "axis {} has size {}, expected 1", {axis, x.dim(axis)});
    }
    return reshape(x, without_axes(x.shape(), flags, given.size()));
  }
  std::vector<int> axes;
  for (const int axis : axis_range(0, x.rank())) {
    if (x.dim(axis) == 1) {
      axes.push_back(axis);
    } else {
      call.builder().require(1 - equal(x.dim(axis), 1),
                             "the dynamic axis {} has size 1, so the result's rank would change; "
                             "give Squeeze its axes",
                             {axis});
    }
  }
  return squeeze(x, axes);
}

Outputs unsqueeze_axes(Call& call) {
  const Expr x = call.input(0);
  const std::optional<Shape> given = call.sizes("axes", 1);
  if (!given) fail(kInvalid, "its axes are required, but are missing");
  Shape shape;
  Dim place = 0;
  for (const Dim& is_new : axis_flags(call, *given, x.rank() + static_cast<int>(given->size()))) {
    Dim size = 1;
    for (const int axis : axis_range(0, x.rank()))
      size = select(equal(place, axis), x.dim(axis), size);
    shape.push_back(select(is_new, 1, size));
    place = place + 1 - is_new;
  }
  return reshape(x, shape);
}

Outputs transpose_axes(Call& call) {
  const Expr x = call.input(0);
  std::vector<int> permutation = axis_range(0, x.rank());
  std::ranges::reverse(permutation);
  if (call.has("perm")) permutation = to_axes(call.integers("perm"), x.rank());
  return transpose(x, permutation);
}

Outputs expand(Call& call) {
  const Expr x = call.input(0);
  Shape shape = call.sizes(1);
  for (Dim& size : shape) size = call.not_negative(size, "a size");
  return broadcast(x, call.builder().broadcast_shapes(x.shape(), shape));
}

Outputs tile(Call& call) {
  Expr x = call.input(0);
  const std::vector<Dim> repeats = call.sizes(1);
  check_length("repeats", repeats.size(), x.rank());
  Shape spaced;
  Shape repeated;
  Shape result;
  for (const int axis : axis_range(0, x.rank())) {
    const Dim count = call.not_negative(repeats[axis], "a repeat count");
    if (count != 1) {
      spaced.emplace_back(1);
      repeated.push_back(count);
    }
    spaced.push_back(x.dim(axis));
    repeated.push_back(x.dim(axis));
    result.push_back(count * x.dim(axis));
  }
  return reshape(broadcast(reshape(x, spaced), repeated), result);
}

Outputs concatenate(Call& call) {
  return concat(call.inputs(), to_axis(call.integer("axis"), call.input(0).rank()));
}

std::vector<Dim> split_lengths(const Call& call, const Dim& total) {
  const int count = call.output_count();
  std::vector<Dim> lengths = call.sizes("split", 1).value_or(Shape{});
  if (lengths.empty() && count > 0) {
    check_length("the list of outputs", count, call.integer("num_outputs", count));
    if (call.opset() < 18) {
      call.builder().require(equal(floor_mod(total, count), 0),
                             "a size of {} does not split into {} equal parts", {total, count});
    }
    const Dim each = call.opset() < 18 ? floor_div(total, count) : ceil_div(total, count);
    lengths.assign(count, each);
    if (call.opset() >= 18) lengths.back() = total - each * (count - 1);
  }
  check_length("split", lengths.size(), count);
  return lengths;
}

Outputs split(Call& call) {
  const Expr x = call.input(0);
  const int axis = to_axis(call.integer("axis", 0), x.rank());
  return split_into(call, x, axis, split_lengths(call, x.dim(axis)));
}

/// The axes that are given, or else the first `count`.
Shape axes_or_first(const Call& call, int index, std::size_t count) {
  const std::vector<int> first = axis_range(0, static_cast<int>(count));
  Shape axes = call.sizes("axes", index).value_or(Shape(first.begin(), first.end()));
  axis_flags(call, axes, call.input(0).rank());
  return axes;
}

/// For each axis of input 0, its entry among `values`, or else its fallback.
Shape by_axis(const Shape& axes, const Shape& values, Shape fallback) {
  const auto rank = std::ssize(fallback);
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    for (std::size_t i = 0; i < axes.size(); ++i) {
      fallback[axis] =
          select(equal(axes[i], axis) + equal(axes[i], axis - rank), values[i], fallback[axis]);
    }
  }
  return fallback;
}

/// Python's rule for one axis.
Expr slice_between(const Call& call, Expr x, int axis, const Dim& start, const Dim& end, Dim step) {
  call.builder().require(1 - equal(step, 0), "a step must not be zero");
  if (step.is_constant()) step = std::clamp(step.value(), -kFar, kFar);
  const Dim& size = x.dim(axis);
  const Dim backwards = less(step, 0);
  const auto resolve = [&](const Dim& position, const Dim& least) {
    const Dim most = size - backwards;
    if (position.is_constant() && position.value() >= kFar) return most;
    if (position.is_constant() && position.value() <= -kFar) return min(least, most);
    return min(select(less(position, 0), max(position + size, least), position), most);
  };
  const Dim first = resolve(start, 0);
  const Dim last = resolve(end, -backwards);
  Dim span = select(backwards, first - last, last - first);
  // In this form, the last element of an axis is seen to broadcast to the axis.
  if (step == 1 && start == -1 && last == size) span = min(size, 1);
  return slice(x, axis, first, ceil_div(max(span, 0), max(max(step, -step), 1)), step);
}

Outputs slice_axes(Call& call) {
  Expr x = call.input(0);
  const auto starts = call.sizes("starts", 1);
  const auto ends = call.sizes("ends", 2);
  if (!starts || !ends) fail(kInvalid, "its starts and ends are required, but are missing");
  const std::size_t count = starts->size();
  const Shape axes = axes_or_first(call, 3, count);
  const std::vector<Dim> steps = call.has_input(4) ? call.sizes(4) : Shape(count, 1);
  check_length("ends", ends->size(), count);
  check_length("axes", axes.size(), count);
  check_length("steps", steps.size(), count);
  // New symbols keep the lengths' expressions short where even the axes are dynamic.
  const auto spread = [&](const Shape& values, const Shape& fallback) {
    Shape all = by_axis(axes, values, fallback);
    if (is_constant(axes)) return all;
    for (Dim& each : all) each = min(max(each, -kFar), kFar);
    return call.builder().read_sizes(call.builder().sizes(DType::kInt64, {x.rank()}, all),
                                     {-kFar, kFar});
  };
  const Shape first = spread(*starts, Shape(x.rank(), 0));
  const Shape last = spread(*ends, x.shape());
  const Shape step = spread(steps, Shape(x.rank(), 1));
  for (const int axis : axis_range(0, x.rank())) {
    if (first[axis] == 0 && last[axis] == x.dim(axis) && step[axis] == 1) continue;
    x = slice_between(call, x, axis, first[axis], last[axis], step[axis]);
  }
  return x;
}

Dim block_size(const Call& call) {
  check_length("the input's shape", call.input(0).rank(), 4);
  const std::int64_t size = call.integer("blocksize");
  if (size < 1) fail(kInvalid, "blocksize is {}, expected at least 1", size);
  return size;
}

Outputs depth_to_space(Call& call) {
  const Dim b = block_size(call);
  const Expr x = call.input(0);
  const Dim &n = x.dim(0), &h = x.dim(2), &w = x.dim(3);
  const Dim c = floor_div(x.dim(1), b * b);
  const Expr blocks = call.choice("mode", {"DCR", "CRD"}) == "DCR"
                          ? transpose(reshape(x, {n, b, b, c, h, w}), {0, 3, 4, 1, 5, 2})
                          : transpose(reshape(x, {n, c, b, b, h, w}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {n, c, h * b, w * b});
}

Outputs space_to_depth(Call& call) {
  const Dim b = block_size(call);
  const Expr x = call.input(0);
  const Dim &n = x.dim(0), &c = x.dim(1);
  const Dim h = floor_div(x.dim(2), b), w = floor_div(x.dim(3), b);
  const Expr blocks = reshape(x, {n, c, h, b, w, b});
  return reshape(call.choice("mode", {"DCR", "CRD"}) == "DCR"
                     ? transpose(blocks, {0, 3, 5, 1, 2, 4})
                     : transpose(blocks, {0, 1, 3, 5, 2, 4}),
                 {n, c * b * b, h, w});
}

/// Removes what the negative amounts say.
Expr crop(const Call& call, Expr x, const Shape& before, const Shape& after) {
  for (const int axis : axis_range(0, x.rank())) {
    const Dim start = max(-before[axis], 0);
    const Dim length = x.dim(axis) - start - max(-after[axis], 0);
    x = slice(x, axis, start, call.not_negative(length, "the size after cropping"));
  }
  return x;
}

Shape positive_parts(Shape amounts) {
  for (Dim& amount : amounts) amount = max(amount, 0);
  return amounts;
}

/// A crop may reach into the padding of the other side.
Expr pad_with(const Call& call, Expr x, const Shape& before, const Shape& after, Expr fill) {
  const ir::Pad amounts{positive_parts(before), positive_parts(after)};
  return crop(call, x.wrap(x.builder().pad(x.value(), fill.value(), amounts)), before, after);
}

Expr pad_from_itself(const Call& call, Expr x, const Shape& before, const Shape& after,
                     const std::string& mode) {
  for (const int axis : axis_range(0, x.rank())) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    const Dim size = x.dim(axis);
    const Dim period = max(2 * size - 2, 1);
    const Expr at = call.iota(before[axis] + size + after[axis]) - before[axis];
    const Expr source = mode == "edge"   ? clamp(at, 0, size - 1)
                        : mode == "wrap" ? at % size
                                         : minimum(at % period, period - at % period);
    x = gather(x, source, axis);
  }
  return x;
}

Outputs pad(Call& call) {
  const Expr x = call.input(0);
  const std::optional<std::vector<Dim>> pads = call.sizes("pads", 1);
  if (!pads) fail(kInvalid, "its pads are required, but are missing");
  const Shape axes = axes_or_first(call, 3, x.rank());
  check_length("pads", pads->size(), 2 * axes.size());
  const Shape none(x.rank(), 0);
  const Shape before = by_axis(axes, *pads, none);
  const Shape after = by_axis(axes, {pads->begin() + std::ssize(axes), pads->end()}, none);
  const Expr fill = call.has_input(2) ? as_scalar(call.input(2), "constant_value")
                                      : call.scalar(x.dtype(), call.real("value", 0));
  const std::string mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == "constant") return pad_with(call, x, before, after, fill);
  return pad_from_itself(call, crop(call, x, before, after), positive_parts(before),
                         positive_parts(after), mode);
}

Outputs center_crop_pad(Call& call) {
  const Expr x = call.input(0);
  const std::vector<Dim> sizes = call.sizes(1);
  const Shape axes = axes_or_first(call, 2, x.rank());
  check_length("shape", sizes.size(), axes.size());
  const Shape target = by_axis(axes, sizes, x.shape());
  Shape before;
  Shape after;
  for (const int axis : axis_range(0, x.rank())) {
    const Dim growth = target[axis] - x.dim(axis);
    before.push_back(select(less(growth, 0), ceil_div(growth, 2), floor_div(growth, 2)));
    after.push_back(growth - before.back());
  }
  return pad_with(call, x, before, after, call.scalar(x.dtype(), 0));
}

constexpr Operator kOperators[] = {
    {"CenterCropPad", 18, 2, "axes", center_crop_pad},
    {"Concat", 4, Operator::kAnyCount, "axis", concatenate},
    {"DepthToSpace", 1, 1, "blocksize mode", depth_to_space},
    {"Expand", 8, 2, "", expand},
    {"Flatten", 1, 1, "axis", flatten_to_matrix},
    {"Pad", 2, 4, "mode pads value", pad},
    {"Reshape", 1, 2, "allowzero shape", reshape_to},
    {"Shape", 1, 1, "start end", shape_of},
    {"Size", 1, 1, "", size_of_tensor},
    {"Slice", 1, 5, "starts ends axes", slice_axes},
    {"SpaceToDepth", 1, 1, "blocksize mode", space_to_depth},
    {"Split", 2, 2, "axis split num_outputs", split},
    {"Squeeze", 1, 2, "axes", squeeze_axes},
    {"Tile", 6, 2, "", tile},
    {"Transpose", 1, 1, "perm", transpose_axes},
    {"Unsqueeze", 1, 2, "axes", unsqueeze_axes},
};

}  // namespace

Family shape_operators() { return {"Shapes", kOperators}; }

}  // namespace ingot::onnx
