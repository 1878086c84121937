// Rules that recognise normalisations, softmax and GELU where an exporter spelled them out.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "passes/match.h"
#include "passes/rules.h"
#include "passes/views.h"

namespace ingot::passes {
namespace {

using Kind = ir::Reduce::Kind;

/// Statistics may be reshaped between steps, which does not reorder them.
Value* before_reshape(Value* value) {
  const Node* reshape = made_by<ir::Reshape>(value);
  return reshape ? reshape->inputs[0] : value;
}

const Node* reduction_of(const Value* value, Kind kind) {
  const Node* reduce = made_by<ir::Reduce>(value);
  return reduce && reduce->as<ir::Reduce>()->kind == kind ? reduce : nullptr;
}

bool reduces(const Value* statistic, Kind kind, const Value* x, const Axes& axes) {
  const Node* reduce = reduction_of(statistic, kind);
  return reduce && reduce->inputs[0] == x && reduce->as<ir::Reduce>()->axes == axes;
}

/// x, if `value` is x less its mean or maximum along `axes`.
Value* before_centring(const Value* value, Kind kind, const Axes& axes) {
  const std::vector<Value*> sides = operands_of(value, Op::kSub);
  return !sides.empty() && reduces(sides[1], kind, sides[0], axes) ? sides[0] : nullptr;
}

Value* before_squaring(const Value* value) {
  if (const auto power = match_with_literal(value, Op::kPow)) {
    return power->literal == 2 ? power->operand : nullptr;
  }
  const std::vector<Value*> factors = operands_of(value, Op::kMul);
  return !factors.empty() && factors[0] == factors[1] ? factors[0] : nullptr;
}

/// Applies a primitive that works along the last axis to `axes` instead.
Value* along_axes(Rewriter& rewriter, ir::Primitive primitive, Value* x, const Axes& axes) {
  Axes order;
  Shape rows;
  Dim width = 1;
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (std::ranges::count(axes, axis) > 0) {
      width = width * x->shape[axis];
    } else {
      order.push_back(axis);
      rows.push_back(x->shape[axis]);
    }
  }
  order.insert(order.end(), axes.begin(), axes.end());
  rows.push_back(width);
  Value* moved = rewriter.build().transpose(x, order);
  Value* result =
      rewriter.add(std::move(primitive), {reshaped(rewriter, moved, rows)}, {x->dtype, rows});
  return rewriter.build().transpose(reshaped(rewriter, result, moved->shape), inverse(order));
}

/// v, if `value` is sqrt(v) or, with `reciprocal`, 1 / sqrt(v).
Value* under_root(Value* value, bool reciprocal) {
  value = before_reshape(value);
  if (const auto power = match_with_literal(value, Op::kPow)) {
    return power->literal == (reciprocal ? -0.5 : 0.5) ? power->operand : nullptr;
  }
  const std::vector<Value*> operands = operands_of(value, reciprocal ? Op::kDiv : Op::kSqrt);
  if (operands.empty()) return nullptr;
  if (!reciprocal) return operands[0];
  return real_of(operands[0]) == 1 ? under_root(operands[1], false) : nullptr;
}

/// The Reduce that takes mean(x * x), in a variance written as mean(x * x) - mean(x) ** 2.
const Node* moments_of(Value* variance, const Value* deviation) {
  if (const auto clamp = match_with_literal(variance, Op::kMax); clamp && clamp->literal == 0) {
    variance = clamp->operand;
  }
  const std::vector<Value*> sides = operands_of(variance, Op::kSub);
  const Node* reduce = sides.empty() ? nullptr : reduction_of(sides[0], Kind::kMean);
  if (!reduce) return nullptr;
  const Value* x = before_centring(deviation, Kind::kMean, reduce->as<ir::Reduce>()->axes);
  const bool matches = x && before_squaring(reduce->inputs[0]) == x &&
                       before_squaring(sides[1]) == operands_of(deviation, Op::kSub)[1];
  return matches ? reduce : nullptr;
}

Value* normalize_by(Rewriter& rewriter, Value* deviation, Value* spread, bool reciprocal) {
  Value* variance = under_root(spread, reciprocal);
  if (!variance) return nullptr;
  variance = before_reshape(variance);
  float epsilon = 0;
  if (const auto sum = match_with_literal(variance, Op::kAdd)) {
    epsilon = static_cast<float>(sum->literal);
    variance = before_reshape(sum->operand);
  }
  const Node* reduce = reduction_of(variance, Kind::kMean);
  if (!reduce || before_squaring(reduce->inputs[0]) != deviation) {
    reduce = moments_of(variance, deviation);
  }
  if (!reduce || reduce->output()->shape != spread->shape) return nullptr;
  const Axes& axes = reduce->as<ir::Reduce>()->axes;
  Value* x = before_centring(deviation, Kind::kMean, axes);
  return along_axes(rewriter, ir::Normalize{epsilon, x != nullptr}, x ? x : deviation, axes);
}

Value* find_normalize(Rewriter& rewriter, Node& node) {
  if (!node.is<ir::Map>() || !is_layer_float(node.output()->dtype)) return nullptr;
  if (const auto sides = operands_of(node.output(), Op::kDiv); !sides.empty()) {
    return normalize_by(rewriter, sides[0], sides[1], false);
  }
  const std::vector<Value*> factors = operands_of(node.output(), Op::kMul);
  for (int side = 0; side < factors.size(); ++side) {
    if (Value* result = normalize_by(rewriter, factors[side], factors[1 - side], true))
      return result;
  }
  return nullptr;
}

Value* find_softmax(Rewriter& rewriter, Node& node) {
  const std::vector<Value*> sides = operands_of(node.output(), Op::kDiv);
  const Node* sum = sides.empty() ? nullptr : reduction_of(sides[1], Kind::kSum);
  if (!sum || sum->inputs[0] != sides[0] || !is_layer_float(sides[0]->dtype)) return nullptr;
  const Axes& axes = sum->as<ir::Reduce>()->axes;
  const std::vector<Value*> exponent = operands_of(sides[0], Op::kExp);
  Value* x = exponent.empty() ? nullptr : before_centring(exponent[0], Kind::kMax, axes);
  return x ? along_axes(rewriter, ir::Softmax{}, x, axes) : nullptr;
}

/// A tree of products, however it is bracketed.
struct Product {
  double coefficient = 1;
  std::vector<Value*> factors;
};

/// x, if `value` is 1 + erf(x / sqrt(2)).
Value* gelu_argument(const Value* value) {
  const auto sum = match_with_literal(value, Op::kAdd);
  const auto erf =
      sum && sum->literal == 1 ? operands_of(sum->operand, Op::kErf) : std::vector<Value*>{};
  const auto scaled = erf.empty() ? std::nullopt : match_scale(erf[0]);
  // Exporters round the constant to the model's type.
  const double tolerance = value->dtype == DType::kFloat32 ? 1e-6 : 4e-3;
  const bool matches = scaled && std::abs(scaled->literal * std::numbers::sqrt2 - 1) < tolerance;
  return matches ? scaled->operand : nullptr;
}

/// Takes x's part in 0.5 * x * (1 + erf(...)) apart no further than x, which may be a product too.
void collect_factors(Value* value, const Value* x, int depth, Product& product) {
  if (value != x && depth > 0) {
    if (const auto scaled = match_scale(value)) {
      product.coefficient *= scaled->literal;
      return collect_factors(scaled->operand, x, depth - 1, product);
    }
    if (const std::vector<Value*> sides = operands_of(value, Op::kMul); !sides.empty()) {
      for (Value* side : sides) collect_factors(side, x, depth - 1, product);
      return;
    }
  }
  product.factors.push_back(value);
}

Value* find_gelu(Rewriter& rewriter, Node& node) {
  constexpr int kDepth = 2;
  if (!node.is<ir::Map>() || !is_layer_float(node.output()->dtype)) return nullptr;
  Product loose;
  collect_factors(node.output(), nullptr, kDepth, loose);
  for (Value* gate : loose.factors) {
    Value* x = gelu_argument(gate);
    if (!x || x->shape != node.output()->shape) continue;
    Product product;
    collect_factors(node.output(), x, kDepth, product);
    if (product.coefficient == 0.5 &&
        (product.factors == std::vector{x, gate} || product.factors == std::vector{gate, x})) {
      return rewriter.build().apply(Op::kGelu, {x});
    }
  }
  return nullptr;
}

}  // namespace

RuleTable composite_rules() {
  static constexpr Rule kRules[] = {find_normalize, find_softmax, find_gelu};
  return kRules;
}

}  // namespace ingot::passes
