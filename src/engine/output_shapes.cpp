// The shapes that a run would give, from the shape expressions alone.
#include <algorithm>

#include "engine/core.h"
#include "engine/faults.h"
#include "engine/guarded.h"
#include "eval/eval.h"

namespace ingot {
namespace {

void check_all_given(const engine::StatePairs& pairs, const SymbolValues& symbols) {
  engine::Faults faults;
  for (const onnx::TensorInfo& input : pairs.inputs()) {
    if (engine::is_bound(input.shape, symbols)) continue;
    faults.add(ErrorCode::kInvalidValue, "the shape of input '{}' is missing; expected {}",
               input.name, to_text(input.shape));
  }
  faults.throw_if_any();
}

/// Those that a run would make before it has seen any data.
void make_checks(const ir::Graph& graph, SymbolValues& symbols) {
  for (const ir::Node& node : graph.nodes) {
    if (node.is<ir::Require>() && engine::is_bound(dims_of(node), symbols)) {
      eval::run_node(node, {}, symbols);
    }
  }
}

TensorSpec evaluated(const onnx::TensorInfo& output, const SymbolValues& symbols) {
  TensorSpec spec{output.name, output.dtype};
  Shape known;
  for (const Dim& size : output.shape) {
    if (engine::is_bound({size}, symbols)) {
      const Dim& value = known.emplace_back(size.evaluate(symbols));
      spec.shape.push_back({value.value(), value.text()});
    } else {
      spec.shape.push_back({std::nullopt, size.text()});
    }
  }
  element_count(known);  // Throws on overflow.
  return spec;
}

}  // namespace

std::vector<TensorSpec> Engine::output_shapes(const InputShapes& shapes) const {
  return engine::guarded([&] {
    ShapeHints hints;
    NamedTensors names;
    for (const auto& [name, shape] : shapes) {
      hints[name] = {shape, shape, shape};
      names.push_back({name});
    }
    const engine::CompiledModel& compiled = core_->compiled_for(names);
    const engine::StatePairs pairs(compiled.signature(), core_->options().state);
    SymbolValues symbols = compiled.signature().match_hints(hints, "input");
    check_all_given(pairs, symbols);
    make_checks(compiled.schedule().graph(), symbols);
    std::vector<TensorSpec> specs;
    for (const onnx::TensorInfo& output : pairs.outputs()) {
      specs.push_back(evaluated(output, symbols));
    }
    return specs;
  });
}

}  // namespace ingot
