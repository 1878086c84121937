#include "passes/overflow.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/elements.h"

namespace ingot::passes {
namespace {

/// For a node that has no program to hold the check.
void check_outputs(Rewriter& rewriter, Node& node) {
  rewriter.move_to(*std::next(node.position));
  rewriter.build().set_origins(node.origins);
  for (const auto& output : node.outputs) {
    if (!is_float(output->dtype) || output->users.empty()) continue;
    Value* checked = rewriter.build().apply(Op::kFinite, {output.get()});
    rewriter.graph().replace_uses(output.get(), checked);
    rewriter.graph().set_inputs(*checked->producer, {output.get()});
  }
}

}  // namespace

void add_range_probe(Rewriter& rewriter, Value* value, std::function<void(double)> report) {
  auto measure = [report = std::move(report)](std::span<const Tensor> inputs, const SymbolValues&) {
    float largest = 0;
    for (const float x : elements<float>(inputs[0])) {
      if (std::isfinite(x)) largest = std::max(largest, std::abs(x));
    }
    report(largest);
    return std::vector<Tensor>();
  };
  rewriter.build().add(ir::Opaque{"range", std::move(measure), false}, {value}, {});
}

void add_overflow_check(Rewriter& rewriter, Node& node, const std::vector<bool>& narrowed) {
  if (!node.is<ir::Map>() && !has_epilogue(node.primitive)) return check_outputs(rewriter, node);
  const auto own_end = narrowed.begin() + own_input_count(node.primitive);
  const bool result_is_suspect = std::find(narrowed.begin(), own_end, true) != own_end;
  ir::Program old = std::exchange(node.program, {});
  if (old.empty()) old.push_back({.op = Op::kResult});
  // Sources are checked, not the result, which may be infinite by design, as a masked score is.
  std::vector<int> places;
  for (ir::Instruction& step : old) {
    for (int& arg : step.args) arg = places[arg];
    node.program.push_back(step);
    if (step.op == Op::kResult ? result_is_suspect
                               : reads_operand(step.op) && narrowed[step.slot]) {
      node.program.push_back(
          {.op = Op::kFinite, .args = {static_cast<int>(node.program.size()) - 1}});
    }
    places.push_back(static_cast<int>(node.program.size()) - 1);
  }
}

}  // namespace ingot::passes
