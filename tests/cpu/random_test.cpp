// Random graphs through the passes and the kernels, beside the reference evaluator.
#include <cstdlib>

#include "cpu/backend.h"
#include "cpu/case.h"
#include "passes/random_graph.h"
#include "support/reference.h"

namespace ingot::cpu {
namespace {

int setting(const char* name, int fallback) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoi(text) : fallback;
}

void check_graph(int seed, bool large) {
  const test::RandomGraph random(seed, 3 + seed % (large ? 7 : 16), large);
  SCOPED_TRACE(fmt::format("seed {}\n{}", seed, to_text(random.graph())));
  const std::vector<Target> targets = tested_targets();
  const auto backend =
      make_backend(1 + seed % 3, Precision::kFp32, targets[seed / 3 % targets.size()]);
  const std::vector<Tensor> usual = random.inputs(seed);
  test::Compiled compiled(*backend, random.graph(), usual);
  for (const auto& inputs : {usual, random.inputs(seed + 1)}) {
    const std::vector<Tensor> expected = eval::run_graph(random.graph(), inputs);
    const std::vector<Tensor> actual = compiled.run(inputs);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      ASSERT_EQ(actual[i].shape(), expected[i].shape());
      ASSERT_LE(test::largest_error(actual[i], expected[i]), 1e-4) << backend->description();
    }
  }
}

/// INGOT_RANDOM_GRAPHS asks for a longer search, and INGOT_RANDOM_SEED says where it starts.
void check_graphs(int usual_count, bool large) {
  const int first = setting("INGOT_RANDOM_SEED", 0);
  const int count = setting("INGOT_RANDOM_GRAPHS", usual_count);
  for (int seed = first; seed < first + count && !::testing::Test::HasFailure(); ++seed) {
    EXPECT_EQ(test::error_of([&] { check_graph(seed, large); }), "no error") << "seed " << seed;
  }
}

TEST(RandomGraphs, MatchTheReferenceWhenSmall) { check_graphs(100, false); }
TEST(RandomGraphs, MatchTheReferenceWhenLarge) { check_graphs(is_quick() ? 2 : 30, true); }

}  // namespace
}  // namespace ingot::cpu
