#include "onnx/expr.h"

#include <algorithm>
#include <numeric>

#include "base/narrow_float.h"

namespace ingot::onnx {
namespace {

Expr expr_among(const Term& a, const Term& b) {
  const Expr* first = std::get_if<Expr>(&a.value);
  return first ? *first : std::get<Expr>(b.value);
}

}  // namespace

Shape Expr::dims(int first, int last) const {
  return {shape().begin() + first, shape().begin() + last};
}

Expr as_expr(const Term& term, Expr like) {
  if (const Expr* expr = std::get_if<Expr>(&term.value)) return *expr;
  ir::Builder& b = like.builder();
  if (const double* number = std::get_if<double>(&term.value)) {
    return like.wrap(is_float(like.dtype())
                         ? b.scalar(like.dtype(), *number)
                         : b.integer_scalar(like.dtype(), static_cast<std::int64_t>(*number)));
  }
  return cast(like.wrap(b.size_scalar(std::get<Dim>(term.value))), like.dtype());
}

Expr apply(Op op, Expr x) { return x.wrap(x.builder().apply(op, {x.value()})); }

Expr apply(Op op, const Term& a, const Term& b) {
  const Expr like = expr_among(a, b);
  return like.wrap(like.builder().apply(op, {as_expr(a, like).value(), as_expr(b, like).value()}));
}

Expr operator-(Expr x) { return apply(Op::kNeg, x); }
Expr operator!(Expr x) { return apply(Op::kNot, x); }
Expr operator+(const Term& a, const Term& b) { return apply(Op::kAdd, a, b); }
Expr operator-(const Term& a, const Term& b) { return apply(Op::kSub, a, b); }
Expr operator*(const Term& a, const Term& b) { return apply(Op::kMul, a, b); }
Expr operator/(const Term& a, const Term& b) { return apply(Op::kDiv, a, b); }
Expr operator%(const Term& a, const Term& b) { return apply(Op::kMod, a, b); }
Expr operator<(const Term& a, const Term& b) { return apply(Op::kLess, a, b); }
Expr operator<=(const Term& a, const Term& b) { return apply(Op::kLessEqual, a, b); }
Expr operator>(const Term& a, const Term& b) { return b < a; }
Expr operator>=(const Term& a, const Term& b) { return b <= a; }
Expr operator&(Expr a, Expr b) { return apply(Op::kAnd, a, b); }
Expr operator|(Expr a, Expr b) { return apply(Op::kOr, a, b); }
Expr equals(const Term& a, const Term& b) { return apply(Op::kEqual, a, b); }
Expr minimum(const Term& a, const Term& b) { return apply(Op::kMin, a, b); }
Expr maximum(const Term& a, const Term& b) { return apply(Op::kMax, a, b); }

Expr clamp(Expr x, const Term& least, const Term& most) { return minimum(maximum(x, least), most); }

Expr where(Expr condition, const Term& if_true, const Term& if_false) {
  const Expr like = expr_among(if_true, if_false);
  return like.wrap(like.builder().apply(
      Op::kSelect,
      {condition.value(), as_expr(if_true, like).value(), as_expr(if_false, like).value()}));
}

Expr cast(Expr x, DType dtype) {
  return x.dtype() == dtype ? x : x.wrap(x.builder().cast(x.value(), dtype));
}

Expr widened(Expr x) { return is_narrow_float(x.dtype()) ? cast(x, DType::kFloat32) : x; }

Expr reshape(Expr x, Shape shape) {
  return shape == x.shape() ? x : x.wrap(x.builder().reshape(x.value(), std::move(shape)));
}

Expr transpose(Expr x, std::vector<int> permutation) {
  if (permutation == axis_range(0, x.rank())) return x;
  return x.wrap(x.builder().transpose(x.value(), std::move(permutation)));
}

Expr move_axis(Expr x, int from, int to) {
  std::vector<int> permutation = axis_range(0, x.rank());
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + to, from);
  return transpose(x, permutation);
}

Expr unsqueeze(Expr x, int axis) {
  return reshape(x, join({x.dims(0, axis), {1}, x.dims(axis, x.rank())}));
}

Expr squeeze(Expr x, const std::vector<int>& axes) {
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) shape.push_back(x.dim(axis));
  }
  return reshape(x, shape);
}

Expr flatten(Expr x, int first, int last) {
  return reshape(
      x, join({x.dims(0, first), {element_count(x.dims(first, last))}, x.dims(last, x.rank())}));
}

Expr along_axis(Expr x, int axis, int rank) {
  Shape shape(rank, 1);
  shape[axis] = element_count(x.shape());
  return reshape(x, shape);
}

Expr as_scalar(Expr x, const std::string& what) {
  const Dim count = element_count(x.shape());
  x.builder().require(equal(count, 1), what + " must have one element, but has {}", {count});
  return reshape(x, {});
}

Expr broadcast(Expr x, Shape shape) {
  return shape == x.shape() ? x : x.wrap(x.builder().broadcast(x.value(), std::move(shape)));
}

Expr slice(Expr x, int axis, const Dim& start, const Dim& length, const Dim& step) {
  return x.wrap(x.builder().slice_axis(x.value(), axis, start, length, step));
}

Expr pick(Expr x, int axis, const Dim& index) { return squeeze(slice(x, axis, index, 1), {axis}); }

Expr flip(Expr x, int axis) { return slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1); }

Expr concat(const std::vector<Expr>& parts, int axis) {
  return parts[0].wrap(parts[0].builder().concat(values_of(parts), axis));
}

Expr gather(Expr data, Expr indices, int axis) {
  return data.wrap(data.builder().gather(data.value(), indices.value(), axis));
}

Expr fetch(Expr data, const std::vector<Expr>& positions, Op op) {
  return data.wrap(data.builder().fetch(data.value(), values_of(positions), op));
}

Expr scatter(Expr data, Expr updates, const std::vector<Expr>& positions, ir::Combine combine) {
  return data.wrap(
      data.builder().scatter(data.value(), updates.value(), values_of(positions), combine));
}

Expr positions(Expr x, int axis) { return x.wrap(x.builder().iota(x.dim(axis), axis, x.rank())); }

std::vector<Expr> positions(Expr x) {
  std::vector<Expr> all;
  for (const int axis : axis_range(0, x.rank())) all.push_back(positions(x, axis));
  return all;
}

Expr reduce(Expr x, ir::Reduce::Kind kind, std::vector<int> axes) {
  if (axes.empty()) return x;
  std::ranges::sort(axes);
  return x.wrap(x.builder().reduce(x.value(), {kind, std::move(axes)}));
}

Expr matmul(Expr a, Expr b) { return a.wrap(a.builder().matmul(a.value(), b.value())); }

std::vector<ir::Value*> values_of(const std::vector<Expr>& exprs) {
  std::vector<ir::Value*> values(exprs.size());
  std::ranges::transform(exprs, values.begin(), &Expr::value);
  return values;
}

std::vector<int> axis_range(int first, int last) {
  std::vector<int> axes(std::max(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Shape join(std::initializer_list<Shape> parts) {
  Shape shape;
  for (const Shape& part : parts) shape.insert(shape.end(), part.begin(), part.end());
  return shape;
}

}  // namespace ingot::onnx
