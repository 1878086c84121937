#include "onnx/ops/windows.h"

namespace ingot::onnx {

using Pooling = ir::Pool::Kind;

Expr channels_last(Expr x) { return move_axis(x, 1, x.rank() - 1); }

Expr channels_first(Expr x) { return move_axis(x, x.rank() - 1, 1); }

Call::Integers per_axis(const Call& call, std::string_view name, std::size_t count,
                        std::int64_t least) {
  Call::Integers values = call.integers(name, Call::Integers{});
  if (values.empty()) values.assign(count, least);
  check_length(name, values.size(), count);
  for (const std::int64_t value : values) {
    if (value < least) {
      fail(ErrorCode::kInvalidNode, "{} is {}, expected at least {}", name, to_text(values), least);
    }
  }
  return values;
}

Dim extent(const ir::Window& window, std::size_t axis) {
  return (Dim(window.size[axis]) - 1) * window.dilations[axis] + 1;
}

std::string auto_pad(const Call& call) {
  if (call.has("auto_pad") && call.text("auto_pad").empty()) return "NOTSET";
  return call.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
}

void share_padding(const Call& call, ir::Window& window, std::size_t axis, const Dim& total) {
  const Dim smaller = floor_div(total, 2);
  window.pad_before[axis] = auto_pad(call) == "SAME_UPPER" ? smaller : total - smaller;
  window.pad_after[axis] = total - window.pad_before[axis];
}

ir::Window stated_window(const Call& call, Call::Integers size) {
  const std::size_t count = call.input(0, 3).rank() - 2;
  check_length("the kernel's shape", size.size(), count);
  Call::Integers pads = per_axis(call, "pads", 2 * count, 0);
  if (auto_pad(call) != "NOTSET") pads.assign(2 * count, 0);
  const auto middle = pads.begin() + static_cast<int>(count);
  return {std::move(size), per_axis(call, "strides", count, 1),
          per_axis(call, "dilations", count, 1), Shape(pads.begin(), middle),
          Shape(middle, pads.end())};
}

ir::Window sliding_window(const Call& call, Call::Integers size) {
  ir::Window window = stated_window(call, std::move(size));
  if (!auto_pad(call).starts_with("SAME")) return window;
  for (const int axis : axis_range(0, static_cast<int>(window.size.size()))) {
    const Dim length = call.input(0).dim(axis + 2);
    const Dim stride = window.strides[axis];
    const Dim covered = (ceil_div(length, stride) - 1) * stride + extent(window, axis);
    share_padding(call, window, axis, max(covered - length, 0));
  }
  return window;
}

Call::Integers kernel_shape(const Call& call, Expr weights) {
  const Shape sizes = weights.dims(2, weights.rank());
  if (!call.has("kernel_shape") && is_constant(sizes)) return evaluate(sizes, {});
  return call.integers("kernel_shape");
}

ir::Window pool_window(const Call& call) {
  return sliding_window(call, call.integers("kernel_shape"));
}

Expr pool(Expr x, Pooling kind, const ir::Window& window, bool ceil_mode) {
  return channels_first(
      x.wrap(x.builder().pool(channels_last(x).value(), {kind, window}, ceil_mode)));
}

Expr average_pool_of(const Call& call, Expr x) {
  const Pooling kind = call.flag("count_include_pad") ? Pooling::kMeanWithPadding : Pooling::kMean;
  return pool(x, kind, pool_window(call), call.flag("ceil_mode"));
}

}  // namespace ingot::onnx
