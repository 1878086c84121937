#pragma once

#include <optional>
#include <vector>

#include "ingot/engine.h"

namespace ingot {

struct BenchmarkOptions {
  /// How long each measurement goes on, after a warm-up of a fifth of that.
  double seconds = 1;
  bool profile = false;
};

/// Times are in milliseconds.
struct Benchmark {
  /// From inputs on the host to outputs on the host.
  int runs = 0;
  double least = 0;
  double median = 0;
  double p99 = 0;
  /// On a GPU: the median of runs enqueued back to back, with all tensors on the device.
  std::optional<double> enqueued;
  /// If asked for: each step's median time.
  std::vector<Step> profile;
};

Benchmark benchmark(const Engine& engine, const NamedTensors& inputs,
                    const BenchmarkOptions& options = {});

}  // namespace ingot
