// Rules that write data movement as Maps, so that it fuses and needs no kernels of its own.
#include <algorithm>

#include "passes/formula.h"
#include "passes/rules.h"
#include "passes/views.h"

namespace ingot::passes {
namespace {

/// Every part costs each element a test, so longer Concats are done in stages.
constexpr std::ptrdiff_t kMostParts = 16;

template <class T>
const T* to_lower(Rewriter& rewriter, const Node& node) {
  const bool wanted = node.is<T>() && rewriter.options().compiles_maps &&
                      node.output()->dtype != DType::kString &&
                      !rewriter.is_constant(node.output());
  return wanted ? node.as<T>() : nullptr;
}

Value* lower_sizes(Rewriter& rewriter, Node& node) {
  const auto* sizes = to_lower<ir::Sizes>(rewriter, node);
  if (!sizes || sizes->values.empty()) return nullptr;
  const std::vector<Dim>& values = sizes->values;
  const DType dtype = node.output()->dtype;
  std::vector<Value*> parts;
  for (std::ptrdiff_t first = 0; first < std::ssize(values); first += kMostParts) {
    const std::ptrdiff_t count = std::min(kMostParts, std::ssize(values) - first);
    Formula formula({count});
    int result = formula.size(values[first]);
    for (int i = 1; i < count; ++i) {
      const int here = formula.apply(Op::kEqual, {formula.index(0), formula.size(i)});
      result = formula.apply(Op::kSelect, {here, formula.size(values[first + i]), result});
    }
    parts.push_back(add_map(rewriter, formula.finish(formula.cast(result, dtype)), dtype));
  }
  return reshaped(rewriter, rewriter.build().concat(std::move(parts), 0), node.output()->shape);
}

Value* concat_in_stages(Rewriter& rewriter, const std::vector<Value*>& parts, int axis) {
  std::vector<Value*> stages;
  for (auto first = parts.begin(); first != parts.end();) {
    const auto last = first + std::min(kMostParts, parts.end() - first);
    stages.push_back(rewriter.build().concat({first, last}, axis));
    first = last;
  }
  return rewriter.build().concat(std::move(stages), axis);
}

Value* lower_concat(Rewriter& rewriter, Node& node) {
  const auto* concat = to_lower<ir::Concat>(rewriter, node);
  if (!concat) return nullptr;
  const int axis = concat->axis;
  if (std::ssize(node.inputs) > kMostParts) return concat_in_stages(rewriter, node.inputs, axis);
  Formula formula(node.output()->shape);
  std::vector<int> position = formula.position();
  const int along = position[axis];
  std::optional<int> result;
  Dim start = 0;
  for (Value* part : node.inputs) {
    position[axis] = formula.apply(Op::kSub, {along, formula.size(start)});
    const int element = formula.fetch(Op::kFetchOrZero, part, position);
    const int earlier = formula.apply(Op::kLess, {along, formula.size(start)});
    result = result ? formula.apply(Op::kSelect, {earlier, *result, element}) : element;
    start = start + part->shape[axis];
  }
  return add_map(rewriter, formula.finish(result.value()), node.output()->dtype);
}

Value* lower_pad(Rewriter& rewriter, Node& node) {
  const auto* pad = to_lower<ir::Pad>(rewriter, node);
  if (!pad) return nullptr;
  Value* x = node.inputs[0];
  Formula formula(node.output()->shape);
  std::vector<int> position = formula.position();
  for (int axis = 0; axis < x->rank(); ++axis) {
    position[axis] = formula.apply(Op::kSub, {position[axis], formula.size(pad->before[axis])});
  }
  const int fill = formula.load(reshaped(rewriter, node.inputs[1], Shape(x->rank(), 1)));
  const int inside = formula.is_inside(position, x->shape);
  const int element = formula.fetch(Op::kFetchOrZero, x, position);
  const int result = formula.apply(Op::kSelect, {inside, element, fill});
  return add_map(rewriter, formula.finish(result), x->dtype);
}

Value* lower_gather(Rewriter& rewriter, Node& node) {
  const auto* gather = to_lower<ir::Gather>(rewriter, node);
  if (!gather) return nullptr;
  Value* data = node.inputs[0];
  Value* indices = node.inputs[1];
  Shape aligned(node.output()->rank(), 1);
  std::ranges::copy(indices->shape, aligned.begin() + gather->axis);
  Formula formula(node.output()->shape);
  const int given = formula.cast(formula.load(reshaped(rewriter, indices, aligned)), DType::kInt64);
  const int from_end = formula.apply(Op::kAdd, {given, formula.size(data->shape[gather->axis])});
  const int is_negative = formula.apply(Op::kLess, {given, formula.size(0)});
  std::vector<int> position = formula.position();
  const auto first = position.begin() + gather->axis;
  position.insert(position.erase(first, first + indices->rank()),
                  formula.apply(Op::kSelect, {is_negative, from_end, given}));
  return add_map(rewriter, formula.finish(formula.fetch(Op::kFetch, data, std::move(position))),
                 data->dtype);
}

}  // namespace

RuleTable lowering_rules() {
  static constexpr Rule kRules[] = {transposed_conv_as_conv, lower_sizes, lower_concat, lower_pad,
                                    lower_gather};
  return kRules;
}

}  // namespace ingot::passes
