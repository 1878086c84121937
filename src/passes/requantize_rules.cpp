// Rules that shorten the way from one quantised value to the next.
#include <algorithm>

#include "passes/assumption.h"
#include "passes/match.h"
#include "passes/quantized.h"
#include "passes/rules.h"

namespace ingot::passes {
namespace {

constexpr DType kReal = DType::kFloat32;

/// `value / scale`, if constants that the value is made with can take the division. Else null.
Value* with_divided_constants(Rewriter& rewriter, Value* value, Value* scale, int depth) {
  ir::Builder& build = rewriter.build();
  if (rewriter.is_constant(value)) return build.apply(Op::kDiv, {value, scale});
  const ViewChain chain = view_chain(value);
  if (depth == 0 || (!chain.is_private() && !match_dequantized(value))) return nullptr;
  if (const std::vector<Value*> sides = operands_of(chain.base, Op::kMul); !sides.empty()) {
    const int fixed = rewriter.is_constant(sides[0]) ? 0 : 1;
    if (!rewriter.is_constant(sides[fixed])) return nullptr;
    Value* factor = build.apply(Op::kDiv, {sides[fixed], scale});
    Value* product = build.apply(Op::kMul, {sides[1 - fixed], factor});
    return replay(rewriter, chain, repeated(rewriter, product, chain.base->shape));
  }
  for (const Op op : {Op::kAdd, Op::kMax, Op::kMin}) {
    std::vector<Value*> sides = operands_of(chain.base, op);
    if (sides.empty() || (op != Op::kAdd && !is_positive(rewriter, scale))) continue;
    for (Value*& side : sides) {
      side = with_divided_constants(rewriter, side, scale, depth - 1);
      if (!side) return nullptr;
    }
    return replay(rewriter, chain, repeated(rewriter, build.apply(op, sides), chain.base->shape));
  }
  return nullptr;
}

/// As in every integer runtime, the result may then round the other way within an ulp of a tie.
Value* fold_output_scale(Rewriter& rewriter, Node& node) {
  constexpr int kMostSteps = 6;
  if (!rewriter.options().integer_products || node.output()->dtype != kReal) return nullptr;
  const std::vector<Value*> steps = operands_of(node.output(), Op::kRound);
  const std::vector<Value*> sides = steps.empty() ? steps : operands_of(steps[0], Op::kDiv);
  if (sides.empty() || rewriter.is_constant(sides[0]) || !rewriter.is_constant(sides[1]) ||
      element_count(sides[1]->shape) != 1 || !has_one_use(steps[0])) {
    return nullptr;
  }
  // Any other rounding must stay exactly as the model wrote it.
  const auto is_quantizer = [](const ir::Origin& origin) {
    return origin.op_type == "QuantizeLinear" || origin.op_type.starts_with("QLinear");
  };
  if (std::ranges::none_of(node.origins, is_quantizer)) return nullptr;
  Value* scale = reshaped(rewriter, sides[1], {});
  Value* divided = with_divided_constants(rewriter, sides[0], scale, kMostSteps);
  return divided ? rewriter.build().apply(Op::kRound, {divided}) : nullptr;
}

/// byte(round(steps) + zero).
struct Requantized {
  Value* steps = nullptr;
  Value* zero = nullptr;
};

std::optional<Requantized> match_requantized(const Value* value) {
  std::vector<Value*> inner = operands_of(value, Op::kCast);
  if (inner.empty() || !is_byte(value->dtype) || inner[0]->dtype != kReal) return std::nullopt;
  Requantized found;
  if (const std::vector<Value*> sides = operands_of(inner[0], Op::kAdd); !sides.empty()) {
    inner = sides;
    found.zero = sides[1];
  }
  inner = operands_of(inner[0], Op::kRound);
  if (inner.empty() || inner[0]->shape != value->shape) return std::nullopt;
  found.steps = inner[0];
  return found;
}

/// By now the output's scale has been divided into the input's.
bool scales_cancel(Rewriter& rewriter, Value* ratio) {
  const std::vector<Value*> scales = operands_of(view_chain(ratio).base, Op::kDiv);
  if (scales.empty()) return real_of(ratio) == 1;
  return are_same(rewriter, scales[0], scales[1]) && is_positive(rewriter, scales[0]);
}

bool zeros_cancel(Rewriter& rewriter, const Dequantized& inner, Value* outer_zero) {
  if (!has_stored_zero(inner)) return false;
  if (inner.zero && outer_zero) return are_same(rewriter, inner.zero, outer_zero);
  Value* given = inner.zero ? inner.zero : outer_zero;
  return !given || real_of(given) == 0;
}

Value* skip_round_trip(Rewriter& rewriter, Node& node) {
  const std::optional<Requantized> outer = match_requantized(node.output());
  const std::optional<Dequantized> inner = outer ? match_dequantized(outer->steps) : std::nullopt;
  if (!inner || inner->stored->dtype != node.output()->dtype ||
      !scales_cancel(rewriter, inner->scale) || !zeros_cancel(rewriter, *inner, outer->zero)) {
    return nullptr;
  }
  return replay(rewriter, inner->chain, inner->stored);
}

Value* pool_bytes(Rewriter& rewriter, Node& node) {
  const auto* pool = node.as<ir::Pool>();
  if (!pool || pool->kind != ir::Pool::Kind::kMax || !rewriter.options().integer_products) {
    return nullptr;
  }
  const std::optional<Dequantized> x = match_dequantized(node.inputs[0]);
  if (!x || !is_byte(x->stored->dtype) || !x->is_per_tensor() || !is_positive(rewriter, x->scale)) {
    return nullptr;
  }
  ir::Builder& build = rewriter.build();
  Value* real = build.cast(rewriter.add(*pool, {replay(rewriter, x->chain, x->stored)},
                                        {x->stored->dtype, node.output()->shape}),
                           kReal);
  if (x->zero) real = build.apply(Op::kSub, {real, reshaped(rewriter, x->zero, {})});
  return build.apply(Op::kMul, {real, reshaped(rewriter, x->scale, {})});
}

/// Each part can then be written as bytes by whatever makes it.
Value* concat_bytes(Rewriter& rewriter, Node& node) {
  if (!rewriter.options().integer_products) return nullptr;
  const std::optional<Requantized> found = match_requantized(node.output());
  const std::vector<Value*> sides =
      found ? operands_of(found->steps, Op::kDiv) : std::vector<Value*>();
  const Node* concat = sides.empty() ? nullptr : made_by<ir::Concat>(sides[0]);
  const auto is_scalar = [](const Value* x) { return !x || element_count(x->shape) == 1; };
  if (!concat || !has_one_use(sides[0]) || !is_scalar(sides[1]) || !is_scalar(found->zero)) {
    return nullptr;
  }
  ir::Builder& build = rewriter.build();
  std::vector<Value*> parts = concat->inputs;
  for (Value*& part : parts) {
    part = build.apply(Op::kRound, {build.apply(Op::kDiv, {part, sides[1]})});
    if (found->zero) part = build.apply(Op::kAdd, {part, found->zero});
    part = build.cast(part, node.output()->dtype);
  }
  return rewriter.add(concat->primitive, std::move(parts), node.output()->type());
}

}  // namespace

RuleTable requantize_rules() {
  static constexpr Rule kRules[] = {fold_output_scale, skip_round_trip, pool_bytes, concat_bytes};
  return kRules;
}

}  // namespace ingot::passes
