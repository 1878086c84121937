#include "ingot/benchmark.h"

#include <algorithm>
#include <chrono>
#include <functional>

namespace ingot {
namespace {

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

/// The sorted times of at least `least_calls` calls.
std::vector<double> time_calls(const std::function<void()>& call, double seconds, int least_calls) {
  std::vector<double> times;
  for (double total = 0; total < 1000 * seconds || std::ssize(times) < least_calls;) {
    const auto began = Clock::now();
    call();
    total += times.emplace_back(Milliseconds(Clock::now() - began).count());
  }
  std::ranges::sort(times);
  return times;
}

std::vector<double> measure(const std::function<void()>& call, double seconds) {
  time_calls(call, seconds / 5, 2);
  return time_calls(call, seconds, 3);
}

double percentile(const std::vector<double>& sorted, int percent) {
  return sorted[sorted.size() * percent / 100];
}

double time_enqueued(const Context& context, NamedTensors inputs, double seconds) {
  constexpr int kGroup = 20;
  for (NamedTensor& input : inputs) {
    if (input.strides.empty()) input.tensor = context.to_device(input.tensor);
  }
  const auto run_group = [&] {
    for (int i = 0; i < kGroup; ++i) context.enqueue(inputs);
    context.synchronize();
  };
  return percentile(measure(run_group, seconds), 50) / kGroup;
}

std::vector<Step> median_profile(const Context& context, const NamedTensors& inputs) {
  constexpr int kRounds = 7;
  std::vector<Step> steps = context.profile(inputs);
  std::vector<std::vector<double>> times(steps.size());
  for (int round = 0; round < kRounds; ++round) {
    const std::vector<Step> again = context.profile(inputs);
    if (again.size() != steps.size()) return steps;  // random control flow
    for (std::size_t i = 0; i < steps.size(); ++i) times[i].push_back(again[i].milliseconds);
  }
  for (std::size_t i = 0; i < steps.size(); ++i) {
    std::ranges::sort(times[i]);
    steps[i].milliseconds = percentile(times[i], 50);
  }
  return steps;
}

}  // namespace

Benchmark benchmark(const Engine& engine, const NamedTensors& inputs,
                    const BenchmarkOptions& options) {
  const Context context = engine.context();
  const std::vector<double> times = measure([&] { context.run(inputs); }, options.seconds);
  Benchmark result{.runs = static_cast<int>(times.size()),
                   .least = times.front(),
                   .median = percentile(times, 50),
                   .p99 = percentile(times, 99)};
  if (engine.device().kind != Device::Kind::kCpu) {
    result.enqueued = time_enqueued(context, inputs, options.seconds);
  }
  if (options.profile) result.profile = median_profile(context, inputs);
  return result;
}

}  // namespace ingot
