#include "cuda/tasks.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/fail.h"

namespace ingot::cuda {
namespace {

std::string key_of(const Problem& problem) {
  const plan::Step& step = problem.step;
  std::string text = name_of(problem.precision) + (problem.is_usual ? "" : "rare") +
                     ir::to_text(step.program) + ingot::to_text(ir::attributes_of(step.primitive));
  for (const plan::Operand& operand : operands_of(step)) {
    const plan::Layout& layout = operand.layout;
    text += fmt::format("{} {} {} {} {}", name_of(operand.dtype), problem.is_weight(operand),
                        ingot::to_text(layout.shape), ingot::to_text(layout.strides),
                        ingot::to_text(evaluate(layout.shape, problem.usual)));
  }
  return fmt::format("{}/{}/{:016x}", problem.target.name, ir::name_of(step.primitive),
                     XXH3_64bits(text.data(), text.size()));
}

}  // namespace

Task::Task(const Problem& usual, SizeClass sizes)
    : sizes(std::move(sizes)),
      problem{usual.plan,   usual.step,      this->sizes.typical,
              usual.target, usual.precision, this->sizes.typical == usual.usual},
      candidates(candidates_for(problem)),
      key(key_of(problem)) {}

std::deque<Task> tasks_of(const plan::Plan& plan, const SymbolValues& usual, const Target& target,
                          Precision precision) {
  std::deque<Task> tasks;
  for (const plan::Step& step : plan.steps) {
    const Problem problem{plan, step, usual, target, precision};
    for (SizeClass& sizes : size_classes(problem)) tasks.emplace_back(problem, std::move(sizes));
  }
  return tasks;
}

}  // namespace ingot::cuda
