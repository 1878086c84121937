#include "cpu/scalar_weights.h"

#include <algorithm>
#include <optional>
#include <ranges>

#include "base/checked.h"
#include "base/elements.h"

namespace ingot::cpu {
namespace {

bool has_bytes(const plan::Step& step) {
  const auto is_byte = [](DType type) { return is_integer(type) && size_of(type) == 1; };
  return std::ranges::any_of(step.inputs, is_byte, &plan::Operand::dtype) ||
         std::ranges::any_of(step.program, is_byte, &ir::Instruction::type);
}

std::optional<int> scalar_weight(const plan::Plan& plan, const plan::Operand& operand) {
  const plan::Buffer& buffer = plan.buffers[operand.buffer];
  if (buffer.kind != plan::Buffer::Kind::kWeight) return std::nullopt;
  const bool is_scalar = checked_count(plan.weights[buffer.index].shape) == 1;
  return is_scalar ? std::optional(buffer.index) : std::nullopt;
}

void drop_input(plan::Step& step, int slot) {
  step.inputs.erase(step.inputs.begin() + slot);
  for (ir::Instruction& instruction : step.program) {
    if (ir::reads_operand(instruction.op) && instruction.slot > slot) --instruction.slot;
  }
}

}  // namespace

ScalarWeights::ScalarWeights(plan::Plan& plan) {
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    plan::Step& step = plan.steps[i];
    if (step.program.empty() || !has_bytes(step)) continue;
    const int first = ir::own_input_count(step.primitive);
    for (int slot = static_cast<int>(step.inputs.size()) - 1; slot >= first; --slot) {
      const std::optional<int> weight = scalar_weight(plan, step.inputs[slot]);
      if (!weight || ir::is_fetched(step.program, slot)) continue;
      for (std::size_t j = 0; j < step.program.size(); ++j) {
        ir::Instruction& load = step.program[j];
        if (load.op != ir::Op::kLoad || load.slot != slot) continue;
        load = {.op = ir::Op::kLiteral, .type = load.type};
        places_[*weight].push_back({i, j});
      }
      drop_input(step, slot);
    }
  }
  refresh(plan, places_ | std::views::keys | std::ranges::to<std::vector>());
}

bool ScalarWeights::has_any(std::span<const int> weights) const {
  return std::ranges::any_of(weights, [this](int weight) { return places_.contains(weight); });
}

void ScalarWeights::refresh(plan::Plan& plan, std::span<const int> weights) const {
  for (const int weight : weights) {
    const auto found = places_.find(weight);
    if (found == places_.end()) continue;
    const Tensor value = plan.weights[weight].compute();
    for (const auto& [step, instruction] : found->second) {
      ir::Instruction& literal = plan.steps[step].program[instruction];
      if (is_float(literal.type)) {
        literal.real = to_doubles(value)[0];
      } else {
        literal.integer = to_integers(value)[0];
      }
    }
  }
}

}  // namespace ingot::cpu
