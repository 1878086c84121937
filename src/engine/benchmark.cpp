#include "ingot/benchmark.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <future>

#include "cpu/limits.h"
#include "engine/guarded.h"

namespace ingot {
namespace {

using Clock = std::chrono::steady_clock;
using Call = std::function<void()>;

std::vector<TimedRun> time_calls(const Call& call, int stream, Clock::time_point origin,
                                 double seconds, int least_calls) {
  const auto now = [&] {
    return std::chrono::duration<double, std::milli>(Clock::now() - origin).count();
  };
  std::vector<TimedRun> runs;
  while (std::ssize(runs) < least_calls || runs.back().end < 1000 * seconds) {
    const double start = now();
    call();
    runs.push_back({stream, start, now()});
  }
  return runs;
}

/// Repeats all the calls at once, the first on this thread.
std::vector<TimedRun> time_streams(const std::vector<Call>& calls, double seconds, int least) {
  const Clock::time_point origin = Clock::now();
  std::vector<std::future<std::vector<TimedRun>>> others;
  for (int i = 1; i < std::ssize(calls); ++i) {
    others.push_back(
        std::async(std::launch::async, time_calls, calls[i], i, origin, seconds, least));
  }
  std::vector<TimedRun> runs = time_calls(calls[0], 0, origin, seconds, least);
  for (auto& other : others) std::ranges::copy(other.get(), std::back_inserter(runs));
  std::ranges::sort(runs, {}, &TimedRun::start);
  return runs;
}

double percentile(const std::vector<double>& sorted, int percent) {
  return sorted[sorted.size() * percent / 100];
}

Benchmark measure(const std::vector<Call>& calls, const BenchmarkOptions& options) {
  // A GPU captures its graph in the second run.
  time_streams(calls, options.warm_up_seconds.value_or(options.seconds / 5), 2);
  std::vector<TimedRun> timeline = time_streams(calls, options.seconds, options.least_runs);
  std::vector<double> times;
  double sum = 0;
  double end = 0;
  for (const TimedRun& run : timeline) {
    sum += times.emplace_back(run.end - run.start);
    end = std::max(end, run.end);
  }
  std::ranges::sort(times);
  const auto count = static_cast<double>(times.size());
  const double span = end - timeline.front().start;
  return {.runs = static_cast<int>(times.size()),
          .least = times.front(),
          .median = percentile(times, 50),
          .p99 = percentile(times, 99),
          .mean = sum / count,
          .p90 = percentile(times, 90),
          .p95 = percentile(times, 95),
          .most = times.back(),
          .runs_per_second = 1000 * count / span,
          .timeline = std::move(timeline)};
}

/// Enqueues `count` runs on inputs that are already on the device, and waits for them.
Call on_device(const Context& context, NamedTensors inputs, int count) {
  for (NamedTensor& input : inputs) {
    if (input.strides.empty()) input.tensor = context.to_device(input.tensor);
  }
  return [context, inputs, count] {
    for (int i = 0; i < count; ++i) context.enqueue(inputs);
    context.synchronize();
  };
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

std::vector<Step> profile(const Engine& engine, const NamedTensors& inputs) {
  return median_profile(engine.context(), inputs);
}

DeviceLimits measure_cpu_limits(int threads) {
  const cpu::Limits limits = engine::guarded([&] { return cpu::measure_limits(threads); });
  return {limits.flops_per_second, limits.bytes_per_second};
}

double share_of_limit(const Step& step, const DeviceLimits& limits) {
  const double least_seconds =
      std::max(step.flops / limits.flops_per_second, step.bytes / limits.bytes_per_second);
  return step.milliseconds > 0 ? 1000 * least_seconds / step.milliseconds : 0;
}

Benchmark benchmark(const Engine& engine, const NamedTensors& inputs,
                    const BenchmarkOptions& options) {
  if (options.streams < 1 || options.least_runs < 1) {
    fail(ErrorCode::kInvalidValue,
         "streams is {} and least_runs is {}; expected at least 1 of each", options.streams,
         options.least_runs);
  }
  const Context first = engine.context();
  std::vector<Call> calls;
  for (int i = 0; i < options.streams; ++i) {
    const Context context = i == 0 ? first : engine.context();
    const Call run = [context, &inputs] { context.run(inputs); };
    calls.push_back(options.transfers ? run : on_device(context, inputs, 1));
  }
  Benchmark result = engine::guarded([&] { return measure(calls, options); });
  if (options.back_to_back && engine.device().kind != Device::Kind::kCpu) {
    constexpr int kGroup = 20;
    result.enqueued = measure({on_device(first, inputs, kGroup)}, options).median / kGroup;
  }
  if (options.profile) result.profile = median_profile(first, inputs);
  return result;
}

}  // namespace ingot
