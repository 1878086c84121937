// Kernels that need a whole row: softmax, normalisation and reductions.
#pragma once

#include <cstdint>

#include "cpu/machine.h"
#include "cpu/simd/finish.h"

namespace ingot::cpu {

struct RowBlock {
  const float* in = nullptr;
  std::int64_t in_stride = 0;
  /// May be `in`.
  float* out = nullptr;
  std::int64_t out_stride = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
};

/// The softmax is that of `scale * in + bias`.
struct SoftmaxOptions {
  float scale = 1;
  const float* bias = nullptr;
  std::int64_t bias_stride = 0;
  bool log = false;
  bool zero_masked_rows = false;
  /// If not null, gets for each row the factor that is then left out of it.
  float* factors = nullptr;
};

enum class Fold : std::uint8_t { kSum, kProduct, kMin, kMax };

struct RowKernels {
  void (*softmax)(const RowBlock& block, const SoftmaxOptions& options);
  void (*scale_rows)(const RowBlock& block, const float* factors);
  void (*normalize)(const RowBlock& block, float epsilon, bool center, const Finish& finish);
  /// `out[r * out_stride]` is the fold of row r, over `divisor`.
  void (*fold_rows)(const RowBlock& block, Fold fold, float divisor);
  /// `out[c]` is the fold of column c, over `divisor`.
  void (*fold_columns)(const RowBlock& block, Fold fold, float divisor);
  /// `out[r * out_stride]` is row r times `vector`.
  void (*dot_rows)(const RowBlock& block, const float* vector);
  /// `out` is the sum of the rows, each times its weight.
  void (*mix_rows)(const RowBlock& block, const float* weights);
};

const RowKernels& row_kernels(Target target);

}  // namespace ingot::cpu
