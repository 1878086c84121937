// Floats of fewer than 32 bits, as bit patterns.
#pragma once

#include <cstdint>

#include "ingot/dtype.h"

namespace ingot {

bool is_narrow_float(DType type);
float decode_float(DType type, std::uint16_t bits);
/// Rounds to nearest, ties to even. Overflow gives infinity, or NaN in a type without one; a type
/// with neither saturates. A saturating cast clamps first.
std::uint16_t encode_float(DType type, float value);
double largest_finite(DType type);

}  // namespace ingot
