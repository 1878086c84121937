// What the processor can do at best, to judge a profile by.
#pragma once

#include "cpu/machine.h"

namespace ingot::cpu {

struct Limits {
  /// Of float32 multiply-adds, which count as two.
  double flops_per_second = 0;
  /// Read from memory that no cache holds.
  double bytes_per_second = 0;
};

/// Takes about a fifth of a second, and 512 MB.
Limits measure_limits(int threads, Target target = default_target());

}  // namespace ingot::cpu
