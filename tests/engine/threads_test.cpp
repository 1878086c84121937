// Engines shared among threads. scripts/stress runs these under ThreadSanitizer.
#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "base/checked.h"
#include "ingot/arrays.h"
#include "ingot/pipeline.h"
#include "ingot/progress.h"
#include "onnx/models.h"
#include "onnx/writer.h"

namespace ingot::engine {
namespace {

/// Enough for the workers to share each step.
constexpr int kCount = 1 << 14;

NamedTensors steps_of(float size) {
  return {{"step", make_tensor({kCount}, std::vector(kCount, size))}};
}

/// Each run adds the weight to the state, and returns the sum.
Engine build_counter() {
  onnx::Model model = onnx::model_of(
      {onnx::declare("sum", {kCount})},
      {onnx::node("Add", {"sum", "step"}, "y"), onnx::node("Identity", {"y"}, "next")},
      {onnx::weight("step", steps_of(2)[0].tensor)});
  model.graph.outputs.push_back({"next"});
  const std::string bytes = onnx::write_model(model);
  BuildOptions options;
  options.refittable = true;
  options.state = {{"sum", "next"}};
  return build(std::as_bytes(std::span(bytes)), options, {.device = "cpu", .threads = 4});
}

TEST(Threads, StreamsKeepTheirStateThroughRefitsAndSavesUntilCancelled) {
  const Engine engine = build_counter();
  std::atomic<int> runs = 0;
  const auto count_up = [&](const Context& context) {
    for (float before = 0;; ++runs) {
      const std::vector<float> sums = to_vector<float>(context.run({}).at(0));
      EXPECT_THAT(sums.front() - before, ::testing::AnyOf(2, 3));
      EXPECT_EQ(sums.front(), sums.back());
      before = sums.front();
    }
  };
  const auto stream = [&](const std::stop_token& stop) {
    const auto go_on = [&](const Progress&) { return !stop.stop_requested(); };
    EXPECT_THAT(test::error_of([&] { watch_progress(go_on, [&] { count_up(engine.context()); }); }),
                ::testing::HasSubstr("the run was cancelled"));
  };

  const std::jthread first(stream);
  const std::jthread second(stream);
  const std::jthread saver([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) engine.save("/dev/null");
  });
  for (int turn = 0; turn < 10; ++turn) {
    const int seen = runs;
    engine.refit(steps_of(turn % 2 ? 2 : 3));
    while (runs < seen + 2 && !HasFailure()) std::this_thread::yield();
  }
}

Tensor ramp(std::vector<std::int64_t> shape) {
  std::vector<float> values(checked_count(shape));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 7) / 8;
  return make_tensor(std::move(shape), values);
}

TEST(Threads, PipelinesShareKernelsOverChangingShapesThroughRefits) {
  using onnx::node;
  const NamedTensors kernel = {{"kernel", ramp({4, 4, 3})}};
  const std::string model = onnx::write_model(onnx::model_of(
      {onnx::declare("x", {1, 4, "length"})},
      {node("Conv", {"x", "kernel"}, "a"),
       node("MaxPool", {"a"}, "b", {{"kernel_shape", onnx::Integers{2}}}),
       node("Transpose", {"b"}, "c", {{"perm", onnx::Integers{0, 2, 1}}}),
       node("MatMul", {"c", "b"}, "d"), node("Softmax", {"d"}, "e"),
       node("MatMul", {"e", "c"}, "f"), node("LayerNormalization", {"f", "gain"}, "g"),
       node("RNN", {"g", "cell", "cell"}, "y", {{"hidden_size", std::int64_t{4}}})},
      {onnx::weight("kernel", kernel[0].tensor), onnx::weight("gain", ramp({4})),
       onnx::weight("cell", ramp({1, 4, 4}))}));
  const Engine engine =
      build(std::as_bytes(std::span(model)), {.refittable = true}, {.device = "cpu", .threads = 2});

  constexpr int kItems = 6;
  const auto item = [](int index) { return NamedTensors{{"x", ramp({1, 4, 4 + index})}}; };
  const Pipeline pipeline({engine}, {.capacity = 3, .lanes = 3});
  const std::jthread feeder([&] {
    for (int i = 0; i < kItems; ++i) pipeline.push(item(i));
  });
  for (int i = 0; i < kItems; ++i) {
    engine.refit(kernel);
    const std::vector<float> expected = to_vector<float>(engine.run(item(i)).at(0));
    EXPECT_EQ(to_vector<float>(pipeline.pull().value().outputs.at(0)), expected);
  }
}

}  // namespace
}  // namespace ingot::engine
