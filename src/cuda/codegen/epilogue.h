#pragma once

#include "cuda/codegen/kernel_writer.h"

namespace ingot::cuda {

/// Adds the step's program, over its output seen as `rows` of `columns`, the last axis. For `width`
/// neighbouring elements from (row, column), `fetch_weights` and `fetch_values` load the program's
/// `Operands`, and `finish` computes and stores. They are apart so that a kernel can load early.
/// `finish_alone` does all three.
void write_epilogue(KernelWriter& writer, const plan::Step& step, int width);

}  // namespace ingot::cuda
