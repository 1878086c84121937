// The product of two rows by weights that stream from a distant cache. The general micro-kernel has
// too few sums under way for that, and fetches too little ahead.
#pragma once

#include <cstdint>

#include "cpu/machine.h"

namespace ingot::cpu {

struct TwoRowProduct {
  const float* a = nullptr;
  std::int64_t a_stride = 0;
  std::int64_t depth = 0;
  /// Part of a panel, whose rows have `columns` floats in whole vectors.
  const float* b = nullptr;
  std::int64_t columns = 0;
  /// Is added to.
  float* c = nullptr;
  std::int64_t c_stride = 0;
  /// The weights that come after these.
  const float* next_b = nullptr;
};

using TwoRowKernel = void (*)(const TwoRowProduct& product);

TwoRowKernel two_row_kernel(Target target);

}  // namespace ingot::cpu
