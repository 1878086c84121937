#include <algorithm>

#include "base/fail.h"
#include "engine/line.h"
#include "engine/network/expression.h"

namespace ingot {
namespace {

using network::Expression;
using Kind = Expression::Kind;

/// Expressions are lowered and destroyed recursively.
constexpr int kMostDepth = 1000;

Dim compute(Kind kind, const Dim& a, const Dim& b) {
  switch (kind) {
    case Kind::kSum:
      return a + b;
    case Kind::kDifference:
      return a - b;
    case Kind::kProduct:
      return a * b;
    case Kind::kFloorDiv:
      return floor_div(a, b);
    case Kind::kCeilDiv:
      return ceil_div(a, b);
    case Kind::kMin:
      return min(a, b);
    case Kind::kMax:
      return max(a, b);
    case Kind::kEqual:
      return equal(a, b);
    default:
      return less(a, b);
  }
}

DimensionBounds bounds_of(const Dim& size) {
  if (size.is_constant()) return {size.value(), size.value()};
  const Interval range = size.bounds();
  DimensionBounds bounds;
  if (range.least != -Interval::kUnbounded) bounds.least = range.least;
  if (range.most != Interval::kUnbounded) bounds.most = range.most;
  return bounds;
}

}  // namespace

Dimension Expression::leaf(Expression fields,
                           const std::function<bool(const Symbol&)>& from_input) {
  for (const Symbol& symbol : fields.size.symbols()) {
    if (!from_input(symbol)) fields.data_symbols.push_back(symbol.id);
  }
  return Dimension(std::make_shared<const Expression>(std::move(fields)));
}

Dimension Expression::combine(Kind kind, const Dimension& a, const Dimension& b) {
  const Expression& x = of(a);
  const Expression& y = of(b);
  const Expression& leader = x.owner && (!x.size.is_constant() || y.size.is_constant()) ? x : y;
  try {
    y.check_owner(leader.owner.get());
    Expression result{compute(kind, x.size, y.size), leader.owner, leader.line};
    if (result.size.is_constant()) return leaf(std::move(result), {});
    result.kind = kind;
    result.operands = {a, b};
    result.depth = std::max(x.depth, y.depth) + 1;
    if (result.depth > kMostDepth) {
      fail(ErrorCode::kInvalidValue, "a size is more than {} operations deep", kMostDepth);
    }
    return leaf(std::move(result), [&](const Symbol& symbol) {
      return std::ranges::count(x.data_symbols, symbol.id) == 0 &&
             std::ranges::count(y.data_symbols, symbol.id) == 0;
    });
  } catch (const Error& error) {
    throw error.on_line(leader.line);
  }
}

void Expression::check_owner(const void* expected) const {
  if (size.is_constant() || owner.get() == expected) return;
  fail(ErrorCode::kInvalidValue, "the size {} belongs to another network", size.text());
}

bool Expression::depends_on_data() const { return !data_symbols.empty(); }

Dimension::Dimension(std::int64_t value)
    : expression_(std::make_shared<const Expression>(Expression{value})) {}

Dimension::Dimension(std::shared_ptr<const Expression> expression)
    : expression_(std::move(expression)) {}

DimensionSnapshot Dimension::snapshot() const try {
  const Dim& size = expression_->size;
  if (expression_->depends_on_data()) {
    engine::require_feature(line(), "size-tensor metadata", {10, 11});
  }
  return {.is_constant = size.is_constant(),
          .value = size.is_constant() ? std::optional(size.value()) : std::nullopt,
          .is_size_tensor = expression_->depends_on_data(),
          .bounds = bounds_of(size),
          .text = size.text(),
          .line = line()};
} catch (const Error& error) {
  throw error.on_line(line());
}

bool Dimension::is_constant() const { return expression_->size.is_constant(); }

std::int64_t Dimension::value() const { return expression_->size.value(); }

std::string Dimension::text() const { return expression_->size.text(); }

std::optional<int> Dimension::line() const { return expression_->line; }

bool operator==(const Dimension& a, const Dimension& b) {
  const Expression& x = Expression::of(a);
  const Expression& y = Expression::of(b);
  return (x.size.is_constant() || x.owner == y.owner) && x.size == y.size;
}

Dimension operator+(const Dimension& a, const Dimension& b) {
  return Expression::combine(Kind::kSum, a, b);
}

Dimension operator-(const Dimension& a, const Dimension& b) {
  return Expression::combine(Kind::kDifference, a, b);
}

Dimension operator*(const Dimension& a, const Dimension& b) {
  return Expression::combine(Kind::kProduct, a, b);
}

Dimension floor_div(const Dimension& a, const Dimension& b) {
  return Expression::combine(Kind::kFloorDiv, a, b);
}

Dimension ceil_div(const Dimension& a, const Dimension& b) {
  return Expression::combine(Kind::kCeilDiv, a, b);
}

Dimension minimum(const Dimension& a, const Dimension& b) {
  return Expression::combine(Kind::kMin, a, b);
}

Dimension maximum(const Dimension& a, const Dimension& b) {
  return Expression::combine(Kind::kMax, a, b);
}

Dimension equal(const Dimension& a, const Dimension& b) {
  return Expression::combine(Kind::kEqual, a, b);
}

Dimension less(const Dimension& a, const Dimension& b) {
  return Expression::combine(Kind::kLess, a, b);
}

}  // namespace ingot
