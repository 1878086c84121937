#include <algorithm>
#include <numeric>

#include "cuda/codegen/epilogue.h"
#include "cuda/tactics/families.h"

namespace ingot::cuda {
namespace {

/// With the longest last axis, and at least one.
plan::Step with_merged_axes(plan::Step step) {
  std::vector<plan::Layout*> layouts = {&step.outputs[0].layout};
  for (int slot = ir::own_input_count(step.primitive); slot < std::ssize(step.inputs); ++slot) {
    if (!ir::is_fetched(step.program, slot)) layouts.push_back(&step.inputs[slot].layout);
  }
  if (!ir::uses_position(step.program)) {
    plan::merge_axes(layouts, 0, static_cast<int>(layouts[0]->shape.size()));
  }
  return step;
}

Tactic map_tactic(const Problem& problem, const plan::Step& unmerged) {
  const plan::Step step = with_merged_axes(unmerged);
  const plan::Operand& output = step.outputs[0];
  const Dim count = element_count(output.layout.shape);
  // A small problem is quickest with the least work per thread.
  const std::int64_t per_thread = problem.usually(count) / (256 * problem.target.multiprocessors);
  int width =
      vector_width(output.layout, std::min(8, 16 / static_cast<int>(size_of(output.dtype))));
  while (width > 1 && width > per_thread) width /= 2;
  const int threads = per_thread < 32 ? 128 : 256;

  KernelWriter writer(problem, "map");
  write_epilogue(writer, step, width);
  return writer.finish(ceil_div(count, threads * width), threads);
}

}  // namespace

void add_map(const Problem& problem, Candidates& candidates) {
  if (!std::holds_alternative<ir::Map>(problem.step.primitive)) return;
  candidates.push_back({{"map"}, [&] { return map_tactic(problem, problem.step); }});
}

plan::Operand finish_after_library(const Problem& problem, std::int64_t scratch_bytes,
                                   Tactic& tactic) {
  const plan::Operand& output = problem.output();
  const DType dtype = problem.input(0).dtype;
  tactic.workspace_bytes = scratch_bytes;
  if (problem.step.program.empty() && output.dtype == dtype) return output;

  const auto element_bytes = static_cast<std::int64_t>(size_of(dtype));
  plan::Operand raw{kWorkspaceBuffer, dtype, output.layout};
  raw.layout.offset = scratch_bytes / element_bytes;
  tactic.workspace_bytes = scratch_bytes + element_count(raw.layout.shape) * element_bytes;

  plan::Step step = problem.step;
  step.primitive = ir::Map{};
  step.inputs[0] = step.inputs[1] = raw;
  if (step.program.empty()) step.program.push_back({ir::Op::kResult, ir::held_type(dtype)});
  for (ir::Instruction& instruction : step.program) {
    if (instruction.op == ir::Op::kResult) instruction = {ir::Op::kLoad, instruction.type};
  }
  tactic.kernel = map_tactic(problem, step).kernel;
  return raw;
}

}  // namespace ingot::cuda
