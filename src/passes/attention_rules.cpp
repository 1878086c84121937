// Rules that recognise softmax(scale * q k' + mask) v in its many spellings.
#include <algorithm>
#include <cmath>

#include "passes/match.h"
#include "passes/rules.h"
#include "passes/views.h"

namespace ingot::passes {
namespace {

/// A score this low is out of its row's running.
constexpr double kMasked = -1e4;
/// Adding this to a score leaves nothing of the score, as if it had been replaced.
constexpr double kOverwhelming = -1e30;

/// One thing done to the scores between their product and the softmax.
struct ScoreStep {
  /// The scores' shape at this step.
  Shape shape;
  double scale = 1;
  Value* bias = nullptr;
  /// Where the condition is not `keep_when`, the score becomes `fill`.
  Value* condition = nullptr;
  bool keep_when = true;
  double fill = 0;
};

struct Scores {
  const Node* product = nullptr;
  /// From the product on.
  std::vector<ScoreStep> steps;
  /// A factor for each head, straight after the product. It moves to the queries.
  Value* head_gain = nullptr;
};

Shape batch_of(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }

Shape with_batch(Shape batch, const Shape& matrices) {
  batch.insert(batch.end(), matrices.end() - 2, matrices.end());
  return batch;
}

/// The input of a cast between floats, or of a reshape of the leading axes alone.
Value* before_relabelling(const Value* value) {
  if (const Node* reshape = made_by<ir::Reshape>(value)) {
    Value* source = reshape->inputs[0];
    const bool same_matrices = source->rank() >= 2 && value->rank() >= 2 &&
                               with_batch({}, source->shape) == with_batch({}, value->shape);
    return same_matrices ? source : nullptr;
  }
  const std::vector<Value*> cast = operands_of(value, Op::kCast);
  const bool plain = !cast.empty() && cast[0]->shape == value->shape;
  return plain && is_layer_float(cast[0]->dtype) && is_layer_float(value->dtype) ? cast[0]
                                                                                 : nullptr;
}

std::optional<Scores> match_scores(Value* value, int depth) {
  if (depth == 0 || !has_one_use(value)) return std::nullopt;
  if (const Node* product = made_by<ir::MatMul>(value)) {
    return product->program.empty() ? std::optional(Scores{product, {}}) : std::nullopt;
  }
  if (Value* source = before_relabelling(value)) return match_scores(source, depth - 1);
  const auto after = [&](Value* source, ScoreStep step) {
    auto scores = source->shape == value->shape ? match_scores(source, depth - 1) : std::nullopt;
    step.shape = value->shape;
    if (scores) scores->steps.push_back(std::move(step));
    return scores;
  };
  if (const auto scaled = match_scale(value)) {
    return scaled->literal > 0 ? after(scaled->operand, {.scale = scaled->literal}) : std::nullopt;
  }
  const std::vector<Value*> factors = operands_of(value, Op::kMul);
  for (int side = 0; side < factors.size(); ++side) {
    Value* gain = factors[1 - side];
    if (!made_by<ir::MatMul>(factors[side]) || with_batch({}, gain->shape) != Shape{1, 1}) continue;
    auto scores = after(factors[side], {});
    if (scores) scores->head_gain = gain;
    return scores;
  }
  const std::vector<Value*> terms = operands_of(value, Op::kAdd);
  for (int side = 0; side < terms.size(); ++side) {
    if (auto scores = after(terms[side], {.bias = terms[1 - side]})) return scores;
  }
  const std::vector<Value*> choice = operands_of(value, Op::kSelect);
  for (int side = 1; side < choice.size(); ++side) {
    if (const std::optional<double> fill = real_of(choice[3 - side])) {
      return after(choice[side], {.condition = choice[0], .keep_when = side == 1, .fill = *fill});
    }
  }
  return std::nullopt;
}

/// A replaced score can be written as a bias only if it is far below all the others. A mild fill
/// is not, once another mask has lowered those too.
bool masks_are_additive(const std::vector<ScoreStep>& steps) {
  const auto masks = std::ranges::count_if(
      steps, [](const ScoreStep& step) { return step.bias || step.condition; });
  double later_scale = 1;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    later_scale *= step->scale;
    const double limit = masks == 1 ? kMasked : kOverwhelming;
    if (step->condition && !(step->fill * later_scale <= limit)) return false;
  }
  return true;
}

/// p, if `value` is where(isnan(p), 0, p).
Value* before_nan_guard(const Value* value) {
  const std::vector<Value*> choice = operands_of(value, Op::kSelect);
  const bool matches = !choice.empty() && real_of(choice[1]) == 0 && has_one_use(choice[0]) &&
                       operands_of(choice[0], Op::kIsNan) == std::vector{choice[2]} &&
                       choice[2]->users.size() == 2 && choice[2]->shape == value->shape;
  return matches ? choice[2] : nullptr;
}

/// The Softmax that makes the weights of the values, if nothing else needs them.
const Node* match_softmax(Value* weights, ir::Attention& attention) {
  if (!has_one_use(weights)) return nullptr;
  for (int depth = 0; depth < 6; ++depth) {
    if (const Node* softmax = made_by<ir::Softmax>(weights)) {
      return softmax->as<ir::Softmax>()->log ? nullptr : softmax;
    }
    if (Value* guarded = before_nan_guard(weights)) {
      attention.zero_masked_rows = true;
      weights = guarded;
    } else {
      weights = before_relabelling(weights);
      if (!weights || !has_one_use(weights)) return nullptr;
    }
  }
  return nullptr;
}

/// Takes a literal factor out of q or k, from under any views.
Value* without_scale(Rewriter& rewriter, Value* x, double& scale) {
  const ViewChain chain = view_chain(x);
  const auto scaled = match_scale(chain.base);
  if (!scaled || !(scaled->literal > 0) || !chain.is_private()) return x;
  scale *= scaled->literal;
  return replay(rewriter, chain, scaled->operand);
}

/// [B, H], from the most detailed view that the graph takes of the leading axes.
Shape batch_and_heads(const Scores& scores, const Node& output_product) {
  Value* v = output_product.inputs[1];
  Shape batch = batch_of(output_product.output()->shape);
  const Dim count = element_count(batch);
  const auto consider = [&](const Shape& shape) {
    if (shape.size() > batch.size() + 2 && batch.size() < 2 &&
        element_count(batch_of(shape)) == count) {
      batch = batch_of(shape);
    }
  };
  for (const ScoreStep& step : scores.steps) consider(step.shape);
  if (const Value* source = before_relabelling(v)) consider(source->shape);
  if (batch.empty()) return {1, 1};
  if (batch.size() == 1) return made_by<ir::Transpose>(v) ? Shape{1, count} : Shape{count, 1};
  return {element_count({batch.begin(), batch.end() - 1}), batch.back()};
}

/// Matrices whose leading axes broadcast to `batch`, as [B|1, H|1, rows, columns].
Value* by_heads(Rewriter& rewriter, Value* x, const Shape& batch, const Shape& heads) {
  x = rewriter.build().with_rank(x, static_cast<int>(batch.size()) + 2);
  const auto groups = match_axes(batch, heads);
  if (const auto kept = groups ? regroup(x->shape, *groups, heads) : std::nullopt) {
    return reshaped(rewriter, x, with_batch(*kept, x->shape));
  }
  return reshaped(rewriter, repeated(rewriter, x, with_batch(batch, x->shape)),
                  with_batch(heads, x->shape));
}

/// All the steps as one float32 bias, or null. Multiplies `scale` by theirs.
Value* bias_of(Rewriter& rewriter, const Scores& scores, const Shape& heads, double& scale) {
  ir::Builder& build = rewriter.build();
  const auto real = [&](double value) { return build.scalar(DType::kFloat32, value); };
  Value* bias = nullptr;
  for (const ScoreStep& step : scores.steps) {
    const Shape batch = batch_of(step.shape);
    if (step.bias) {
      Value* term = by_heads(rewriter, build.cast(step.bias, DType::kFloat32), batch, heads);
      bias = bias ? build.apply(Op::kAdd, {bias, term}) : term;
    } else if (step.condition) {
      Value* kept = bias ? bias : real(0);
      Value* fill = real(std::min(step.fill, kOverwhelming));
      bias = build.apply(Op::kSelect, {by_heads(rewriter, step.condition, batch, heads),
                                       step.keep_when ? kept : fill, step.keep_when ? fill : kept});
    } else {
      scale *= step.scale;
      if (bias) bias = build.apply(Op::kMul, {bias, real(step.scale)});
    }
  }
  return bias;
}

Value* find_attention(Rewriter& rewriter, Node& node) {
  constexpr int kMostSteps = 8;
  if (!node.is<ir::MatMul>() || !node.program.empty()) return nullptr;
  ir::Attention attention;
  const Node* softmax = match_softmax(node.inputs[0], attention);
  const auto scores = softmax ? match_scores(softmax->inputs[0], kMostSteps) : std::nullopt;
  if (!scores || !masks_are_additive(scores->steps)) return nullptr;
  const Node& product = *scores->product;
  const Value* output = node.output();
  const Shape score_batch = batch_of(product.output()->shape);
  const Shape batch = batch_of(output->shape);
  if (!is_layer_float(output->dtype) || product.inputs[0]->dtype != output->dtype ||
      element_count(score_batch) != element_count(batch) ||
      batch_of(node.inputs[0]->shape) != batch) {
    return nullptr;
  }

  const Shape heads = batch_and_heads(*scores, node);
  const auto whole = [&](Value* x, const Shape& leading) {
    x = by_heads(rewriter, x, leading, heads);
    return repeated(rewriter, x, with_batch(heads, x->shape));
  };
  double scale = 1;
  Value* q = without_scale(rewriter, product.inputs[0], scale);
  if (scores->head_gain) q = rewriter.build().apply(Op::kMul, {q, scores->head_gain});
  q = whole(q, score_batch);
  Value* k = whole(without_scale(rewriter, product.inputs[1], scale), score_batch);
  Value* v = whole(node.inputs[1], batch);
  std::vector inputs{q, rewriter.build().transpose(k, {0, 1, 3, 2}), v};
  if (Value* bias = bias_of(rewriter, *scores, heads, scale)) inputs.push_back(bias);
  attention.scale = static_cast<float>(scale);
  if (!std::isnormal(attention.scale)) return nullptr;
  Value* result = rewriter.add(attention, std::move(inputs),
                               {output->dtype, {heads[0], q->shape[2], heads[1], v->shape[3]}});
  return reshaped(rewriter, rewriter.build().transpose(result, {0, 2, 1, 3}), output->shape);
}

/// [B, G, T, D], if `x` is that with each head repeated for a group of queries.
Value* before_repeating_heads(Rewriter& rewriter, Value* x) {
  const Node* reshape = made_by<ir::Reshape>(x);
  Value* spread = reshape ? reshape->inputs[0] : x;
  Value* source = before_broadcast(spread);
  if (source == spread || source->rank() != (reshape ? 5 : 4)) return nullptr;
  const Dim groups = reshape ? source->shape[1] : 1;
  const Shape shape{x->shape[0], groups, x->shape[2], x->shape[3]};
  Shape expected = shape;
  if (reshape) expected.insert(expected.begin() + 2, 1);
  Shape widened = expected;
  widened.end()[-3] = spread->shape.end()[-3];
  const bool matches = source->shape == expected && spread->shape == widened;
  return matches ? reshaped(rewriter, source, shape) : nullptr;
}

Value* share_key_heads(Rewriter& rewriter, Node& node) {
  if (!node.is<ir::Attention>()) return nullptr;
  std::vector<Value*> inputs = node.inputs;
  inputs[1] = before_repeating_heads(rewriter, inputs[1]);
  inputs[2] = before_repeating_heads(rewriter, inputs[2]);
  if (!inputs[1] || !inputs[2] || inputs[1]->shape[1] != inputs[2]->shape[1]) return nullptr;
  return rewriter.add(node.primitive, std::move(inputs), node.output()->type());
}

}  // namespace

RuleTable attention_rules() {
  static constexpr Rule kRules[] = {find_attention, share_key_heads};
  return kRules;
}

}  // namespace ingot::passes
