// Loops that do nothing but arithmetic, or nothing but reading.
#pragma once

#include <cstdint>

#include "cpu/machine.h"

namespace ingot::cpu {

struct PeakKernels {
  /// Returns how many operations it did.
  std::int64_t (*multiply_add)(std::int64_t trips);
  /// `count` is a multiple of 64. Overwrites the first floats.
  void (*read)(float* data, std::int64_t count);
};

const PeakKernels& peak_kernels(Target target);

}  // namespace ingot::cpu
