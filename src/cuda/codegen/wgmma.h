// Hopper's matrix instruction names each of its accumulators, so it is written out for each width.
#pragma once

#include <string>

#include "ingot/dtype.h"

namespace ingot::cuda {

bool has_wgmma(DType dtype);

/// `name(sums, left, right, accumulate)` multiplies 64 rows by `columns`, over 32 bytes of K. Both
/// operands are descriptors of rows along K; or with `from_registers`, `left` is four registers,
/// and a 16-bit `right` describes a row for each K.
std::string wgmma_code(const std::string& name, DType dtype, int columns,
                       bool from_registers = false);

}  // namespace ingot::cuda
