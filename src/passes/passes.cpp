#include "passes/passes.h"

#include <cstdio>
#include <cstdlib>

#include "passes/rules.h"

namespace ingot::passes {
namespace {

void optimize_graph(ir::Graph& graph, const Options& options) {
  for (Node& node : graph.nodes) {
    copy_constants_into_regions(node);
    for (ir::Graph* region : regions_of(node)) optimize_graph(*region, options);
    drop_unused_captures(graph, node);
  }

  Rewriter rewriter(graph, options);
  rewriter.remove_dead_code();
  // Patterns are matched while each Map still holds one operation.
  rewriter.apply(
      {view_rules(), simplify_rules(), layout_rules(), composite_rules(), attention_rules()});
  rewriter.apply(
      {view_rules(), simplify_rules(), quantized_rules(), folding_rules(), requantize_rules()});
  rewriter.apply({view_rules(), simplify_rules(), lowering_rules(), fusion_rules()});
  rewriter.hoist_constants();
  rewriter.apply({view_rules(), causal_rules(), sibling_rules(), final_layout_rules()});
  rewriter.remove_dead_code();
  if (options.precision == Precision::kFp16 || options.precision == Precision::kBf16) {
    narrow_storage(rewriter,
                   options.precision == Precision::kFp16 ? DType::kFloat16 : DType::kBfloat16);
    rewriter.apply({});
  }
  rewriter.finish();
}

}  // namespace

void optimize(ir::Graph& graph, const Options& options) {
  ir::verify(graph);
  optimize_graph(graph, options);
  if (std::getenv("INGOT_DUMP_IR") != nullptr) std::fputs(to_text(graph).c_str(), stderr);
  ir::verify(graph);
}

}  // namespace ingot::passes
