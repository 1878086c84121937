// Judges a back end against the reference evaluator.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "eval/eval.h"
#include "passes/passes.h"
#include "plan/schedule.h"
#include "support/tensors.h"

namespace ingot::test {

/// A copy of a graph, optimised for a back end and compiled, to be run at any number of shapes.
/// The graph and the back end must outlive it.
class Compiled {
 public:
  /// Tunes for the shapes of `usual_inputs`.
  Compiled(plan::Backend& backend, const ir::Graph& graph, const std::vector<Tensor>& usual_inputs,
           plan::TuningCache tuning = {})
      : tuning(std::move(tuning)),
        graph_(graph),
        schedule_(optimized(graph, backend), backend, symbols_of(usual_inputs), this->tuning),
        queue_(backend.make_queue()) {}

  std::vector<plan::LayerReport> describe() const { return schedule_.describe(); }

  /// Takes and returns host tensors.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs) {
    SymbolValues symbols = symbols_of(inputs);
    queue_->begin(std::nullopt);
    return queue_->to_host(schedule_.run(*queue_, symbols, inputs));
  }

  /// Also expects that the device ran every layer itself.
  void expect_matches_reference(const std::vector<Tensor>& inputs, double tolerance) {
    for (const plan::LayerReport& layer : describe()) {
      EXPECT_FALSE(layer.on_reference)
          << layer.step.kind << " fell back to the reference evaluator";
    }
    const std::vector<Tensor> expected = eval::run_graph(graph_, inputs);
    const std::vector<Tensor> actual = run(inputs);
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(is_close(actual[i], expected[i], tolerance)) << "output " << i << " of\n"
                                                               << layers();
    }
  }

  /// What the back end chose.
  plan::TuningCache tuning;

 private:
  static std::unique_ptr<ir::Graph> optimized(const ir::Graph& graph,
                                              const plan::Backend& backend) {
    std::unique_ptr<ir::Graph> copy = clone(graph);
    passes::optimize(*copy, backend.pass_options());
    return copy;
  }

  SymbolValues symbols_of(const std::vector<Tensor>& inputs) const {
    SymbolValues symbols;
    eval::bind_inputs(graph_, inputs, symbols);
    return symbols;
  }

  std::string layers() const {
    std::string text;
    for (const plan::LayerReport& layer : describe()) {
      text += "  " + layer.step.kind + " (" + layer.step.tactic + ") -> " + layer.output + "\n";
    }
    return text;
  }

  const ir::Graph& graph_;
  plan::Schedule schedule_;
  std::unique_ptr<plan::Queue> queue_;
};

/// Returns the layers that ran, for tests of which tactic was chosen.
inline std::vector<plan::LayerReport> expect_matches_reference(plan::Backend& backend,
                                                               const ir::Graph& graph,
                                                               const std::vector<Tensor>& inputs,
                                                               double tolerance) {
  Compiled compiled(backend, graph, inputs);
  compiled.expect_matches_reference(inputs, tolerance);
  return compiled.describe();
}

}  // namespace ingot::test
