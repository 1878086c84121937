// The operations of a scalar program, over a tile of elements.
#pragma once

#include <array>
#include <cstdint>

#include "ir/program.h"

namespace ingot::eval {

/// What a program holds a value of `type` in: float32, float64, int64, uint64 or string.
DType register_type(DType type);

struct Tile {
  std::array<const void*, 3> args = {};
  void* result = nullptr;
  std::int64_t count = 0;
};

/// Any operation but a source or kCast. `type` is that of its last argument, and each array holds
/// its value's register type.
void apply_op(ir::Op op, DType type, const Tile& tile);

/// Wraps 64-bit registers into the range of `type`, if that is a narrower integer or bool.
void wrap_integers(DType type, void* values, std::int64_t count);

}  // namespace ingot::eval
