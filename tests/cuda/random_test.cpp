#include "cuda/backend.h"
#include "passes/random_graph.h"
#include "support/reference.h"

namespace ingot::cuda {
namespace {

void check_random_graphs(Precision precision, double tolerance) {
  if (const auto reason = unavailable_reason(0)) GTEST_SKIP() << *reason;
  const std::unique_ptr<plan::Backend> backend = make_backend(0, precision);
  const char* count = std::getenv("INGOT_RANDOM_GRAPHS");
  for (int seed = 0; seed < (count != nullptr ? std::atoi(count) : 20); ++seed) {
    const test::RandomGraph random(seed, 4 + seed % 16);
    const std::vector<Tensor> usual = random.inputs(0);
    test::Compiled compiled(*backend, random.graph(), usual);
    for (const auto& inputs : {usual, random.inputs(1)}) {
      const std::vector<Tensor> expected = eval::run_graph(random.graph(), inputs);
      const std::vector<Tensor> actual = compiled.run(inputs);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        ASSERT_LE(test::largest_error(actual[i], expected[i]), tolerance)
            << "seed " << seed << "\n"
            << to_text(random.graph());
      }
    }
  }
}

TEST(RandomGraphs, MatchTheReference) { check_random_graphs(Precision::kFp32, 1e-4); }
TEST(RandomGraphs, StayCloseInHalfPrecision) { check_random_graphs(Precision::kFp16, 3e-2); }

}  // namespace
}  // namespace ingot::cuda
