// Refit among threads. The Python tests cover what it accepts and refuses.
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <mutex>
#include <thread>

#include "engine/refit/fair_mutex.h"
#include "ingot/arrays.h"
#include "onnx/models.h"
#include "onnx/writer.h"

namespace ingot::engine {
namespace {

using ::testing::AnyOf;
using ::testing::Each;

constexpr std::int64_t kWidth = 16;

Tensor filled(std::vector<std::int64_t> shape, float value) {
  return make_tensor(shape, std::vector(shape[0] * shape[1], value));
}

TEST(Refit, IsSeenWholeByEveryRunAndIsNotStarved) {
  const std::string model = onnx::write_model(onnx::model_of(
      {onnx::declare("x", {1, int{kWidth}})},
      {onnx::node("MatMul", {"x", "weight"}, "p"), onnx::node("Add", {"p", "bias"}, "y")},
      {onnx::weight("weight", filled({kWidth, kWidth}, 1)),
       onnx::weight("bias", filled({1, kWidth}, 1))}));
  const Engine engine =
      build(std::as_bytes(std::span(model)), {.refittable = true}, {.device = "cpu", .threads = 2});
  const NamedTensors ones = {{"x", filled({1, kWidth}, 1)}};

  std::vector<std::jthread> runners;
  for (int i = 0; i < 4; ++i) {
    runners.emplace_back([&, i](const std::stop_token& stop) {
      const Context context = engine.context();
      while (!stop.stop_requested()) {
        const Outputs outputs = i % 2 ? engine.run(ones) : context.run(ones);
        EXPECT_THAT(to_vector<float>(outputs.at(0)), AnyOf(Each(17.0F), Each(34.0F)));
      }
    });
  }
  for (int turn = 0; turn < 40; ++turn) {
    const float value = turn % 2 ? 1 : 2;
    engine.refit(
        {{"weight", filled({kWidth, kWidth}, value)}, {"bias", filled({1, kWidth}, value)}});
    EXPECT_THAT(to_vector<float>(engine.run(ones).at(0)), Each(17 * value));
  }
}

/// 0 if a child can take the mutex, and 1 if it is refused.
int status_in_child(FairMutex& mutex) {
  const pid_t child = fork();
  if (child == 0) {
    try {
      mutex.lock();
    } catch (const Error&) {
      _exit(1);
    }
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

TEST(FairMutex, NeverMakesAChildWaitForItsParent) {
  FairMutex mutex;
  mutex.lock_shared();
  EXPECT_EQ(status_in_child(mutex), 0);
  mutex.unlock_shared();
  const std::lock_guard lock(mutex);
  EXPECT_EQ(status_in_child(mutex), 1);
}

}  // namespace
}  // namespace ingot::engine
