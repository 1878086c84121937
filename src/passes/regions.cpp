// What a branch or a loop captures.
#include <algorithm>

#include "passes/rules.h"

namespace ingot::passes {
namespace {

int first_capture(const Node& node) {
  return node.is<ir::If>() ? 1 : 2 + node.as<ir::Loop>()->carried_count;
}

/// A branch does not take the condition.
int region_slot(const Node& node, int slot) { return node.is<ir::If>() ? slot - 1 : slot; }

}  // namespace

void copy_constants_into_regions(Node& node) {
  for (ir::Graph* region : regions_of(node)) {
    for (int slot = first_capture(node); slot < node.inputs.size(); ++slot) {
      const Node* source = node.inputs[slot]->producer;
      Value* captured = region->inputs[region_slot(node, slot)].get();
      const bool is_source = source && source->inputs.empty() && !source->is<ir::Opaque>();
      if (!is_source || captured->shape != source->output()->shape) continue;
      Node& copy = region->insert(region->nodes.begin(), source->primitive, {}, {captured->type()},
                                  source->program);
      copy.origins = source->origins;
      region->replace_uses(captured, copy.output());
    }
  }
}

void drop_unused_captures(ir::Graph& graph, Node& node) {
  const std::vector<ir::Graph*> regions = regions_of(node);
  if (regions.empty()) return;
  std::vector<Value*> inputs = node.inputs;
  for (int slot = first_capture(node); slot < inputs.size(); ++slot) {
    const bool needed = std::ranges::any_of(regions, [&](const ir::Graph* region) {
      const Value* captured = region->inputs[region_slot(node, slot)].get();
      const bool may_bind = !region->input_symbols.empty() && !is_constant(captured->shape);
      return may_bind || !captured->users.empty() || region->is_output(captured);
    });
    if (needed) continue;
    inputs[slot] = nullptr;
    for (ir::Graph* region : regions) region->inputs[region_slot(node, slot)].reset();
  }
  for (ir::Graph* region : regions) std::erase(region->inputs, nullptr);
  std::erase(inputs, nullptr);
  graph.set_inputs(node, std::move(inputs));
}

}  // namespace ingot::passes
