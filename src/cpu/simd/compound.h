// Common runs of float operations, each in one pass over a tile.
#pragma once

#include "cpu/simd/elementwise.h"

namespace ingot::cpu {

/// Of the arguments a, b and c.
struct CompoundKernels {
  /// a * b + c, rounded twice.
  TileOp scale_and_shift;
  /// min(max(a, b), c), where neither bound is NaN.
  TileOp clamp;
  /// a * sigmoid(a).
  TileOp swish;
  /// a * min(max(a * b + c, 0), 1).
  TileOp hard_swish;
  TileOp square;
  TileOp cube;
  /// a to the power of one half, and of any finite b that is not whole.
  TileOp root;
  TileOp fractional_power;
};

const CompoundKernels& compound_kernels(Target target);

}  // namespace ingot::cpu
