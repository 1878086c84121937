#include "plan/regions.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "plan/control.h"
#include "plan/fake_backend.h"
#include "plan/schedule.h"
#include "support/graphs.h"

namespace ingot::test {
namespace {

using ir::Op;
using ir::Value;
using plan::Control;
using ::testing::ElementsAre;
using enum DType;

/// (stop, x [3]) -> x times the number of each trip, which ends the loop once it is `stop`.
Sketch stacking_loop(std::int64_t limit) {
  Sketch g;
  Value* stop = g.input(kInt64, {});
  Value* x = g.input(kFloat32, {3});
  Sketch body = g.region();
  Value* trip = body.input(kInt64, {});
  body.input(kBool, {});
  Value* go = body.apply(Op::kLess, {trip, body.input(kInt64, {})});
  body.graph().outputs = {
      go, body.apply(Op::kMul, {body.input(kFloat32, {3}), body.cast(trip, kFloat32)})};
  const Symbol trips = g.graph().symbols->add("trips");
  ir::Node& node = g.add(ir::Loop{body.owned, 0},
                         {g.integer_scalar(kInt64, limit), g.integer_scalar(kBool, 1), stop, x},
                         {{kFloat32, {Dim(trips), 3}}});
  node.defines = {trips};
  g.graph().outputs = {node.output()};
  return g;
}

/// Returns whether the graph's own branches and loops are then settled.
bool bound_and_check(const ir::Graph& graph, const std::vector<Tensor>& inputs) {
  const std::unique_ptr<ir::Graph> bounded = clone(graph);
  plan::bound_regions(*bounded);
  verify(*bounded);
  EXPECT_TRUE(is_close(eval::run_graph(*bounded, inputs)[0], eval::run_graph(graph, inputs)[0]));
  return std::ranges::all_of(bounded->nodes, [](const ir::Node& node) {
    return regions_of(node).empty() || plan::has_settled_sizes(node);
  });
}

TEST(Regions, AStackHasRoomForAModestLimitAndElseComesInRounds) {
  const Tensor x = random_tensor(kFloat32, {3}, 1);
  for (const double stop : {0, 2, 9}) {
    for (const std::int64_t limit : {0, 4}) {
      EXPECT_TRUE(bound_and_check(stacking_loop(limit).graph(), {tensor(kInt64, {}, {stop}), x}));
    }
  }
  for (const double stop : {255, 256}) {
    EXPECT_FALSE(
        bound_and_check(stacking_loop(1LL << 40).graph(), {tensor(kInt64, {}, {stop}), x}));
  }
}

TEST(Regions, BranchesHaveRoomForTheLargerResult) {
  const Sketch g = branching_graph(random_tensor(kFloat32, {4, 4}, 1));
  for (const double flag : {0, 1}) {
    EXPECT_TRUE(bound_and_check(g.graph(),
                                {tensor(kBool, {}, {flag}), random_tensor(kFloat32, {3, 4}, 2)}));
  }
}

TEST(Regions, ABranchThatTheSizesRuleOutHasNoStepsOrMemory) {
  Sketch g;
  const Dim n = g.input_size("n");
  Sketch yes = g.region();
  Sketch no = g.region();
  yes.require(less(n, 5), "{} is too long", {n});
  yes.graph().outputs = {yes.cumsum(yes.softmax(yes.input(kFloat32, {n})))};
  no.graph().outputs = {no.input(kFloat32, {n})};
  const std::vector<Value*> inputs = {g.input(kBool, {}), g.input(kFloat32, {n})};
  g.graph().outputs = {g.add(ir::If{yes.owned, no.owned}, inputs, {{kFloat32, {n}}}).output()};
  struct : FakeBackend {
    bool runs_regions() const override { return true; }
  } backend;
  plan::TuningCache tuning;
  const plan::Schedule schedule(clone(g.graph()), backend, {}, tuning);
  const plan::Plan& plan = backend.plans.at(0);
  const auto controls_at = [&](std::int64_t size) {
    std::vector<Control> controls;
    for (const auto& step : reached_steps(plan, {size})) controls.push_back(step.control);
    return controls;
  };
  using enum Control;
  EXPECT_THAT(controls_at(4), ElementsAre(kIf, kNone, kNone, kElse, kEndIf));
  EXPECT_THAT(controls_at(1000), ElementsAre(kIf, kElse, kEndIf));
  EXPECT_LT(place_buffers(plan, {1000}, 16).bytes, 1000);
  EXPECT_THAT(refusal_at(plan.steps[1], {1000}).value().what(),
              ::testing::HasSubstr("1000 is too long"));
}

}  // namespace
}  // namespace ingot::test
