// The micro-kernel behind every product: rows of A, read in place, times one packed panel of B.
#pragma once

#include <cstdint>

#include "cpu/machine.h"
#include "cpu/memory.h"
#include "cpu/simd/finish.h"
#include "cpu/simd/survey.h"

namespace ingot::cpu {

struct PanelProduct {
  static constexpr std::int64_t kNoOffset = 0;

  std::int64_t rows = 0;
  int columns = 0;

  /// Row r starts at `a + row_offsets[r]`, or without those at `a + r * a_stride`.
  const float* a = nullptr;
  std::int64_t a_stride = 0;
  const std::int64_t* row_offsets = nullptr;
  /// A row is `segments` runs of `depth` floats: one run for a matrix, several for a window.
  const std::int64_t* segment_offsets = &kNoOffset;
  std::int64_t segments = 1;
  std::int64_t depth = 0;

  /// [segments * depth, columns rounded up to whole vectors].
  const float* b = nullptr;
  float* c = nullptr;
  std::int64_t c_stride = 0;

  /// Sums start from C, and not from the bias.
  bool accumulate = false;
  /// C is unlikely to be in this core's cache.
  bool cold_output = false;
  /// Null, or a matrix of C's size to fetch a tile at a time: the residual, or what follows reads.
  const float* read_next = nullptr;
  std::int64_t read_next_stride = 0;
  /// For integers: null, or a row of int32 that the sums start from.
  const float* first_sums = nullptr;
  Survey survey;
  /// A product of floats takes no gain.
  Finish finish;
  Upcoming upcoming;
};

struct GemmKernel {
  int lanes;
  /// In the width of a panel.
  int most_vectors;
  void (*multiply)(const PanelProduct& product);
};

const GemmKernel& gemm_kernel(Target target);

inline constexpr int kMostNarrowColumns = 4;
/// For so few columns that most lanes would be idle, vectors lie along the sum. Each segment is
/// whole vectors deep, and each square of as many rows of B is transposed.
const GemmKernel& narrow_gemm_kernel(Target target);

/// The same kernel on bytes. Each "float" of A is then a word that holds several of them,
/// consecutive along the sum, and each column of B has as many. Sums are int32, and exact.
struct IntegerGemmKernels {
  /// Two int16 of A, and two int8 of B. Only for NEON and AVX-512.
  GemmKernel pairs;
  /// Four uint8 and four int8, with a Survey. Only for AVX2.
  GemmKernel surveyed_quads;
  /// Four uint8 and four int8. Only for the portable target and those with VNNI.
  GemmKernel quads;
  /// Four uint8 of each.
  GemmKernel unsigned_quads;
  /// Two int16 of each, whose sums wrap. Only for AVX2.
  GemmKernel wide_pairs;
};

const IntegerGemmKernels& integer_gemm_kernels(Target target);

}  // namespace ingot::cpu
