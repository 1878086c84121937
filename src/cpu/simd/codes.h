// Products of floats with weights that are stored as 4- or 8-bit codes, with a scale and a zero for
// each block of the sum.
#pragma once

#include <cstdint>

#include "cpu/machine.h"

namespace ingot::cpu {

/// Some blocks of a panel. A word holds consecutive unsigned codes of one column.
struct CodedPanel {
  /// [words, stride], and [blocks, stride] twice.
  const float* codes = nullptr;
  const float* scales = nullptr;
  const float* zeros = nullptr;
  std::int64_t stride = 0;
  std::int64_t blocks = 0;
  std::int64_t block_words = 0;
  /// What was added to signed codes.
  float shift = 0;
};

struct CodeKernels {
  /// The zero is taken off after each run of this many words, while the sums are still small.
  static constexpr std::int64_t kRunWords = 4;

  /// Writes the weights as a panel of floats.
  void (*decode)(const CodedPanel& panel, float* out);
  /// Readies, in place, a row of A whose blocks are padded to whole runs, and sums each run.
  void (*prepare_row)(float* row, std::int64_t runs, float* sums);
  /// Writes `stride` results.
  void (*multiply_row)(const CodedPanel& panel, const float* row, const float* sums, float* out);
};

const CodeKernels& code_kernels(Target target, int bits);

}  // namespace ingot::cpu
