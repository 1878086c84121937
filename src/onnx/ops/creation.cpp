// Operators that make a tensor from attributes and sizes.
#include <algorithm>

#include "base/elements.h"
#include "onnx/operators.h"

namespace ingot::onnx {
namespace {

template <class T>
Tensor list_of(DType dtype, const std::vector<T>& values) {
  Tensor tensor(dtype, {std::ssize(values)});
  std::ranges::copy(values, elements<T>(tensor).begin());
  return tensor;
}

Tensor literal(const Call& call) {
  if (call.has("value_floats")) return list_of(DType::kFloat32, call.reals("value_floats"));
  if (call.has("value_ints")) return list_of(DType::kInt64, call.integers("value_ints"));
  if (call.has("value_strings")) return list_of(DType::kString, call.texts("value_strings"));
  if (call.has("value_float")) {
    return list_of<float>(DType::kFloat32, {call.real("value_float")}).reshaped({});
  }
  if (call.has("value_int")) {
    return list_of<std::int64_t>(DType::kInt64, {call.integer("value_int")}).reshaped({});
  }
  if (call.has("value_string")) {
    return list_of<std::string>(DType::kString, {call.text("value_string")}).reshaped({});
  }
  fail(ErrorCode::kInvalidNode, "the attribute 'value' is required, but is missing");
}

Outputs constant(Call& call) {
  for (const char* name : {"value", "sparse_value"}) {
    if (call.has(name)) return call.wrap(call.builder().constant(call.tensor(name)));
  }
  return call.wrap(call.builder().constant(literal(call)));
}

Outputs constant_of_shape(Call& call) {
  Shape shape = call.sizes(0);
  for (Dim& size : shape) size = call.not_negative(size, "a size");
  if (!call.has("value")) return call.zeros(DType::kFloat32, shape);
  const Expr value = call.wrap(call.builder().constant(call.tensor("value")));
  return broadcast(as_scalar(value, "the value"), shape);
}

Outputs eye_like(Call& call) {
  const Expr x = call.input(0);
  check_length("the input's shape", x.rank(), 2);
  const Expr ones = equals(positions(x, 1) - positions(x, 0), Dim(call.integer("k", 0)));
  return cast(ones, call.dtype("dtype", x.dtype()));
}

/// Equal sizes stay equal expressions this way, which a detour through floats would not promise.
std::optional<Expr> range_of_sizes(const Call& call, Expr start, Expr limit, Expr delta) {
  const auto first = call.known_sizes(start);
  const auto end = call.known_sizes(limit);
  const auto step = call.known_sizes(delta);
  if (!first || !end || !step || !is_constant(*step)) return std::nullopt;
  if (step->front() == 0) fail(ErrorCode::kInvalidNode, "delta must not be zero");
  Expr values = call.iota(max(ceil_div(end->front() - first->front(), step->front()), 0));
  if (step->front() != 1) values = values * step->front();
  if (first->front() != 0) values = values + first->front();
  return cast(values, start.dtype());
}

Outputs range(Call& call) {
  const DType dtype = call.input(0).dtype();
  const Expr start = widened(as_scalar(call.input(0), "start"));
  const Expr limit = widened(as_scalar(call.input(1), "limit"));
  const Expr delta = widened(as_scalar(call.input(2), "delta"));
  if (const auto values = range_of_sizes(call, start, limit, delta)) return *values;

  const auto wide = [&](Expr x) { return is_float(dtype) ? x : cast(x, DType::kInt64); };
  const Expr span = wide(limit) - wide(start);
  const Expr steps = is_float(dtype)
                         ? apply(Op::kCeil, span / delta)
                         : (span + wide(delta) - apply(Op::kSign, wide(delta))) / wide(delta);
  const Expr is_valid = cast(!equals(delta, 0), DType::kInt64);
  call.builder().require(call.size(is_valid, "delta"), "delta must not be zero");
  const Dim count = max(call.size(cast(steps, DType::kInt64), "the count"), 0);
  return cast(cast(call.iota(count), start.dtype()) * delta + start, dtype);
}

Outputs one_hot(Call& call) {
  const Expr given = cast(call.input(0), DType::kInt64);
  const Dim depth =
      call.not_negative(call.size(cast(call.input(1), DType::kInt64), "depth"), "depth");
  const Expr values = call.input(2);
  require_shape(values, {2}, "the pair of values");
  const int axis = to_axis(call.integer("axis", -1), given.rank() + 1);
  const Expr indices = unsqueeze(where(given < 0, given + depth, given), axis);
  return where(equals(indices, call.iota(depth, axis, indices.rank())), pick(values, 0, 1),
               pick(values, 0, 0));
}

constexpr Operator kOperators[] = {
    {"Constant", 1, 0,
     "value sparse_value value_float value_floats value_int value_ints value_string value_strings",
     constant},
    {"ConstantOfShape", 9, 1, "value", constant_of_shape},
    {"EyeLike", 9, 1, "dtype k", eye_like},
    {"OneHot", 9, 3, "axis", one_hot},
    {"Range", 11, 3, "stash_type", range},
};

}  // namespace

Family creation_operators() { return {"Constants and ranges", kOperators}; }

}  // namespace ingot::onnx
