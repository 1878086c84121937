// The micro-kernel behind every product: rows of A, read in place, times one packed panel of B.
#pragma once

#include <cstdint>

#include "cpu/machine.h"
#include "cpu/simd/finish.h"

namespace ingot::cpu {

/// Memory that the next call will need, fetched a little at a time while this one computes.
struct Upcoming {
  const float* data = nullptr;
  std::int64_t floats = 0;
};

struct PanelProduct {
  std::int64_t rows = 0;
  int columns = 0;

  /// Row r starts at `a + row_offsets[r]`, or without those at `a + r * a_stride`.
  const float* a = nullptr;
  std::int64_t a_stride = 0;
  const std::int64_t* row_offsets = nullptr;
  /// A row is `segments` runs of `depth` floats: one run for a matrix, several for a window.
  const std::int64_t* segment_offsets = nullptr;
  std::int64_t segments = 1;
  std::int64_t depth = 0;

  /// [segments * depth, columns rounded up to whole vectors].
  const float* b = nullptr;
  float* c = nullptr;
  std::int64_t c_stride = 0;

  /// Sums start from C, and not from the bias.
  bool accumulate = false;
  /// C and the residual are unlikely to be in this core's cache.
  bool cold_output = false;
  /// Without a gain.
  Finish finish;
  Upcoming upcoming;
};

struct GemmKernels {
  int lanes;
  /// A panel has at most `widest` columns, and runs at full speed with at least `narrowest`.
  int widest;
  int narrowest;
  void (*multiply)(const PanelProduct& product);
};

const GemmKernels& gemm_kernels(Target target);

}  // namespace ingot::cpu
