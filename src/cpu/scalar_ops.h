// The operations on tiles that have no vector form: rare functions, and those on integers.
#pragma once

#include "cpu/simd/elementwise.h"

namespace ingot::cpu {

/// On floats. Null if there is none.
TileOp find_scalar_real_op(ir::Op op);
/// On integers, held as int32 or int64 and wrapped to the instruction's type. Null if there is
/// none.
TileOp find_integer_op(ir::Op op, DType held);

}  // namespace ingot::cpu
