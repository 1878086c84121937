// Reductions, running sums, rankings and losses.
#include <limits>

#include "onnx/operators.h"
#include "onnx/regions.h"

namespace ingot::onnx {
namespace {

using Kind = ir::Reduce::Kind;
using Axes = std::vector<int>;

/// It keeps the axes that it reduces.
using Reducer = Expr (*)(Expr, const Axes&);

/// Each axis becomes a kept one and a reduced one, of which one has size 1 when the model runs.
Expr reduce_flagged(const Call& call, Reducer reducer, const Shape& axes) {
  const Expr x = call.input(0);
  const std::vector<Dim> flags = axis_flags(call, axes, x.rank());
  Shape pairs;
  Shape kept;
  Axes reduced;
  for (const int axis : axis_range(0, x.rank())) {
    kept.push_back(select(flags[axis], 1, x.dim(axis)));
    pairs.insert(pairs.end(), {kept.back(), select(flags[axis], x.dim(axis), 1)});
    reduced.push_back(2 * axis + 1);
  }
  return reshape(cast(reducer(reshape(x, pairs), reduced), x.dtype()),
                 call.flag("keepdims", true) ? kept : without_axes(x.shape(), flags, axes.size()));
}

template <Reducer Reduce>
Outputs reduction(Call& call) {
  const Expr x = call.input(0);
  const Shape given = call.sizes("axes", 1).value_or(Shape{});
  if (!is_constant(given)) return reduce_flagged(call, Reduce, given);
  Axes axes = to_axes(evaluate(given, {}), x.rank());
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

/// `along_rows` is inclusive and works along the last axis; `nothing` is its result for no element.
Expr cumulate(const Call& call, const Dim& given_axis, double nothing,
              const std::function<Expr(Expr)>& along_rows) {
  const Expr given = call.input(0);
  const int axis = given_axis.is_constant() ? to_axis(given_axis.value(), given.rank()) : 1;
  Expr x = given_axis.is_constant() ? given
                                    : reshape(given, around_axis(call, given.shape(), given_axis));
  const int last = x.rank() - 1;
  x = move_axis(x, axis, last);
  if (call.flag("reverse")) x = flip(x, last);
  if (call.flag("exclusive")) {
    const Expr first = broadcast(call.scalar(x.dtype(), nothing), join({x.dims(0, last), {1}}));
    x = slice(concat({first, x}, last), last, 0, x.dim(last));
  }
  x = along_rows(x);
  return reshape(move_axis(call.flag("reverse") ? flip(x, last) : x, last, axis), given.shape());
}

Outputs cumulative_sum(Call& call) {
  return cumulate(call, call.size(call.indices(1), "axis"), 0,
                  [](Expr x) { return x.wrap(x.builder().cumsum(x.value())); });
}

/// Combines each element with the one 1, 2, 4, ... places before it.
Expr scan_rows(const Call& call, Expr given, double nothing, Expr (*combine)(Expr, Expr)) {
  const int last = given.rank() - 1;
  const Dim& length = given.dim(last);
  Dim rounds = 0;
  for (int bit = 0; bit < 40; ++bit) rounds = rounds + less(std::int64_t{1} << bit, length);
  const auto step = [&](Expr round, const Exprs& carried, const auto&) -> Exprs {
    const Expr x = carried[0];
    const Expr earlier = positions(x, last) - apply(Op::kShiftLeft, 1, round);
    std::vector<Expr> at = positions(x);
    at.back() = maximum(earlier, 0);
    return {combine(where(earlier < 0, nothing, fetch(x, at)), x)};
  };
  return cast(repeat(call.scope(), rounds, {widened(given)}, step)[0], given.dtype());
}

Outputs cumulative_product(Call& call) {
  return cumulate(call, call.size(call.indices(1), "axis"), 1, [&](Expr x) {
    return scan_rows(call, x, 1, [](Expr a, Expr b) { return a * b; });
  });
}

Expr log_add_exp(Expr a, Expr b) {
  const Expr gap = where(equals(a, b), 0, apply(Op::kAbs, a - b));
  return maximum(a, b) + apply(Op::kLog1p, apply(Op::kExp, -gap));
}

Outputs log_cumulative_sum_exp(Call& call) {
  constexpr double kNothing = -std::numeric_limits<double>::infinity();
  call.floats(0);
  return cumulate(call, call.integer("axis", 0), kNothing,
                  [&](Expr x) { return scan_rows(call, x, kNothing, log_add_exp); });
}

/// `scores` are log probabilities, with the classes along axis 1.
Expr negative_log_likelihood(const Call& call, Expr scores) {
  const Expr labels = call.indices(1);
  require_shape(labels, join({{scores.dim(0)}, scores.dims(2, scores.rank())}), "the labels");
  const Expr is_ignored = call.has("ignore_index")
                              ? equals(labels, Dim(call.integer("ignore_index")))
                              : call.zeros(DType::kBool, labels.shape());
  std::vector<Expr> at = positions(labels);
  at.insert(at.begin() + 1, where(is_ignored, 0, labels));
  const Expr class_weights =
      call.has_input(2) ? fetch(widened(call.floats(2)), {at[1]}) : call.scalar(scores.dtype(), 1);
  const Expr weights = where(is_ignored, 0, class_weights);
  const Expr losses = where(is_ignored, 0, -fetch(scores, at) * weights);
  const std::string reduction = call.choice("reduction", {"mean", "sum", "none"});
  const auto total = [](Expr x) {
    return reshape(reduce(x, Kind::kSum, axis_range(0, x.rank())), {});
  };
  if (reduction == "none") return losses;
  return reduction == "sum" ? total(losses) : total(losses) / total(weights);
}

Outputs nll_loss(Call& call) {
  return cast(negative_log_likelihood(call, widened(call.floats(0, 2))), call.input(0).dtype());
}

Outputs cross_entropy_loss(Call& call) {
  const DType dtype = call.input(0).dtype();
  const Expr scores =
      call.invoke("LogSoftmax", {widened(call.floats(0, 2))}, {{"axis", std::int64_t{1}}})[0];
  return {cast(negative_log_likelihood(call, scores), dtype), cast(scores, dtype)};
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

constexpr Operator kOperators[] = {
    {"ArgMax", 1, 1, "axis keepdims select_last_index", place_of<Kind::kArgMax>},
    {"ArgMin", 1, 1, "axis keepdims select_last_index", place_of<Kind::kArgMin>},
    {"CumProd", 26, 2, "exclusive reverse", cumulative_product},
    {"CumSum", 11, 2, "exclusive reverse", cumulative_sum},
    {"LogCumSumExp", 29, 1, "axis", log_cumulative_sum_exp},
    {"NegativeLogLikelihoodLoss", 12, 3, "ignore_index reduction", nll_loss},
    {"ReduceL1", 1, 2, kReduce, reduction<l1>},
    {"ReduceL2", 1, 2, kReduce, reduction<l2>},
    {"ReduceLogSum", 1, 2, kReduce, reduction<log_sum>},
    {"ReduceLogSumExp", 1, 2, kReduce, reduction<log_sum_exp>},
    {"ReduceMax", 1, 2, kReduce, reduction<plain<Kind::kMax>>},
    {"ReduceMean", 1, 2, kReduce, reduction<plain<Kind::kMean>>},
    {"ReduceMin", 1, 2, kReduce, reduction<plain<Kind::kMin>>},
    {"ReduceProd", 1, 2, kReduce, reduction<plain<Kind::kProduct>>},
    {"ReduceSum", 1, 2, kReduce, reduction<plain<Kind::kSum>>},
    {"ReduceSumSquare", 1, 2, kReduce, reduction<sum_square>},
    {"SoftmaxCrossEntropyLoss", 12, 3, "ignore_index reduction", cross_entropy_loss},
    {"TopK", 1, 2, "axis k largest sorted", top_k},
};

}  // namespace

Family reduction_operators() { return {"Reductions", kOperators}; }

}  // namespace ingot::onnx
