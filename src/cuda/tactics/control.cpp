#include <numeric>

#include "base/fail.h"
#include "cuda/codegen/kernel_writer.h"
#include "cuda/tactics/families.h"

namespace ingot::cuda {
namespace {

Tactic control_tactic(const Problem& problem) {
  constexpr int kThreads = 256;
  const plan::Step& step = problem.step;
  const int copies = static_cast<int>(step.outputs.size()) - 1;
  const int conditions = static_cast<int>(step.inputs.size()) - copies;
  KernelWriter writer(problem, "control");
  writer.constant("kControl", static_cast<int>(step.control));
  writer.constant("kIsLoop", std::holds_alternative<ir::Loop>(step.primitive));
  writer.pointer("state", problem.output());
  writer.pointer("condition", {kConditionHandle, DType::kUint8});
  writer.pointer("go", conditions > 0 ? problem.input(0) : problem.output());
  writer.pointer("limit", conditions > 1 ? problem.input(1) : problem.output());

  std::string loops;
  Dim most_vectors = 1;
  for (int i = 0; i < copies; ++i) {
    const plan::Operand& source = problem.input(conditions + i);
    const plan::Operand& target = problem.output(1 + i);
    const Dim count = element_count(source.layout.shape);
    const std::int64_t width =
        std::gcd(std::gcd(count.known_factor(), source.layout.offset.known_factor()),
                 16 / static_cast<std::int64_t>(size_of(source.dtype)));
    const bool stacks = target.layout.shape.size() > source.layout.shape.size();
    writer.pointer(fmt::format("from{}", i), source);
    writer.pointer(fmt::format("to{}", i), target);
    const std::string size = writer.size_code(count, "u32");
    loops += fmt::format(
        "    for (u32 i = first * {1}; i < {2} && {3}; i += step * {1}) {{\n"
        "      copy_vector<{1}>(to{0} + {4}i, from{0} + i);\n    }}\n",
        i, width, size, stacks ? "trip < " + writer.size_code(target.layout.shape[0]) : "true",
        stacks ? "trip * " + size + " + " : "");
    most_vectors = max(most_vectors, ceil_div(count, width));
  }
  writer.member("INLINE void copy_values(u32 first, u32 step, i64 trip) const {\n" + loops + "  }");
  Tactic tactic = writer.finish(
      min(ceil_div(most_vectors, 2 * kThreads), 8 * problem.target.multiprocessors), kThreads);
  tactic.kernel->can_overlap = false;
  return tactic;
}

}  // namespace

void add_control(const Problem& problem, Candidates& candidates) {
  if (problem.step.control == plan::Control::kNone) return;
  candidates.push_back({{"control"}, [&] { return control_tactic(problem); }});
}

}  // namespace ingot::cuda
