#pragma once

#include <optional>
#include <vector>

#include "ingot/engine.h"

namespace ingot {

struct BenchmarkOptions {
  /// How long each measurement goes on.
  double seconds = 1;
  bool profile = false;
  /// By default, a fifth of `seconds`.
  std::optional<double> warm_up_seconds;
  /// On each stream, however long they take.
  int least_runs = 3;
  /// Contexts that run at once, each from a thread of its own.
  int streams = 1;
  /// If false, inputs and outputs stay on the engine's device.
  bool transfers = true;
  /// On a GPU, also measures `Benchmark::enqueued`.
  bool back_to_back = true;
};

/// In milliseconds since the measurement began.
struct TimedRun {
  int stream = 0;
  double start = 0;
  double end = 0;
};

/// The most that a device was seen to do.
struct DeviceLimits {
  /// On a CPU, in float32.
  double flops_per_second = 0;
  /// Read from memory that no cache holds.
  double bytes_per_second = 0;
};

/// Times are in milliseconds.
struct Benchmark {
  /// From inputs on the host to outputs on the host.
  int runs = 0;
  double least = 0;
  double median = 0;
  double p99 = 0;
  double mean = 0;
  double p90 = 0;
  double p95 = 0;
  double most = 0;
  /// Over all the streams.
  double runs_per_second = 0;
  /// In the order in which they started.
  std::vector<TimedRun> timeline;
  /// On a GPU: the median of runs enqueued back to back, with all tensors on the device.
  std::optional<double> enqueued;
  /// If asked for: each step's median time.
  std::vector<Step> profile;
};

Benchmark benchmark(const Engine& engine, const NamedTensors& inputs,
                    const BenchmarkOptions& options = {});
/// Each step, with its median time over a few runs.
std::vector<Step> profile(const Engine& engine, const NamedTensors& inputs);

/// Takes a moment, and 512 MB. Zero threads means as many as are allowed.
DeviceLimits measure_cpu_limits(int threads);
/// Builds and times a large product and a large copy, which takes seconds.
DeviceLimits measure_gpu_limits(Device device, Precision precision);
/// How near a profiled step comes to the nearer limit, where 1 is reaching it. Caches, integers and
/// Winograd's algorithm can take it past 1.
double share_of_limit(const Step& step, const DeviceLimits& limits);

}  // namespace ingot
