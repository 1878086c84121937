#pragma once

#include "cuda/codegen/kernel_writer.h"

namespace ingot::cuda {

/// The window of a Conv, ConvTranspose or Pool; null for other primitives.
const ir::Window* window_of(const ir::Primitive& primitive);
/// The step's window and its input's and output's sizes, with leading axes of 1 up to `axes`.
struct Geometry {
  Geometry(const plan::Step& step, int axes);
  ir::Window window;
  Shape input;
  Shape output;
};

/// Adds what `kernels/window.cuh` needs.
void write_window(KernelWriter& writer, const plan::Step& step);

}  // namespace ingot::cuda
