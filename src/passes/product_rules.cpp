// Rules that move work into a product's window or into its weights.
#include <algorithm>
#include <ranges>

#include "base/checked.h"
#include "passes/formula.h"
#include "passes/match.h"
#include "passes/quantized.h"
#include "passes/rules.h"
#include "passes/views.h"

namespace ingot::passes {
namespace {

Value* pad_into_conv(Rewriter& rewriter, Node& node) {
  if (!node.is<ir::Conv>()) return nullptr;
  // A model's input is padded before it becomes channels-last.
  const Node* transpose = made_by<ir::Transpose>(node.inputs[0]);
  const Node* padding = made_by<ir::Pad>(transpose ? transpose->inputs[0] : node.inputs[0]);
  if (!padding || real_of(padding->inputs[1]) != 0) return nullptr;
  ir::Pad pad = *padding->as<ir::Pad>();
  Value* x = padding->inputs[0];
  if (transpose) {
    const Axes& permutation = transpose->as<ir::Transpose>()->permutation;
    pad = {permuted(pad.before, permutation), permuted(pad.after, permutation)};
    x = rewriter.build().transpose(x, permutation);
  }
  if (pad.before.front() + pad.after.front() + pad.before.back() + pad.after.back() != 0) {
    return nullptr;
  }
  ir::Conv conv = *node.as<ir::Conv>();
  for (std::size_t i = 0; i < conv.window.size.size(); ++i) {
    conv.window.pad_before[i] = conv.window.pad_before[i] + pad.before[i + 1];
    conv.window.pad_after[i] = conv.window.pad_after[i] + pad.after[i + 1];
  }
  std::vector<Value*> inputs = node.inputs;
  inputs[0] = x;
  return rewriter.add(std::move(conv), std::move(inputs), node.output()->type(), node.program);
}

/// How a window's rows, with all their columns and channels, are laid along the channels.
struct WindowFold {
  std::int64_t rows = 1;
  /// The folded window's height.
  std::int64_t taps = 1;
  /// The elements of a row, and that number rounded up for tensor cores.
  std::int64_t row_length = 1;
  std::int64_t lanes = 1;
};

/// [N, H', OW, rows * lanes].
Value* folded_image(Rewriter& rewriter, const Node& conv, const WindowFold& fold) {
  const ir::Window& window = conv.as<ir::Conv>()->window;
  Value* x = conv.inputs[0];
  const Shape& out = conv.output()->shape;
  Shape shape{out[0], out[1] + fold.taps - 1, out[2], fold.rows, fold.lanes};
  Formula formula(shape);
  const auto by = [&](Op op, int a, const Dim& b) {
    return formula.apply(op, {a, formula.size(b)});
  };
  const auto pixel = [&](int axis, int offset) {
    const int corner = by(Op::kMul, formula.index(axis + 1), window.strides[axis]);
    return by(Op::kSub, formula.apply(Op::kAdd, {corner, offset}), window.pad_before[axis]);
  };
  const int lane = formula.index(4);
  const int row = pixel(0, formula.index(3));
  const int column = pixel(1, by(Op::kDiv, lane, x->shape[3]));
  const int element = formula.fetch(
      Op::kFetchOrZero, x, {formula.index(0), row, column, by(Op::kRem, lane, x->shape[3])});
  const int is_real = by(Op::kLess, lane, fold.row_length);
  const int result = formula.apply(
      Op::kSelect, {is_real, element, formula.add({.type = ir::held_type(x->dtype)})});
  shape.pop_back();
  shape.back() = fold.rows * fold.lanes;
  return reshaped(rewriter, add_map(rewriter, formula.finish(result), x->dtype), shape);
}

Value* fold_narrow_conv(Rewriter& rewriter, Node& node) {
  constexpr std::int64_t kSmallWindow = 64;
  const auto* conv = node.as<ir::Conv>();
  if (!conv || !rewriter.options().fold_narrow_convs || conv->groups != 1 ||
      conv->window.dilations != std::vector<std::int64_t>{1, 1} || !node.program.empty() ||
      rewriter.is_constant(node.inputs[0])) {
    return nullptr;
  }
  const DType dtype = node.inputs[0]->dtype;
  if (!is_layer_float(dtype) && !is_byte(dtype)) return nullptr;
  const std::int64_t lanes = is_byte(dtype) ? 16 : 8;
  const Dim& channels = node.inputs[0]->shape[3];
  if (!channels.is_constant() || channels == 0 || channels.value() >= lanes) return nullptr;
  const std::int64_t height = conv->window.size[0];
  const std::int64_t stride = conv->window.strides[0];
  WindowFold fold{.row_length = conv->window.size[1] * channels.value()};
  fold.lanes = round_up(fold.row_length, lanes);
  fold.rows = height * fold.row_length <= kSmallWindow ? height : std::min(height, stride);
  fold.taps = round_up(height, fold.rows) / fold.rows;

  ir::Builder& build = rewriter.build();
  Value* weights = node.inputs[1];
  const Dim outputs = weights->shape[0];
  weights =
      build.pad(reshaped(rewriter, weights, {outputs, height, fold.row_length}),
                build.scalar(weights->dtype, 0),
                {{0, 0, 0}, {0, fold.taps * fold.rows - height, fold.lanes - fold.row_length}});
  weights = reshaped(rewriter, weights, {outputs, fold.taps, 1, fold.rows * fold.lanes});
  Value* image = folded_image(rewriter, node, fold);
  return rewriter.add(ir::Conv{{{fold.taps, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}}, {image, weights},
                      node.output()->type());
}

/// A constant with an element for each of the last axis's.
bool is_per_channel(Rewriter& rewriter, const Value* constant, const Value* x) {
  return rewriter.is_constant(constant) && constant->rank() > 0 &&
         constant->shape.back() == x->shape.back() &&
         element_count(constant->shape) == x->shape.back();
}

/// Whether the node is a product of run-time data with constant weights, a set per channel.
bool has_channel_weights(Rewriter& rewriter, const Node& node) {
  const bool is_product = node.is<ir::Conv>() || node.is<ir::ConvTranspose>() ||
                          (node.is<ir::MatMul>() && node.inputs[1]->rank() == 2);
  return is_product && rewriter.is_constant(node.inputs[1]) &&
         !rewriter.is_constant(node.inputs[0]);
}

/// Narrower weights could lose their range by being scaled.
const Node* scalable_product(Rewriter& rewriter, const Value* value) {
  const Node* node = value->producer;
  const bool scalable = node && has_one_use(value) && node->program.empty() &&
                        has_channel_weights(rewriter, *node) &&
                        node->inputs[1]->dtype == DType::kFloat32;
  return scalable ? node : nullptr;
}

struct ChannelOp {
  Op op = Op::kAdd;
  Value* x = nullptr;
  Value* constant = nullptr;
};

std::optional<ChannelOp> match_channel_op(Rewriter& rewriter, const Value* value) {
  const Node* map = made_by<ir::Map>(value);
  if (!map || value->rank() == 0) return std::nullopt;
  const Op op = map->program.back().op;
  if (op != Op::kAdd && op != Op::kSub && op != Op::kMul && op != Op::kDiv) return std::nullopt;
  const std::vector<Value*> sides = operands_of(value, op);
  const int orders = sides.empty() ? 0 : op == Op::kAdd || op == Op::kMul ? 2 : 1;
  for (int side = 0; side < orders; ++side) {
    if (sides[side]->shape == value->shape && is_per_channel(rewriter, sides[1 - side], value)) {
      return ChannelOp{op, sides[side], sides[1 - side]};
    }
  }
  return std::nullopt;
}

Value* scale_weights(Rewriter& rewriter, const Node& product, Op op, Value* factors) {
  Value* weights = product.inputs[1];
  Shape shape(weights->rank(), 1);
  (product.is<ir::MatMul>() ? shape.back() : shape.front()) = factors->shape.back();
  weights = rewriter.build().apply(op, {weights, reshaped(rewriter, factors, shape)});
  Value* result =
      rewriter.add(product.primitive, {product.inputs[0], weights}, product.output()->type());
  result->producer->origins = product.origins;
  return result;
}

/// Keeps a product in the form x w + bias while batch normalisation's steps are folded into it.
Value* fold_channel_op(Rewriter& rewriter, Node& node) {
  const std::optional<ChannelOp> outer = match_channel_op(rewriter, node.output());
  if (!outer) return nullptr;
  const bool scales = outer->op == Op::kMul || outer->op == Op::kDiv;
  ir::Builder& build = rewriter.build();
  if (const Node* product = scalable_product(rewriter, outer->x)) {
    if (scales) return scale_weights(rewriter, *product, outer->op, outer->constant);
    if (outer->op == Op::kAdd) return nullptr;
    return build.apply(Op::kAdd, {outer->x, build.apply(Op::kNeg, {outer->constant})});
  }
  const std::optional<ChannelOp> inner = match_channel_op(rewriter, outer->x);
  if (!inner || inner->op != Op::kAdd || !has_one_use(outer->x)) return nullptr;
  const Node* product = scalable_product(rewriter, inner->x);
  if (!product) return nullptr;
  Value* bias = build.apply(outer->op, {inner->constant, outer->constant});
  Value* x = scales ? scale_weights(rewriter, *product, outer->op, outer->constant) : inner->x;
  return build.apply(Op::kAdd, {x, bias});
}

/// Whether the node is x w or x w + bias, with constant weights and bias.
bool is_linear_layer(Rewriter& rewriter, const Node& node) {
  if (!node.is<ir::MatMul>() || !has_channel_weights(rewriter, node) ||
      !is_layer_float(node.inputs[1]->dtype) || node.output()->dtype != node.inputs[1]->dtype ||
      node.output()->users.empty() || rewriter.is_output(node.output())) {
    return false;
  }
  if (node.program.empty()) return true;
  const ir::Instruction& last = node.program.back();
  return node.program.size() == 3 && last.op == Op::kAdd && last.args[0] != last.args[1] &&
         node.inputs.size() == 3 && has_op(node.program, Op::kResult) &&
         node.inputs[2]->dtype == node.output()->dtype &&
         is_per_channel(rewriter, node.inputs[2], node.output());
}

/// Whether the node is a product of bytes whose epilogue reads only a constant for each channel.
bool is_scaled_layer(Rewriter& rewriter, const Node& node) {
  return node.is<ir::MatMul>() && has_channel_weights(rewriter, node) &&
         size_of(node.inputs[1]->dtype) == 1 && !node.output()->users.empty() &&
         !rewriter.is_output(node.output()) && !ir::uses_position(node.program) &&
         std::ranges::all_of(node.inputs | std::views::drop(2), [&](const Value* operand) {
           return is_per_channel(rewriter, operand, node.output());
         });
}

bool can_join(Rewriter& rewriter, const Node& a, const Node& b) {
  if (is_linear_layer(rewriter, a)) return is_linear_layer(rewriter, b);
  return is_scaled_layer(rewriter, a) && is_scaled_layer(rewriter, b) && a.program == b.program &&
         a.output()->dtype == b.output()->dtype &&
         std::ranges::equal(a.inputs, b.inputs, {}, &Value::dtype, &Value::dtype);
}

/// Null if no layer has one.
Value* joined_bias(Rewriter& rewriter, const std::vector<Node*>& layers) {
  if (std::ranges::all_of(layers, [](const Node* layer) { return layer->program.empty(); })) {
    return nullptr;
  }
  ir::Builder& build = rewriter.build();
  std::vector<Value*> parts;
  for (const Node* layer : layers) {
    const Value* output = layer->output();
    Shape row(output->rank(), 1);
    row.back() = output->shape.back();
    parts.push_back(layer->program.empty() ? build.broadcast(build.scalar(output->dtype, 0), row)
                                           : layer->inputs[2]);
  }
  return build.concat(std::move(parts), layers[0]->output()->rank() - 1);
}

/// Q, K and V in one product. The later siblings lose their users and go when they are visited.
Value* merge_sibling_layers(Rewriter& rewriter, Node& node) {
  if (!can_join(rewriter, node, node)) return nullptr;
  Value* x = node.inputs[0];
  std::vector<Node*> layers;
  std::ranges::copy_if(x->users, std::back_inserter(layers), [&](const Node* user) {
    const auto is_ready = [&](const Value* input) { return rewriter.is_ready(input); };
    return user->inputs[0] == x && can_join(rewriter, node, *user) && !is_ready(user->output()) &&
           std::ranges::all_of(user->inputs, is_ready);
  });
  if (layers.size() < 2 || std::ranges::count(layers, &node) == 0) return nullptr;
  std::ranges::stable_sort(layers, {}, [](const Node* layer) {
    return layer->origins.empty() ? -1 : layer->origins[0].index;
  });
  const auto joined = [&](std::size_t slot) {
    std::vector<Value*> parts;
    for (const Node* layer : layers) parts.push_back(layer->inputs[slot]);
    return rewriter.build().concat(std::move(parts), node.inputs[slot]->rank() - 1);
  };
  std::vector inputs{x, joined(1)};
  ir::Type type = node.output()->type();
  type.shape.back() = inputs[1]->shape.back();
  ir::Program epilogue;
  if (is_scaled_layer(rewriter, node)) {
    for (std::size_t slot = 2; slot < node.inputs.size(); ++slot) inputs.push_back(joined(slot));
    epilogue = node.program;
  } else if (Value* bias = joined_bias(rewriter, layers)) {
    inputs.push_back(bias);
    epilogue = {
        {.op = Op::kResult}, {.op = Op::kLoad, .slot = 2}, {.op = Op::kAdd, .args = {0, 1}}};
  }
  Value* merged = rewriter.add(ir::MatMul{}, std::move(inputs), type, std::move(epilogue));

  Value* own_part = nullptr;
  Dim start = 0;
  for (const Node* layer : layers) {
    const Dim width = layer->output()->shape.back();
    Value* part = rewriter.build().slice_axis(merged, merged->rank() - 1, start, width);
    start = start + width;
    merge_origins(*merged->producer, layer->origins);
    if (layer == &node) {
      own_part = part;
    } else {
      rewriter.graph().replace_uses(layer->output(), part);
    }
  }
  return own_part;
}

}  // namespace

RuleTable folding_rules() {
  static constexpr Rule kRules[] = {pad_into_conv, fold_narrow_conv, fold_channel_op};
  return kRules;
}

RuleTable sibling_rules() {
  static constexpr Rule kRules[] = {merge_sibling_layers};
  return kRules;
}

}  // namespace ingot::passes
