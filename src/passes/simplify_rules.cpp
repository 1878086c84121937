// Rules that turn small constants into literals and drop work that changes nothing.
#include <algorithm>
#include <cstring>

#include "base/elements.h"
#include "eval/eval.h"
#include "passes/assumption.h"
#include "passes/formula.h"
#include "passes/match.h"
#include "passes/quantized.h"
#include "passes/rules.h"
#include "passes/views.h"

namespace ingot::passes {
namespace {

/// A scalar, or a short list of positions, truths or zero points: what a graph is wired with,
/// rather than trained in.
bool is_structure(const Options& options, const Value* value) {
  constexpr std::int64_t kMostElements = 4096;
  constexpr std::int64_t kMostZeroPoints = 1 << 18;
  const Node* constant = made_by<ir::Constant>(value);
  if (!constant || value->dtype == DType::kString ||
      (options.is_data && options.is_data(*constant->as<ir::Constant>()->source))) {
    return false;
  }
  const std::int64_t count = element_count(value->shape).value();
  if (count <= 1) return count == 1;
  if (is_integer(value->dtype) && size_of(value->dtype) == 1) {
    return value->rank() == 1 && count <= kMostZeroPoints;
  }
  return (value->dtype == DType::kBool || value->dtype == DType::kInt64) && count <= kMostElements;
}

Value* add_splat(Rewriter& rewriter, ir::Instruction source, const Value* like) {
  Value* one =
      rewriter.add(ir::Map{}, {}, {like->dtype, Shape(like->rank(), 1)}, {std::move(source)});
  return repeated(rewriter, one, like->shape);
}

/// Such as a mask's "position >= 0".
bool is_test_of_structure(const Options& options, const Node& node) {
  if (node.output()->dtype != DType::kBool) return false;
  for (const Op op : {Op::kLess, Op::kLessEqual, Op::kEqual}) {
    const std::vector<Value*> sides = operands_of(node.output(), op);
    for (int side = 0; side < sides.size(); ++side) {
      if (is_structure(options, sides[side]) && sides[side]->shape == node.output()->shape &&
          literal_of(sides[1 - side])) {
        return true;
      }
    }
  }
  return false;
}

Value* uniform_constant_to_literal(Rewriter& rewriter, Node& node) {
  Value* value = node.output();
  const Options& options = rewriter.options();
  if (!is_structure(options, value) && !is_test_of_structure(options, node)) return nullptr;
  const std::optional<Tensor> tensor = eval::try_constant(*value);
  if (!tensor) return nullptr;
  const std::size_t size = size_of(value->dtype);
  const std::byte* bytes = bytes_of(*tensor);
  if (std::memcmp(bytes, bytes + size, tensor->byte_size() - size) != 0) return nullptr;
  ir::Instruction literal{.type = ir::held_type(value->dtype)};
  if (is_float(value->dtype)) {
    literal.real = to_doubles(*tensor)[0];
  } else {
    literal.integer = to_integers(*tensor)[0];
  }
  return add_splat(rewriter, std::move(literal), value);
}

/// A refit may replace zero points, but those that are 0 are likely to stay so.
Value* unshifted_zero_points_to_literal(Rewriter& rewriter, Node& node) {
  Value* value = node.output();
  const auto is_quantized = [](const Node* user) {
    return std::ranges::any_of(user->origins, [](const ir::Origin& origin) {
      return is_quantized_operator(origin.op_type);
    });
  };
  if (!node.is<ir::Constant>() || !is_byte(value->dtype) || value->rank() > 1 ||
      std::ranges::none_of(value->users, is_quantized)) {
    return nullptr;
  }
  const auto kind = element_count(value->shape) == 1 ? Assumption::Kind::kUnshifted
                                                     : Assumption::Kind::kSymmetricWeights;
  if (!is_filled_with(rewriter, value, 0, kind)) return nullptr;
  return add_splat(rewriter, ir::integer_literal(value->dtype, 0), value);
}

Value* uniform_sizes_to_map(Rewriter& rewriter, Node& node) {
  const auto* sizes = node.as<ir::Sizes>();
  if (!sizes || sizes->values.empty() ||
      std::ranges::count(sizes->values, sizes->values[0]) != std::ssize(sizes->values)) {
    return nullptr;
  }
  Formula formula(node.output()->shape);
  const int result = formula.cast(formula.size(sizes->values[0]), node.output()->dtype);
  return add_map(rewriter, formula.finish(result), node.output()->dtype);
}

/// Arithmetic on scalars, such as the square root of a head's size, becomes one literal.
Value* fold_splats(Rewriter& rewriter, Node& node) {
  if (!node.is<ir::Map>() || node.inputs.empty() || !std::ranges::all_of(node.inputs, literal_of) ||
      has_op(node.program, Op::kFetch) || has_op(node.program, Op::kFetchOrZero)) {
    return nullptr;
  }
  Formula formula(node.output()->shape);
  int result = formula.copy(expression_of(node), [&](const ir::Instruction& instruction) {
    return instruction.op == Op::kLoad
               ? std::optional(formula.add(*literal_of(node.inputs[instruction.slot])))
               : std::nullopt;
  });
  if (formula[result].op == Op::kLiteral) result = formula.cast(result, node.output()->dtype);
  return add_map(rewriter, formula.finish(result), node.output()->dtype);
}

/// Loaded operands and an attention's bias repeat their axes of 1 by themselves.
Value* strip_broadcasts(Rewriter& rewriter, Node& node) {
  if (node.program.empty() && !node.is<ir::Attention>()) return nullptr;
  const int first = node.is<ir::Attention>() ? 3 : own_input_count(node.primitive);
  std::vector<Value*> inputs = node.inputs;
  for (int slot = first; slot < inputs.size(); ++slot) {
    if (made_by<ir::Broadcast>(inputs[slot]) && !is_fetched(node.program, slot)) {
      inputs[slot] = before_broadcast(inputs[slot]);
    }
  }
  if (inputs == node.inputs) return nullptr;
  return rewriter.add(node.primitive, std::move(inputs), node.output()->type(), node.program);
}

/// A Map need not compute along an axis that nothing in it varies along.
Value* shrink_map(Rewriter& rewriter, Node& node) {
  if (!node.is<ir::Map>()) return nullptr;
  const Shape& whole = node.output()->shape;
  Shape shape(whole.size(), 1);
  for (const ir::Instruction& instruction : node.program) {
    if (instruction.op == Op::kIndex) shape[instruction.slot] = whole[instruction.slot];
    for (int axis = 0; instruction.op == Op::kLoad && axis < shape.size(); ++axis) {
      if (node.inputs[instruction.slot]->shape[axis] != 1) shape[axis] = whole[axis];
    }
  }
  // A fetch that an empty Map would never make must not be made: it may fail.
  for (int axis = 0; axis < shape.size() && shape != whole; ++axis) {
    const bool guards =
        whole[axis].bounds().least < 1 && std::ranges::count(shape, whole[axis]) == 0;
    if (guards && has_op(node.program, Op::kFetch)) shape[axis] = whole[axis];
  }
  if (shape == whole) return nullptr;
  Expression expression = expression_of(node);
  expression.shape = std::move(shape);
  return repeated(rewriter, add_map(rewriter, std::move(expression), node.output()->dtype), whole);
}

Value* drop_empty_parts(Rewriter& rewriter, Node& node) {
  const auto* concat = node.as<ir::Concat>();
  if (!concat) return nullptr;
  std::vector<Value*> parts = node.inputs;
  std::erase_if(parts, [&](const Value* part) { return part->shape[concat->axis] == 0; });
  if (parts.size() <= 1) return parts.empty() ? node.inputs[0] : parts[0];
  if (parts == node.inputs) return nullptr;
  return rewriter.add(*concat, std::move(parts), node.output()->type());
}

Value* gather_one_to_slice(Rewriter& rewriter, Node& node) {
  const auto* gather = node.as<ir::Gather>();
  const ir::Instruction* literal = gather ? literal_of(node.inputs[1]) : nullptr;
  if (!literal || element_count(node.inputs[1]->shape) != 1) return nullptr;
  const std::int64_t index = literal->integer;
  const Dim& length = node.inputs[0]->shape[gather->axis];
  const Dim inside = less(index < 0 ? -(index + 1) : index, length);
  if (inside == 0 || (index < 0 && !is_signed(literal->type))) return nullptr;
  rewriter.build().require(inside, "index {} is outside an axis of size {}", {index, length});
  const Dim start = index < 0 ? length + index : index;
  return reshaped(rewriter, rewriter.build().slice_axis(node.inputs[0], gather->axis, start, 1),
                  node.output()->shape);
}

}  // namespace

RuleTable simplify_rules() {
  static constexpr Rule kRules[] = {uniform_constant_to_literal,
                                    unshifted_zero_points_to_literal,
                                    uniform_sizes_to_map,
                                    fold_splats,
                                    strip_broadcasts,
                                    shrink_map,
                                    drop_empty_parts,
                                    gather_one_to_slice};
  return kRules;
}

}  // namespace ingot::passes
