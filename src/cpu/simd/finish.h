#pragma once

#include <cstdint>
#include <limits>

namespace ingot::cpu {

/// The start of an epilogue, which a kernel applies in registers and in this order. Each pointer
/// is null, or at the kernel's first column and row.
struct Finish {
  /// For sums of integers: a row of int32 to add. The rest applies only if they then become floats.
  const float* offsets = nullptr;
  bool subtracts_offsets = false;
  bool to_float = false;
  float scale = 1;

  const float* gain = nullptr;
  const float* bias = nullptr;
  const float* residual = nullptr;
  std::int64_t residual_stride = 0;
  float least = -std::numeric_limits<float>::infinity();
  float most = std::numeric_limits<float>::infinity();
  /// For integers: unless it is zero, the result is rounded, and then multiplied by it.
  float step = 0;
};

}  // namespace ingot::cpu
