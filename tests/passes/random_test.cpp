#include <cstdlib>

#include "eval/eval.h"
#include "passes/passes.h"
#include "passes/random_graph.h"

namespace ingot::test {
namespace {

/// INGOT_RANDOM_GRAPHS asks for a longer search.
int graph_count() {
  const char* count = std::getenv("INGOT_RANDOM_GRAPHS");
  return count ? std::atoi(count) : 400;
}

void check_random_graphs(const passes::Options& options, double tolerance) {
  for (int seed = 0; seed < graph_count(); ++seed) {
    const RandomGraph random(seed, 4 + seed % 16);
    const auto optimized = clone(random.graph());
    const auto context = [&] {
      return fmt::format("seed {}\n{}became\n{}", seed, to_text(random.graph()),
                         to_text(*optimized));
    };
    ASSERT_EQ(error_of([&] { passes::optimize(*optimized, options); }), "no error") << context();
    for (const int run : {2 * seed, 2 * seed + 1}) {
      const std::vector<Tensor> inputs = random.inputs(run);
      const std::vector<Tensor> expected = eval::run_graph(random.graph(), inputs);
      std::vector<Tensor> actual;
      ASSERT_EQ(error_of([&] { actual = eval::run_graph(*optimized, inputs); }), "no error")
          << context();
      for (std::size_t i = 0; i < expected.size(); ++i) {
        ASSERT_EQ(actual[i].dtype(), expected[i].dtype()) << context();
        ASSERT_EQ(actual[i].shape(), expected[i].shape()) << context();
        ASSERT_LE(largest_error(actual[i], expected[i]), tolerance) << context();
      }
    }
  }
}

TEST(RandomGraphs, KeepTheirResultsWithInterpretedMaps) { check_random_graphs({}, 1e-4); }

TEST(RandomGraphs, KeepTheirResultsWithCompiledMaps) {
  check_random_graphs({.compiles_maps = true}, 1e-4);
}

TEST(RandomGraphs, StayCloseInHalfPrecision) {
  check_random_graphs({.precision = Precision::kFp16}, 3e-2);
  check_random_graphs({.precision = Precision::kFp16, .compiles_maps = true}, 3e-2);
}

}  // namespace
}  // namespace ingot::test
