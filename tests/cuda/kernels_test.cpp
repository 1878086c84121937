// Every tactic that could be chosen is compiled without a GPU, and run against the reference on
// one.
#include <cstring>
#include <map>
#include <set>

#include "cuda/backend.h"
#include "cuda/cases.h"
#include "cuda/lowering.h"
#include "cuda/runtime/compiler.h"
#include "cuda/runtime/parallel.h"
#include "cuda/tasks.h"
#include "support/reference.h"

namespace ingot::cuda {
namespace {

/// Plans for a GPU that need not be there, and lists the candidates.
class Survey : public Lowering {
 public:
  Survey(const Case& test, const Sketch& sketch, Target target)
      : Lowering(std::move(target), test.precision), sizes_(test.sizes) {
    const test::Compiled compiled(*this, sketch.graph, sketch.random_inputs(test.sizes[0]));
    for (const plan::LayerReport& layer : compiled.describe()) {
      EXPECT_FALSE(layer.on_reference) << layer.step.kind << " has no GPU tactic";
    }
  }

  Device device() const override { return {Device::Kind::kCuda}; }
  std::string description() const override { return target().name; }
  std::unique_ptr<plan::Queue> make_queue() override { return nullptr; }

  std::unique_ptr<plan::Block> compile(plan::Plan plan, const SymbolValues& usual,
                                       plan::TuningCache& /*tuning*/) override {
    for (const Task& task : tasks_of(plan, usual, target(), precision())) {
      const auto is_reached = [&](std::int64_t n) {
        return !task.sizes.holds || task.sizes.holds({n});
      };
      std::vector<Tactic>& list = tactics[task.key];
      list.clear();
      for (const Candidate& candidate : task.candidates) list.push_back(candidate.build());
      if (std::ranges::none_of(sizes_, is_reached)) list.resize(1);
      if (task.problem.is_usual) usual_keys.insert(task.key);
    }
    return std::make_unique<Block>(std::move(plan));
  }

  std::map<std::string, std::vector<Tactic>> tactics;
  std::set<std::string> usual_keys;

 private:
  struct Block : plan::Block {
    explicit Block(plan::Plan plan) : held(std::move(plan)) {}
    const plan::Plan& plan() const override { return held; }
    std::vector<plan::StepReport> describe() const override {
      return std::vector<plan::StepReport>(held.steps.size());
    }
    plan::Plan held;
  };

  std::vector<std::int64_t> sizes_;
};

class Kernels : public testing::TestWithParam<Case> {
 protected:
  Kernels() : sketch(GetParam().dtype) { GetParam().draw(sketch); }
  Sketch sketch;
};

// The first and the last tactic of each step: one of each kernel, in a few seconds.
TEST_P(Kernels, Compile) {
  if (const auto problem = compiler_problem()) GTEST_SKIP() << *problem;
  for (const Target& target :
       {Target{"A100", 80, 108, 163 << 10}, Target{"H100", 90, 132, 227 << 10}}) {
    std::set<std::string> distinct;
    const Survey survey(GetParam(), sketch, target);
    for (const std::string& key : survey.usual_keys) {
      const std::vector<Tactic>& tactics = survey.tactics.at(key);
      const Tactic& tactic = target.is_hopper() ? tactics.front() : tactics.back();
      if (tactic.kernel) distinct.insert(tactic.kernel->source);
    }
    const std::vector<std::string> sources(distinct.begin(), distinct.end());
    in_parallel(sources.size(),
                [&](std::size_t i) { EXPECT_FALSE(compile(sources[i], target).empty()); });
  }
}

TEST_P(Kernels, MatchTheReference) {
  if (const auto reason = unavailable_reason(0)) GTEST_SKIP() << *reason;
  const Case& test = GetParam();
  const Survey survey(test, sketch, open_gpu(0).target);
  std::size_t rounds = 0;
  std::vector<const Kernel*> kernels;
  for (const auto& [key, tactics] : survey.tactics) {
    rounds = std::max(rounds, tactics.size());
    for (const Tactic& tactic : tactics) {
      if (tactic.kernel) kernels.push_back(&*tactic.kernel);
    }
  }
  in_parallel(kernels.size(),
              [&](std::size_t i) { compile(kernels[i]->source, open_gpu(0).target); });
  std::vector<std::vector<Tensor>> inputs;
  std::vector<std::vector<Tensor>> expected;
  for (const std::int64_t size : test.sizes) {
    inputs.push_back(sketch.random_inputs(size));
    expected.push_back(eval::run_graph(sketch.graph, inputs.back()));
  }

  const std::unique_ptr<plan::Backend> backend = make_backend(0, test.precision);
  // The last round forces nothing, and so times the candidates.
  for (std::size_t round = 0; round <= rounds; ++round) {
    plan::TuningCache forced;
    for (const auto& [key, tactics] : survey.tactics) {
      if (round < rounds) forced[key] = tactics[round % tactics.size()].id;
    }
    test::Compiled compiled(*backend, sketch.graph, inputs[0], forced);
    std::string chosen;
    for (const plan::LayerReport& layer : compiled.describe()) chosen += " " + layer.step.tactic;
    for (std::size_t size = 0; size < inputs.size(); ++size) {
      SCOPED_TRACE(fmt::format("n = {} with{}", test.sizes[size], chosen));
      // The second run is a CUDA graph.
      const std::vector<Tensor> first = compiled.run(inputs[size]);
      const std::vector<Tensor> second = compiled.run(inputs[size]);
      for (std::size_t i = 0; i < first.size(); ++i) {
        EXPECT_TRUE(test::is_close(first[i], expected[size][i], test.tolerance()))
            << "output " << i;
        EXPECT_EQ(std::memcmp(bytes_of(first[i]), bytes_of(second[i]), first[i].byte_size()), 0);
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cases, Kernels, testing::ValuesIn(cases()),
                         [](const testing::TestParamInfo<Case>& info) { return info.param.name; });

}  // namespace
}  // namespace ingot::cuda
