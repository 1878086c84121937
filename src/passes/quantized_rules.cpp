// Rules that let a product read quantised values as they are stored, and scale its sums instead.
#include <algorithm>
#include <numeric>

#include "passes/assumption.h"
#include "passes/match.h"
#include "passes/quantized.h"
#include "passes/rules.h"

namespace ingot::passes {
namespace {

using Kind = Assumption::Kind;

constexpr DType kReal = DType::kFloat32;
constexpr DType kFloat8 = DType::kFloat8E4m3fn;
constexpr DType kSum = DType::kInt32;
/// Beyond this many terms, a sum of products of bytes may not fit in 32 bits.
constexpr std::int64_t kMostTerms = INT32_MAX / (255 * 255);

/// Along each axis of a constant, the length of the aligned runs over which it cannot change,
/// judged by how it is made. Zero stands for the whole axis.
using Runs = std::vector<std::int64_t>;

Runs runs_through_view(const Node& view, const Runs& inner) {
  const Shape& from = view.inputs[0]->shape;
  Runs runs(view.output()->rank(), 1);
  if (view.is<ir::Reshape>()) {
    const auto groups = match_axes(from, view.output()->shape);
    for (const AxisGroup& group : groups.value_or(std::vector<AxisGroup>{})) {
      std::int64_t run = 1;
      auto axis = group.from.rbegin();
      for (; axis != group.from.rend() && inner[*axis] == 0; ++axis) run *= from[*axis].value();
      if (axis == group.from.rend()) {
        for (const int to : group.to) runs[to] = 0;
      } else if (group.to.size() == 1) {
        runs[group.to[0]] = run;
      }
    }
    return runs;
  }
  for (int axis = 0; axis < runs.size(); ++axis) {
    const auto* transpose = view.as<ir::Transpose>();
    const auto* slice = view.as<ir::Slice>();
    runs[axis] = inner[transpose ? transpose->permutation[axis] : axis];
    if (slice && runs[axis] != 0 && (slice->starts[axis] != 0 || slice->steps[axis] != 1))
      runs[axis] = 1;
  }
  return runs;
}

Runs runs_of(const Value* value, int depth = 12) {
  Runs runs(value->rank(), 1);
  const Node* node = value->producer;
  if (depth > 0 && is_view(node->primitive)) {
    runs = runs_through_view(*node, runs_of(node->inputs[0], depth - 1));
  } else if (const std::vector<Value*> cast = operands_of(value, Op::kCast);
             depth > 0 && !cast.empty()) {
    runs = runs_of(cast[0], depth - 1);
  }
  for (int axis = 0; axis < value->rank(); ++axis) {
    if (value->shape[axis] == 1) runs[axis] = 0;
  }
  return runs;
}

/// Dequantised constant weights, with a stored value, a scale and a zero for each of them.
struct Weights {
  Dequantized source;
  Value* stored = nullptr;
  Value* scale = nullptr;
  Value* zero = nullptr;
  /// Of the scale and the zero together.
  Runs runs;
};

std::optional<Weights> match_weights(Rewriter& rewriter, Value* value) {
  if (!rewriter.is_constant(value) || element_count(value->shape) == 0) return std::nullopt;
  const std::optional<Dequantized> found = match_dequantized(value);
  if (!found) return std::nullopt;
  const auto spread = [&](Value* x) {
    return replay(rewriter, found->chain, rewriter.build().broadcast(x, found->stored->shape));
  };
  Weights weights{*found, spread(found->stored), spread(found->scale),
                  spread(found->zero ? found->zero : rewriter.build().scalar(kReal, 0))};
  weights.runs = runs_of(weights.scale);
  std::ranges::transform(weights.runs, runs_of(weights.zero), weights.runs.begin(),
                         std::gcd<std::int64_t, std::int64_t>);
  return weights;
}

/// A MatMul with one matrix of weights, or a Conv of one group.
bool is_plain_product(const Node& node) {
  const auto* conv = node.as<ir::Conv>();
  return node.program.empty() &&
         (conv ? conv->groups == 1 : node.is<ir::MatMul>() && node.inputs[1]->rank() == 2);
}

/// The axis of the weights along which the product's last axis runs.
int channel_axis(const Node& product) { return product.is<ir::MatMul>() ? 1 : 0; }

Value* integer_product(Rewriter& rewriter, const ir::Primitive& product, Value* x, Value* weights,
                       Shape shape) {
  shape.back() = weights->shape[std::holds_alternative<ir::MatMul>(product) ? 1 : 0];
  return rewriter.add(product, {x, weights}, {kSum, std::move(shape)});
}

/// The sum of the inputs that each result is made from.
Value* input_totals(Rewriter& rewriter, const Node& node, const ir::Primitive& product, Value* x) {
  Shape shape = node.inputs[1]->shape;
  shape[channel_axis(node)] = 1;
  ir::Builder& build = rewriter.build();
  Value* ones = build.broadcast(build.integer_scalar(DType::kInt8, 1), shape);
  return integer_product(rewriter, product, x, ones, node.output()->shape);
}

/// Unsigned weights less 128, and signed ones as they are.
Value* as_int8(Rewriter& rewriter, Value* weights) {
  ir::Builder& build = rewriter.build();
  if (weights->dtype == DType::kUint8) {
    weights = build.apply(Op::kSub, {build.cast(weights, kSum), build.integer_scalar(kSum, 128)});
  }
  return build.cast(weights, DType::kInt8);
}

Value* sign_weights(Rewriter& rewriter, Node& node) {
  if (!rewriter.options().integer_products || !is_plain_product(node) ||
      node.inputs[1]->dtype != DType::kUint8 || node.output()->dtype != kSum ||
      !rewriter.is_constant(node.inputs[1])) {
    return nullptr;
  }
  ir::Builder& build = rewriter.build();
  Value* x = node.inputs[0];
  Value* shift = build.apply(
      Op::kMul, {input_totals(rewriter, node, node.primitive, x), build.integer_scalar(kSum, 128)});
  Value* weights = as_int8(rewriter, node.inputs[1]);
  return build.apply(
      Op::kAdd,
      {integer_product(rewriter, node.primitive, x, weights, node.output()->shape), shift});
}

/// A Conv's padding stands for real zeros, so it moves into a Pad that holds the zero point.
Value* pad_with_zero_point(Rewriter& rewriter, ir::Conv& conv, Value* x, Value* zero) {
  ir::Pad pad{conv.window.pad_before, conv.window.pad_after};
  conv.window.pad_before = conv.window.pad_after = Shape(pad.before.size(), 0);
  for (Shape* amounts : {&pad.before, &pad.after}) {
    amounts->insert(amounts->begin(), 0);
    amounts->emplace_back(0);
  }
  return rewriter.build().pad(x, rewriter.build().cast(zero, x->dtype), std::move(pad));
}

/// The axes of the weights that a result sums over.
Axes depth_axes(const Node& product) {
  Axes axes(product.inputs[1]->rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::erase(axes, channel_axis(product));
  return axes;
}

std::int64_t term_count(const Node& product) {
  return element_count(permuted(product.inputs[1]->shape, depth_axes(product))).value();
}

/// sum (x - zx) (w - zw) = sum x w - zw sum x - zx sum (w - zw). A zero of 0 is null.
Value* centred_sums(Rewriter& rewriter, const Node& node, Value* x, Value* x_zero, Value* w,
                    Value* w_zero) {
  ir::Builder& build = rewriter.build();
  const auto less_product = [&](Value* sum, Value* a, Value* b) {
    return build.apply(Op::kSub, {sum, build.apply(Op::kMul, {a, b})});
  };
  ir::Primitive product = node.primitive;
  if (auto* conv = std::get_if<ir::Conv>(&product); conv && x_zero) {
    x = pad_with_zero_point(rewriter, *conv, x, x_zero);
  }
  Value* totals = w_zero ? input_totals(rewriter, node, product, x) : nullptr;
  Value* sums = integer_product(rewriter, product, x, w, node.output()->shape);
  if (w_zero) sums = less_product(sums, totals, w_zero);
  if (!x_zero) return sums;
  Value* columns = reshaped(rewriter, build.reduce(build.cast(w, kSum), {.axes = depth_axes(node)}),
                            {sums->shape.back()});
  if (w_zero) columns = less_product(columns, w_zero, build.integer_scalar(kSum, term_count(node)));
  Value* negated = build.cast(build.apply(Op::kNeg, {x_zero}), kSum);
  return build.apply(Op::kAdd, {sums, build.apply(Op::kMul, {columns, negated})});
}

Value* multiply_bytes(Rewriter& rewriter, Node& node) {
  if (!rewriter.options().integer_products || !is_plain_product(node)) return nullptr;
  const std::optional<Dequantized> input = match_dequantized(node.inputs[0]);
  if (!input || !is_byte(input->stored->dtype) || !input->is_per_tensor() ||
      !has_stored_zero(*input) || rewriter.is_constant(node.inputs[0])) {
    return nullptr;
  }
  const std::optional<Weights> weights = match_weights(rewriter, node.inputs[1]);
  const Axes depth = depth_axes(node);
  if (!weights || weights->stored->dtype == kFloat8 || !has_stored_zero(weights->source) ||
      term_count(node) > kMostTerms ||
      std::ranges::any_of(depth, [&](int axis) { return weights->runs[axis] != 0; })) {
    return nullptr;
  }

  ir::Builder& build = rewriter.build();
  const auto per_channel = [&](Value* parameter) {
    for (const int axis : depth) parameter = build.slice_axis(parameter, axis, 0, 1);
    return reshaped(rewriter, parameter, {node.output()->shape.back()});
  };
  const double shift = weights->stored->dtype == DType::kUint8 ? 128 : 0;
  Value* w_zero = nullptr;
  if (!is_filled_with(rewriter, weights->zero, shift, Kind::kSymmetricWeights)) {
    w_zero = build.apply(Op::kSub, {per_channel(weights->zero), build.scalar(kReal, shift)});
    w_zero = build.cast(w_zero, kSum);
  }
  const bool is_offset = input->zero && real_of(input->zero) != 0;
  Value* sums = centred_sums(rewriter, node, replay(rewriter, input->chain, input->stored),
                             is_offset ? reshaped(rewriter, input->zero, {}) : nullptr,
                             as_int8(rewriter, weights->stored), w_zero);
  Value* scale =
      build.apply(Op::kMul, {per_channel(weights->scale), reshaped(rewriter, input->scale, {})});
  return build.apply(Op::kMul, {build.cast(sums, kReal), scale});
}

Value* multiply_float8(Rewriter& rewriter, Node& node) {
  if (!rewriter.options().float8_products || !node.is<ir::MatMul>() || !is_plain_product(node) ||
      rewriter.is_constant(node.inputs[0])) {
    return nullptr;
  }
  const auto is_float8 = [&](const Dequantized& x) {
    return x.stored->dtype == kFloat8 &&
           (!x.zero || is_filled_with(rewriter, x.zero, 0, Kind::kSymmetricWeights));
  };
  const std::optional<Dequantized> input = match_dequantized(node.inputs[0]);
  if (!input || !is_float8(*input) || !input->is_per_tensor()) return nullptr;
  const std::optional<Weights> weights = match_weights(rewriter, node.inputs[1]);
  if (!weights || !is_float8(weights->source) || weights->runs[0] != 0) return nullptr;
  ir::Builder& build = rewriter.build();
  Value* sums =
      rewriter.add(ir::MatMul{}, {replay(rewriter, input->chain, input->stored), weights->stored},
                   node.output()->type());
  Value* scale = build.apply(
      Op::kMul, {build.slice_axis(weights->scale, 0, 0, 1), reshaped(rewriter, input->scale, {})});
  return build.apply(Op::kMul, {sums, scale});
}

Value* keep_quantized_weights(Rewriter& rewriter, Node& node) {
  constexpr std::int64_t kLeastBlock = 16;
  if (!rewriter.options().keeps_quantized_weights || !node.is<ir::MatMul>() ||
      !is_plain_product(node) || rewriter.is_constant(node.inputs[0])) {
    return nullptr;
  }
  const std::optional<Weights> weights = match_weights(rewriter, node.inputs[1]);
  if (!weights || weights->stored->dtype == kFloat8) return nullptr;
  const Dim depth = node.inputs[1]->shape[0];
  const std::int64_t block = weights->runs[0] == 0 ? depth.value() : weights->runs[0];
  if (block < kLeastBlock) return nullptr;
  ir::Builder& build = rewriter.build();
  const auto per_block = [&](Value* parameter) {
    return build.transpose(build.slice_axis(parameter, 0, 0, ceil_div(depth, block), block),
                           {1, 0});
  };
  return rewriter.add(ir::QuantizedMatMul{block},
                      {node.inputs[0], build.transpose(weights->stored, {1, 0}),
                       per_block(weights->scale), per_block(weights->zero)},
                      node.output()->type());
}

}  // namespace

std::optional<Dequantized> match_dequantized(Value* value) {
  Dequantized found{.chain = view_chain(value)};
  const std::vector<Value*> factors = operands_of(found.chain.base, Op::kMul);
  if (factors.empty() || value->dtype != kReal) return std::nullopt;
  found.scale = factors[1];
  Value* steps = factors[0];
  if (const std::vector<Value*> sides = operands_of(steps, Op::kSub); !sides.empty()) {
    steps = sides[0];
    found.zero = sides[1];
  }
  const std::vector<Value*> cast = operands_of(steps, Op::kCast);
  if (cast.empty() || cast[0]->shape != found.chain.base->shape) return std::nullopt;
  found.stored = cast[0];
  const DType dtype = found.stored->dtype;
  const bool is_narrow =
      is_byte(dtype) || dtype == DType::kInt4 || dtype == DType::kUint4 || dtype == kFloat8;
  return is_narrow ? std::optional(found) : std::nullopt;
}

bool has_stored_zero(const Dequantized& x) {
  if (!x.zero) return true;
  if (const std::optional<double> zero = real_of(x.zero)) {
    return static_cast<double>(ir::real_literal(x.stored->dtype, *zero).integer) == *zero;
  }
  const std::vector<Value*> cast = operands_of(view_chain(x.zero).base, Op::kCast);
  return !cast.empty() && cast[0]->dtype == x.stored->dtype;
}

bool is_quantized_operator(std::string_view op_type) {
  return op_type.contains("uantize") || op_type.contains("Integer") ||
         op_type.starts_with("QLinear") || op_type == "QGemm";
}

bool Dequantized::is_per_tensor() const {
  return element_count(scale->shape) == 1 && (!zero || element_count(zero->shape) == 1);
}

RuleTable quantized_rules() {
  static constexpr Rule kRules[] = {sign_weights, multiply_bytes, multiply_float8,
                                    keep_quantized_weights};
  return kRules;
}

}  // namespace ingot::passes
