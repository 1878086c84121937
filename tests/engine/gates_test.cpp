// Each probe passes on the real feature, and fails when that is broken.
#include <gmock/gmock.h>

#include "engine/gates/gate.h"

namespace ingot::gates {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct Working : Subject {
  Working() : Subject("cpu", {}) {}
};

void expect_failure(const char* gate, const Subject& broken, const char* cause) {
  const Report report = run_probe(find_gate(gate), broken);
  EXPECT_EQ(report.status, Status::kProbeFailed);
  EXPECT_THAT(report.diagnostic, HasSubstr(cause));
  EXPECT_TRUE(report.design_gate_ready && report.is_runtime_execution_evidence);
  EXPECT_FALSE(report.is_runtime_execution_proof || report.can_promote_runtime_proof);
}

TEST(Probes, FailWhenTheEngineComputesSomethingElse) {
  struct : Working {
    Engine build(const Network& network) const override {
      network.mark_output("y", network.op("Neg", {network.unmark_output("y")}));
      return Working::build(network);
    }
  } const negating;
  expect_failure("dimension_expression", negating, "a shape made of expressions is wrong");
  expect_failure("rnn_borrowed_state", negating, "the recurrent layer's result is wrong");
  expect_failure("if_conditional", negating, "the true branch's result is wrong");
}

TEST(Probes, FailWhenOnlyTheSecondBranchIsWrong) {
  struct : Working {
    Engine build(const Network& network) const override {
      for (const Layer& layer : network.layers()) {
        if (layer.kind() == "Neg") layer.set_input(0, network.op("Abs", {*layer.inputs()[0]}));
      }
      return Working::build(network);
    }
  } const lopsided;
  expect_failure("if_conditional", lopsided, "the false branch's result is wrong");
}

TEST(Probes, FailWhenASnapshotLosesSizeTensors) {
  struct : Working {
    DimensionSnapshot snapshot(const Dimension& dimension) const override {
      DimensionSnapshot copy = dimension.snapshot();
      copy.is_size_tensor = false;
      return copy;
    }
  } const forgetful;
  expect_failure("dimension_expression", forgetful, "not marked as a size tensor");
}

TEST(Probes, FailWhenGateWeightsAreBorrowed) {
  struct : Working {
    GateWeights gate_weights(const Rnn& rnn, std::string_view gate) const override {
      if (!shared) shared = rnn.gate_weights(0, gate);
      return *shared;
    }
    mutable std::optional<GateWeights> shared;
  } borrowing;
  expect_failure("rnn_borrowed_state", borrowing, "not a true copy");
}

TEST(Probes, FailWhenARefitDoesNothingOrHalfOfIt) {
  struct : Working {
    DiagnosticSnapshot refit(const Engine&, std::span<const std::byte>) const override {
      return {};
    }
  } const idle;
  expect_failure("parser_refitter", idle, "the refitted engine's result is wrong");

  struct : Working {
    DiagnosticSnapshot refit(const Engine& engine,
                             std::span<const std::byte> model) const override {
      engine.refit({{"old_weight", Tensor(DType::kFloat32, {2, 2})}});
      return engine.refit(model);
    }
  } const hasty;
  expect_failure("parser_refitter", hasty, "a refit that failed changed the engine");
}

TEST(Gates, TakeTheirFlagsAsAStruct) {
  EXPECT_THAT(
      dimension_expression::evaluate(
          8, {.owner_lifetime_known = true, .expr_builder_ownership_modeled = true})
          .blocked_prerequisites,
      ElementsAre("constant_snapshot_copy_ready", "plugin_shape_callback_lifetime_modeled"));
  EXPECT_THAT(rnn_borrowed_state::evaluate(8, {.network_owned_tensor_reference_policy_ready = true,
                                               .owner_lifetime_known = true})
                  .rnn->deferred_borrowed_methods,
              ElementsAre("data_length", "gate_weights", "gate_bias"));
  EXPECT_THAT(if_conditional::evaluate({}, {.owner_lifetime_known = true}).blocked_prerequisites,
              ElementsAre("boundary_layers_network_owned"));
  EXPECT_THAT(parser_refitter::evaluate(10, {.diagnostics_copy_ready = true}).blocked_prerequisites,
              ElementsAre("owner_lifetime_known"));
  EXPECT_EQ(parser_refitter::evaluate_known_surface(8).status, Status::kUnsupported);
  EXPECT_EQ(if_conditional::probe("cpu").status, Status::kProved);
}

}  // namespace
}  // namespace ingot::gates
