// Rules that run a node in the layout in which its main input was computed.
#include <algorithm>

#include "passes/reindex.h"
#include "passes/rules.h"

namespace ingot::passes {
namespace {

const Axes* permutation_of(Rewriter& rewriter, const Value* value) {
  const Node* transpose = made_by<ir::Transpose>(value);
  if (!transpose || rewriter.is_constant(value)) return nullptr;
  return &transpose->as<ir::Transpose>()->permutation;
}

/// The input whose layout the node follows: the latest computed. Transposing the node does not
/// change this choice, so the rules cannot go back and forth.
int leading_slot(Rewriter& rewriter, const Node& node) {
  const Value* output = node.output();
  int leader = -1;
  for (int slot = 0; slot < node.inputs.size(); ++slot) {
    const Value* input = node.inputs[slot];
    const bool any_size = node.is<ir::Concat>() || is_fetched(node.program, slot);
    const bool spans = any_size ? input->rank() == output->rank() : input->shape == output->shape;
    if (!spans || rewriter.is_constant(input)) continue;
    if (leader < 0 || rewriter.depth(input) > rewriter.depth(node.inputs[leader])) leader = slot;
  }
  return leader;
}

Value* sink_through_map(Rewriter& rewriter, Node& node) {
  if (!node.is<ir::Map>() || std::ranges::none_of(node.inputs, made_by<ir::Transpose>)) {
    return nullptr;
  }
  const int leader = leading_slot(rewriter, node);
  const Axes* permutation = leader < 0 ? nullptr : permutation_of(rewriter, node.inputs[leader]);
  if (!permutation) return nullptr;
  const Axes back = inverse(*permutation);
  Expression expression = expression_of(node);
  if (is_fetched(node.program, leader)) {
    expression.operands[leader] = node.inputs[leader]->producer->inputs[0];
    for (ir::Instruction& instruction : expression.program) {
      if (!reads_operand(instruction.op) || instruction.slot != leader) continue;
      const std::vector<int> position = instruction.args;
      for (int axis = 0; axis < back.size(); ++axis) instruction.args[axis] = position[back[axis]];
    }
  }
  Value* map = add_map(rewriter, transposed(rewriter, expression, back), node.output()->dtype);
  return rewriter.build().transpose(map, *permutation);
}

/// The primitive with its axes renumbered for the input of a transpose, if it can be.
std::optional<ir::Primitive> before_transpose(const Node& node, const Axes& permutation) {
  if (const auto* concat = node.as<ir::Concat>()) return ir::Concat{permutation[concat->axis]};
  if (const auto* gather = node.as<ir::Gather>()) {
    if (node.inputs[1]->rank() != 1) return std::nullopt;
    return ir::Gather{permutation[gather->axis]};
  }
  if (const auto* pad = node.as<ir::Pad>()) {
    const Axes back = inverse(permutation);
    return ir::Pad{permuted(pad->before, back), permuted(pad->after, back)};
  }
  if (node.is<ir::Reduce>()) {
    ir::Reduce reduce = *node.as<ir::Reduce>();
    for (int& axis : reduce.axes) axis = permutation[axis];
    std::ranges::sort(reduce.axes);
    return reduce;
  }
  return std::nullopt;
}

Value* sink_through_axes(Rewriter& rewriter, Node& node) {
  // An output that is joined in another layout, as a cache would be, is then copied once more.
  if (node.inputs.empty() || (node.is<ir::Concat>() && rewriter.is_output(node.output()))) {
    return nullptr;
  }
  const int leader = node.is<ir::Concat>() ? leading_slot(rewriter, node) : 0;
  const Axes* permutation = leader < 0 ? nullptr : permutation_of(rewriter, node.inputs[leader]);
  auto primitive = permutation ? before_transpose(node, *permutation) : std::nullopt;
  if (!primitive) return nullptr;
  const Axes back = inverse(*permutation);
  std::vector<Value*> inputs = node.inputs;
  for (int slot = 0; slot < (node.is<ir::Concat>() ? inputs.size() : 1); ++slot) {
    inputs[slot] = rewriter.build().transpose(inputs[slot], back);
  }
  Value* result = rewriter.add(std::move(*primitive), std::move(inputs),
                               {node.output()->dtype, permuted(node.output()->shape, back)});
  return rewriter.build().transpose(result, *permutation);
}

/// A transpose that met no inverse would be a copy of its own; the Map before it can do that copy.
/// So can one whose broadcast is an output.
Value* write_view_directly(Rewriter& rewriter, Node& node) {
  const bool copies =
      node.is<ir::Transpose>() || (node.is<ir::Broadcast>() && rewriter.is_output(node.output()));
  const Node* map = copies ? made_by<ir::Map>(node.inputs[0]) : nullptr;
  if (!map || !has_one_use(map->output()) || rewriter.is_constant(map->output())) return nullptr;
  std::optional<Expression> expression = through_view(rewriter, expression_of(*map), node);
  return expression ? add_map(rewriter, std::move(*expression), node.output()->dtype) : nullptr;
}

}  // namespace

RuleTable layout_rules() {
  static constexpr Rule kRules[] = {sink_through_map, sink_through_axes};
  return kRules;
}

RuleTable final_layout_rules() {
  static constexpr Rule kRules[] = {write_view_directly};
  return kRules;
}

}  // namespace ingot::passes
