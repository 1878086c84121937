#include "plan/weight_program.h"

#include <algorithm>
#include <utility>

namespace ingot::plan {

const ir::Value* capturing_input(const ir::Node& node, int input, const ir::Graph& region) {
  if (const auto* loop = node.as<ir::Loop>()) {
    return input >= 2 + loop->carried_count ? region.inputs[input].get() : nullptr;
  }
  return input >= 1 ? region.inputs[input - 1].get() : nullptr;
}

WeightProgram::WeightProgram(std::unique_ptr<const ir::Graph> graph) : graph_(std::move(graph)) {
  find_constants(*graph_);
}

void WeightProgram::find_constants(const ir::Graph& graph) {
  const auto known = [this](const ir::Value* value) { return is_constant(value); };
  for (const ir::Node& node : graph.nodes) {
    if (std::ranges::all_of(node.inputs, known) && eval::is_foldable(node)) {
      for (const auto& output : node.outputs) constants_.insert(output.get());
    }
    for (const ir::Graph* region : regions_of(node)) {
      capture_constants(node, *region);
      find_constants(*region);
    }
  }
}

void WeightProgram::capture_constants(const ir::Node& node, const ir::Graph& region) {
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    const ir::Value* inner = capturing_input(node, i, region);
    if (inner != nullptr && is_constant(node.inputs[i]) && inner->shape == node.inputs[i]->shape) {
      constants_.insert(inner);
      captures_[inner] = source_of(node.inputs[i]);
    }
  }
}

const ir::Value* WeightProgram::source_of(const ir::Value* value) const {
  const auto outer = captures_.find(value);
  return outer == captures_.end() ? value : outer->second;
}

Tensor WeightProgram::compute(const ir::Value* value) const {
  return eval::try_constant(*value, captures_).value();
}

Sources WeightProgram::sources(const ir::Value* value) const {
  Sources found;
  std::unordered_set<const ir::Node*> seen;
  for (std::vector pending{value}; !pending.empty();) {
    const ir::Node* node = source_of(pending.back())->producer;
    pending.pop_back();
    if (!seen.insert(node).second) continue;
    if (const auto* constant = node->as<ir::Constant>()) found.insert(constant->source.get());
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
  return found;
}

Weight WeightProgram::weight(const ir::Value* value) const {
  return {value->dtype, evaluate(value->shape, {}),
          [self = shared_from_this(), value] { return self->compute(value); },
          [self = shared_from_this(), value] { return self->sources(value); }};
}

}  // namespace ingot::plan
