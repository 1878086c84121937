// Values that know their builder, so that an operator reads like its formula.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "ir/builder.h"

namespace ingot::onnx {

using ir::Op;

class Expr {
 public:
  Expr(ir::Builder& builder, ir::Value* value) : builder_(&builder), value_(value) {}

  ir::Builder& builder() const { return *builder_; }
  ir::Value* value() const { return value_; }
  /// Another value of the same graph.
  Expr wrap(ir::Value* value) const { return {*builder_, value}; }

  DType dtype() const { return value_->dtype; }
  const Shape& shape() const { return value_->shape; }
  int rank() const { return value_->rank(); }
  const Dim& dim(int axis) const { return value_->shape.at(axis); }
  /// The axes in [first, last).
  Shape dims(int first, int last) const;

 private:
  ir::Builder* builder_;
  ir::Value* value_;
};

/// An operand of a formula. A number or a size takes the type of the `Expr` beside it.
struct Term {
  Term(Expr expr) : value(expr) {}
  Term(double number) : value(number) {}
  Term(Dim size) : value(std::move(size)) {}
  std::variant<Expr, double, Dim> value;
};

/// The term in the type of `like`.
Expr as_expr(const Term& term, Expr like);

// Elementwise, with NumPy's broadcasting. One operand must be an Expr.

Expr apply(Op op, Expr x);
Expr apply(Op op, const Term& a, const Term& b);
Expr operator-(Expr x);
Expr operator!(Expr x);
Expr operator+(const Term& a, const Term& b);
Expr operator-(const Term& a, const Term& b);
Expr operator*(const Term& a, const Term& b);
Expr operator/(const Term& a, const Term& b);
Expr operator%(const Term& a, const Term& b);
Expr operator<(const Term& a, const Term& b);
Expr operator<=(const Term& a, const Term& b);
Expr operator>(const Term& a, const Term& b);
Expr operator>=(const Term& a, const Term& b);
Expr operator&(Expr a, Expr b);
Expr operator|(Expr a, Expr b);
Expr equals(const Term& a, const Term& b);
Expr minimum(const Term& a, const Term& b);
Expr maximum(const Term& a, const Term& b);
Expr clamp(Expr x, const Term& least, const Term& most);
Expr where(Expr condition, const Term& if_true, const Term& if_false);
Expr cast(Expr x, DType dtype);
/// Narrow floats as float32, so that a formula rounds once.
Expr widened(Expr x);

// Views and data movement. Axes are not negative.

Expr reshape(Expr x, Shape shape);
Expr transpose(Expr x, std::vector<int> permutation);
Expr move_axis(Expr x, int from, int to);
Expr unsqueeze(Expr x, int axis);
/// Removes axes of size 1.
Expr squeeze(Expr x, const std::vector<int>& axes);
/// Joins the axes in [first, last) into one.
Expr flatten(Expr x, int first, int last);
/// The elements of `x` along one axis of a tensor whose other axes are 1.
Expr along_axis(Expr x, int axis, int rank);
/// One element as rank 0. `what` names it if there are more.
Expr as_scalar(Expr x, const std::string& what);
Expr broadcast(Expr x, Shape shape);
Expr slice(Expr x, int axis, const Dim& start, const Dim& length, const Dim& step = 1);
/// Position `index` along the axis, which is removed.
Expr pick(Expr x, int axis, const Dim& index);
Expr flip(Expr x, int axis);
Expr concat(const std::vector<Expr>& parts, int axis);
Expr gather(Expr data, Expr indices, int axis);
Expr fetch(Expr data, const std::vector<Expr>& positions, Op op = Op::kFetch);
Expr scatter(Expr data, Expr updates, const std::vector<Expr>& positions,
             ir::Combine combine = ir::Combine::kReplace);
/// 0, 1, ... along one axis of `x`, with the rank of `x`.
Expr positions(Expr x, int axis);
std::vector<Expr> positions(Expr x);
/// Keeps the axes, which need not be sorted.
Expr reduce(Expr x, ir::Reduce::Kind kind, std::vector<int> axes);
Expr matmul(Expr a, Expr b);

std::vector<ir::Value*> values_of(const std::vector<Expr>& exprs);
/// first, first + 1, ..., last - 1.
std::vector<int> axis_range(int first, int last);
/// The shapes end to end.
Shape join(std::initializer_list<Shape> parts);

}  // namespace ingot::onnx
