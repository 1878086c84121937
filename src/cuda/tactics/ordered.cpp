// The primitives whose results depend on the order of elements.
#include "base/fail.h"
#include "cuda/codegen/kernel_writer.h"
#include "cuda/tactics/families.h"

namespace ingot::cuda {
namespace {

int rank_of(const plan::Operand& operand) { return static_cast<int>(operand.layout.shape.size()); }

KernelWriter writer_for(const Problem& problem, const char* name) {
  KernelWriter writer(problem, name);
  writer.type("Sum", ir::held_type(problem.input(0).dtype));
  writer.type("Y", problem.output().dtype);
  writer.pointer("x", problem.input(0));
  writer.pointer("y", problem.output());
  return writer;
}

Dim rows_of(const plan::Operand& x) { return extent(x.layout.shape, 0, rank_of(x) - 1); }

Tactic cumsum_tactic(const Problem& problem) {
  constexpr int kWarps = 4;
  const plan::Operand& x = problem.input(0);
  KernelWriter writer = writer_for(problem, "cumsum");
  writer.size("rows", rows_of(x));
  writer.size("columns", x.layout.shape.back());
  return writer.finish(ceil_div(rows_of(x), kWarps), 32 * kWarps);
}

Tactic top_k_tactic(const Problem& problem) {
  const plan::Operand& x = problem.input(0);
  const Dim& k = problem.output().layout.shape.back();
  KernelWriter writer = writer_for(problem, "top_k");
  writer.constant("kLargest", std::get<ir::TopK>(problem.step.primitive).largest);
  writer.pointer("indices", problem.output(1));
  writer.pointer("chosen", {kWorkspaceBuffer, DType::kInt32});
  writer.size("columns", x.layout.shape.back());
  writer.size("k", k);
  Tactic tactic =
      writer.finish(rows_of(x), problem.usually(x.layout.shape.back()) > 1024 ? 1024 : 128);
  tactic.workspace_bytes = rows_of(x) * k * sizeof(int);
  return tactic;
}

Tactic scatter_tactic(const Problem& problem) {
  constexpr int kThreads = 1024;
  const plan::Operand& x = problem.input(0);
  const plan::Operand& updates = problem.input(1);
  KernelWriter writer = writer_for(problem, "scatter");
  writer.constant("kCombine",
                  static_cast<int>(std::get<ir::Scatter>(problem.step.primitive).combine));
  writer.pointer("updates", updates);
  writer.size("size", element_count(x.layout.shape));
  writer.size("update_count", element_count(updates.layout.shape));
  writer.offset_function("x_offset", x.layout, 0, rank_of(x));
  writer.offset_function("update_offset", updates.layout, 0, rank_of(updates));
  std::string axes;
  for (int axis = 0; axis < rank_of(x); ++axis) {
    const std::string name = fmt::format("position{}", axis);
    writer.pointer(name, problem.input(2 + axis));
    writer.offset_function(name + "_offset", problem.input(2 + axis).layout, 0, rank_of(updates));
    axes += fmt::format(
        "    at = {0}[{0}_offset(i)];\n"
        "    if (at >= {1}) return report_out_of_range(), -1;\n"
        "    target = target * {1} + at;\n",
        name, writer.size_code(x.layout.shape[axis], "u32"));
  }
  writer.member("INLINE int target_of(int i) const {\n    u64 at;\n    int target = 0;\n" + axes +
                "    return target;\n  }");
  return writer.finish(
      min(ceil_div(element_count(x.layout.shape), kThreads), problem.target.multiprocessors),
      kThreads);
}

}  // namespace

void add_ordered(const Problem& problem, Candidates& candidates) {
  const ir::Primitive& primitive = problem.step.primitive;
  if (std::holds_alternative<ir::CumSum>(primitive)) {
    candidates.push_back({{"cumsum"}, [&] { return cumsum_tactic(problem); }});
  } else if (std::holds_alternative<ir::TopK>(primitive)) {
    candidates.push_back({{"top_k"}, [&] { return top_k_tactic(problem); }});
  } else if (std::holds_alternative<ir::Scatter>(primitive)) {
    candidates.push_back({{"scatter"}, [&] { return scatter_tactic(problem); }});
  }
}

}  // namespace ingot::cuda
