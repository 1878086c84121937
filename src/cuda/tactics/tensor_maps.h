// Describes tensors to Hopper's copy engine, which writes rows of 128 swizzled bytes. It rounds
// float32 to TF32.
#pragma once

#include "cuda/codegen/window.h"

namespace ingot::cuda {

constexpr int kSliceBytes = 128;

/// Copies `box_rows` along the last axis but one. `x` has two to five axes, and dense rows.
CUtensorMap encode_rows(const plan::Operand& x, int box_rows, const Frame& frame);

bool copy_engine_handles(const ir::Window& window);
/// Copies one tap of `box_rows` successive windows over a dense image.
CUtensorMap encode_windows(const plan::Operand& x, const Geometry& geometry, int box_rows,
                           const Frame& frame);

}  // namespace ingot::cuda
