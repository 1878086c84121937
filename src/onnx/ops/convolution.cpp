// Convolutions and pools. The primitives want channels last, so each is wrapped in transposes,
// which the passes cancel.
#include <functional>

#include "onnx/operators.h"
#include "onnx/ops/windows.h"

namespace ingot::onnx {
namespace {

using Reduction = ir::Reduce::Kind;
using Pooling = ir::Pool::Kind;

Expr finish_convolution(const Call& call, Expr y) {
  if (call.has_input(2)) {
    require_shape(call.floats(2), {y.dim(y.rank() - 1)}, "the bias");
    y = y + call.floats(2);
  }
  return channels_first(y);
}

Outputs conv(Call& call) {
  const Expr x = channels_last(call.floats(0, 3));
  const Expr weights = call.floats(1, 3);
  const ir::Conv settings{sliding_window(call, kernel_shape(call, weights)),
                          call.integer("group", 1)};
  return finish_convolution(
      call, x.wrap(x.builder().conv(x.value(), channels_last(weights).value(), settings)));
}

/// Sets the padding that gives the spatial shape which the node asks for, and returns that shape.
Shape transposed_output(const Call& call, ir::Window& window) {
  const std::size_t count = window.size.size();
  const Call::Integers extra = per_axis(call, "output_padding", count, 0);
  Call::Integers wanted = call.integers("output_shape", Call::Integers{});
  if (wanted.size() == count + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty()) check_length("output_shape", wanted.size(), count);
  Shape shape;
  for (const int axis : axis_range(0, static_cast<int>(count))) {
    const Dim length = call.input(0).dim(axis + 2);
    const Dim full = (length - 1) * window.strides[axis] + extra[axis] + extent(window, axis);
    if (wanted.empty() && !auto_pad(call).starts_with("SAME")) {
      shape.push_back(full - window.pad_before[axis] - window.pad_after[axis]);
    } else {
      shape.push_back(wanted.empty() ? length * window.strides[axis] : wanted[axis]);
      share_padding(call, window, axis, max(full - shape.back(), 0));
    }
  }
  return shape;
}

Outputs conv_transpose(Call& call) {
  const Expr x = channels_last(call.floats(0, 3));
  const Expr given = call.floats(1, 3);
  ir::ConvTranspose settings{stated_window(call, kernel_shape(call, given)),
                             call.integer("group", 1)};
  const Dim groups = settings.groups;
  call.builder().require(less(0, groups) * equal(floor_mod(given.dim(0), max(groups, 1)), 0),
                         "{} channels do not split into {} groups", {given.dim(0), groups});
  // From [inputs, outputs per group, window...] to [outputs, window..., inputs per group].
  const Expr grouped = reshape(
      given, join({{groups, floor_div(given.dim(0), groups)}, given.dims(1, given.rank())}));
  const Expr weights = flatten(channels_last(grouped), 0, 2);
  const Shape spatial = transposed_output(call, settings.window);
  return finish_convolution(
      call, x.wrap(x.builder().conv_transpose(x.value(), weights.value(), settings, spatial)));
}

Outputs average_pool(Call& call) { return average_pool_of(call, call.floats(0)); }

/// The flat index in `x` of the first element of each window that equals its maximum.
Expr places_of_maxima(const Call& call, Expr x, Expr maxima, const ir::Window& window) {
  // Each spatial axis gets a second one, for the places inside a window.
  const int count = x.rank() - 2;
  const int rank = x.rank() + count;
  const Expr wanted = reshape(maxima, join({maxima.shape(), Shape(count, 1)}));
  std::vector<Expr> at = {positions(wanted, 0), positions(wanted, 1)};
  Expr inside = call.scalar(DType::kBool, 1);
  Expr place = call.size_scalar(0);
  for (const int axis : axis_range(0, count)) {
    const Expr tap = call.iota(window.size[axis], x.rank() + axis, rank);
    at.push_back(positions(wanted, axis + 2) * Dim(window.strides[axis]) +
                 tap * Dim(window.dilations[axis]) - window.pad_before[axis]);
    inside = inside & (at.back() >= 0) & (at.back() < x.dim(axis + 2));
    place = place * x.dim(axis + 2) + at.back();
  }
  const Shape spatial = x.dims(2, x.rank());
  const Expr found = fetch(x, at, Op::kFetchOrZero);
  const Expr hit = inside & (equals(found, wanted) | !equals(found, found));
  const std::vector<int> taps = axis_range(x.rank(), rank);
  place = squeeze(reduce(where(hit, place, element_count(spatial)), Reduction::kMin, taps), taps);
  if (call.flag("storage_order")) {
    Expr rest = place;
    place = call.size_scalar(0);
    for (auto size = spatial.rbegin(); size != spatial.rend(); rest = rest / *size++) {
      place = place * *size + rest % *size;
    }
  }
  return (positions(maxima, 0) * x.dim(1) + positions(maxima, 1)) * element_count(spatial) + place;
}

Outputs max_pool(Call& call) {
  const Expr x = call.input(0);
  const ir::Window window = pool_window(call);
  const Expr maxima = pool(x, Pooling::kMax, window, call.flag("ceil_mode"));
  if (!call.wants_output(1)) return maxima;
  return {maxima, places_of_maxima(call, x, maxima, window)};
}

/// `sum` adds up the powers.
Expr lp_norm(const Call& call, const std::function<Expr(Expr)>& sum) {
  const Expr x = call.floats(0, 2);
  const auto p = static_cast<double>(call.integer("p", 2));
  const Expr powers = apply(Op::kPow, apply(Op::kAbs, widened(x)), p);
  return cast(apply(Op::kPow, sum(powers), 1 / p), x.dtype());
}

Outputs lp_pool(Call& call) {
  return lp_norm(call, [&](Expr x) {
    // A mean gives the sum only where every window is whole, so pad for the last one.
    ir::Window window = pool_window(call);
    const Shape shape = pool(x, Pooling::kMean, window, call.flag("ceil_mode")).shape();
    for (const int axis : axis_range(0, x.rank() - 2)) {
      const Dim covered = (shape[axis + 2] - 1) * window.strides[axis] + extent(window, axis);
      window.pad_after[axis] = max(covered - x.dim(axis + 2) - window.pad_before[axis], 0);
    }
    return pool(x, Pooling::kMeanWithPadding, window, false) * element_count(to_shape(window.size));
  });
}

template <Reduction Kind>
Outputs global_pool(Call& call) {
  const Expr x = call.floats(0, 2);
  return reduce(x, Kind, axis_range(2, x.rank()));
}

Outputs global_lp_pool(Call& call) {
  return lp_norm(call, [](Expr x) { return reduce(x, Reduction::kSum, axis_range(2, x.rank())); });
}

constexpr Operator kOperators[] = {
    {"AveragePool", 1, 1,
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides", average_pool},
    {"Conv", 1, 3, "auto_pad dilations group kernel_shape pads strides", conv},
    {"ConvTranspose", 1, 3,
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
     conv_transpose},
    {"GlobalAveragePool", 1, 1, "", global_pool<Reduction::kMean>},
    {"GlobalLpPool", 2, 1, "p", global_lp_pool},
    {"GlobalMaxPool", 1, 1, "", global_pool<Reduction::kMax>},
    {"LpPool", 2, 1, "auto_pad ceil_mode dilations kernel_shape p pads strides", lp_pool},
    {"MaxPool", 1, 1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
     max_pool},
};

}  // namespace

Family convolution_operators() { return {"Convolutions and pools", kOperators}; }

}  // namespace ingot::onnx
