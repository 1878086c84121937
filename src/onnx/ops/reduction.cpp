// Reductions, running sums and rankings.
#include <limits>

#include "onnx/operators.h"

namespace ingot::onnx {
namespace {

using Kind = ir::Reduce::Kind;
using Axes = std::vector<int>;

/// The function keeps the axes that it reduces.
template <Expr (*Reduce)(Expr, const Axes&)>
Outputs reduction(Call& call) {
  const Expr x = call.input(0);
  Axes axes = to_axes(call.constants("axes", 1).value_or(Call::Integers{}), x.rank());
  if (axes.empty() && !call.flag("noop_with_empty_axes")) axes = axis_range(0, x.rank());
  const Expr y = cast(Reduce(x, axes), x.dtype());
  return call.flag("keepdims", true) ? y : squeeze(y, axes);
}

template <Kind Reduction>
Expr plain(Expr x, const Axes& axes) {
  if (x.dtype() != DType::kBool) return reduce(x, Reduction, axes);
  // The extremes of nothing are those of the integer type.
  return reduce(cast(x, DType::kInt32), Reduction, axes) > 0;
}

Expr as_floats(Expr x) { return is_float(x.dtype()) ? widened(x) : cast(x, DType::kFloat64); }

Expr l1(Expr x, const Axes& axes) { return reduce(apply(Op::kAbs, x), Kind::kSum, axes); }

Expr sum_square(Expr x, const Axes& axes) {
  x = widened(x);
  return reduce(x * x, Kind::kSum, axes);
}

Expr l2(Expr x, const Axes& axes) { return apply(Op::kSqrt, sum_square(as_floats(x), axes)); }

Expr log_sum(Expr x, const Axes& axes) {
  return apply(Op::kLog, reduce(as_floats(x), Kind::kSum, axes));
}

Expr log_sum_exp(Expr x, const Axes& axes) {
  x = as_floats(x);
  const Expr top = reduce(x, Kind::kMax, axes);
  const Expr shift = where(apply(Op::kAbs, top) < std::numeric_limits<double>::infinity(), top, 0);
  return log_sum(apply(Op::kExp, x - shift), axes) + shift;
}

template <Kind Extreme>
Outputs place_of(Call& call) {
  const Expr x = call.input(0);
  const int axis = to_axis(call.integer("axis", 0), x.rank());
  const Expr y = call.wrap(
      call.builder().reduce(x.value(), {Extreme, {axis}, call.flag("select_last_index")}));
  call.builder().require(max(x.dim(axis), equal(element_count(y.shape()), 0)),
                         "axis {} is empty, so it has no extreme", {axis});
  return call.flag("keepdims", true) ? y : squeeze(y, {axis});
}

Outputs cumulative_sum(Call& call) {
  const Expr given = call.input(0);
  as_scalar(call.input(1), "axis");
  const int axis = to_axis(call.constants("axis", 1)->front(), given.rank());
  const int last = given.rank() - 1;
  Expr x = move_axis(given, axis, last);
  if (call.flag("reverse")) x = flip(x, last);
  if (call.flag("exclusive")) {
    const Expr zeros = call.zeros(x.dtype(), join({x.dims(0, last), {1}}));
    x = slice(concat({zeros, x}, last), last, 0, x.dim(last));
  }
  x = call.wrap(call.builder().cumsum(x.value()));
  return move_axis(call.flag("reverse") ? flip(x, last) : x, last, axis);
}

Outputs top_k(Call& call) {
  const Expr x = call.input(0);
  const int axis = to_axis(call.integer("axis", -1), x.rank());
  const int last = x.rank() - 1;
  const Dim k = call.has("k") ? call.integer("k") : call.size(call.indices(1), "k");
  const ir::Node& best = call.builder().top_k(
      move_axis(x, axis, last).value(), call.not_negative(k, "k"), call.flag("largest", true));
  return {move_axis(call.wrap(best.output(0)), last, axis),
          move_axis(call.wrap(best.output(1)), last, axis)};
}

constexpr std::string_view kReduce = "axes keepdims noop_with_empty_axes";
constexpr std::string_view kConstantAxes = "The axes must be constant.";

constexpr Operator kOperators[] = {
    {"ArgMax", 1, 1, "axis keepdims select_last_index", place_of<Kind::kArgMax>},
    {"ArgMin", 1, 1, "axis keepdims select_last_index", place_of<Kind::kArgMin>},
    {"CumSum", 11, 2, "exclusive reverse", cumulative_sum, "The axis must be constant."},
    {"ReduceL1", 1, 2, kReduce, reduction<l1>, kConstantAxes},
    {"ReduceL2", 1, 2, kReduce, reduction<l2>, kConstantAxes},
    {"ReduceLogSum", 1, 2, kReduce, reduction<log_sum>, kConstantAxes},
    {"ReduceLogSumExp", 1, 2, kReduce, reduction<log_sum_exp>, kConstantAxes},
    {"ReduceMax", 1, 2, kReduce, reduction<plain<Kind::kMax>>, kConstantAxes},
    {"ReduceMean", 1, 2, kReduce, reduction<plain<Kind::kMean>>, kConstantAxes},
    {"ReduceMin", 1, 2, kReduce, reduction<plain<Kind::kMin>>, kConstantAxes},
    {"ReduceProd", 1, 2, kReduce, reduction<plain<Kind::kProduct>>, kConstantAxes},
    {"ReduceSum", 1, 2, kReduce, reduction<plain<Kind::kSum>>, kConstantAxes},
    {"ReduceSumSquare", 1, 2, kReduce, reduction<sum_square>, kConstantAxes},
    {"TopK", 1, 2, "axis k largest sorted", top_k},
};

}  // namespace

Family reduction_operators() { return {"Reductions", kOperators}; }

}  // namespace ingot::onnx
