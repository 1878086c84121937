#pragma once

#include <cstdint>
#include <limits>

namespace ingot::cpu {

/// The start of an epilogue, which a kernel applies in registers and in this order. Each pointer
/// is null, or at the kernel's first column and row.
struct Finish {
  const float* gain = nullptr;
  const float* bias = nullptr;
  const float* residual = nullptr;
  std::int64_t residual_stride = 0;
  float least = -std::numeric_limits<float>::infinity();
  float most = std::numeric_limits<float>::infinity();
};

}  // namespace ingot::cpu
