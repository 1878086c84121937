#include "plan/control.h"

#include <ranges>

#include "eval/eval.h"

namespace ingot::plan {

int partner_of(std::span<const Control> steps, int index, int direction) {
  for (int depth = 0;;) {
    const Control control = steps[index += direction];
    if (control == Control::kElse && depth == 0) return index;
    if (opens_region(control)) depth += direction;
    if (closes_region(control)) depth -= direction;
    if (depth < 0) return index;
  }
}

std::optional<Error> refusal_at(const Step& step, const SymbolValues& symbols) try {
  if (step.requirements.empty()) return std::nullopt;
  SymbolValues values = symbols;
  for (const ir::Node* requirement : step.requirements) eval::run_node(*requirement, {}, values);
  return std::nullopt;
} catch (const Error& error) {
  return error;
}

std::vector<ReachedStep> reached_steps(const Plan& plan, const SymbolValues& symbols) {
  const auto controls =
      plan.steps | std::views::transform(&Step::control) | std::ranges::to<std::vector>();
  std::vector<ReachedStep> reached;
  for (int index = 0; index < std::ssize(controls); ++index) {
    if (controls[index] != Control::kRefusal) {
      reached.push_back({index, controls[index]});
    } else if (refusal_at(plan.steps[index], symbols)) {
      const int end = partner_of(controls, index, 1);
      reached.push_back({index, controls[end]});
      index = end;
    }
  }
  return reached;
}

}  // namespace ingot::plan
