// Types, numbers and scalar operations as CUDA source.
#pragma once

#include <string>

#include "ir/program.h"

namespace ingot::cuda {

bool is_device_type(DType type);
/// One of `kernels/tiny_types.cuh`, which can only be moved and converted.
bool is_tiny_type(DType type);
/// As `kernels/common.cuh` names it.
std::string type_code(DType type);
/// Exact, infinities and NaN included.
std::string real_code(double value, DType type);

/// An instruction that reads nothing but earlier ones, which are named v0, v1, ... With `quick`,
/// errors well below the rounding of a 16-bit float are allowed.
std::string operation_code(const ir::Instruction& instruction, bool quick);

}  // namespace ingot::cuda
