// Operations on tiles of int32, and between floats and bytes: what quantised models are made of.
#pragma once

#include <optional>

#include "cpu/simd/elementwise.h"

namespace ingot::cpu {

/// Rounds a float into the range, and adds the zero point.
struct ByteRange {
  float least = 0;
  float most = 0;
  float zero = 0;
};

/// `outer(inner(x) * scale + (residual - residual_zero) * residual_scale + offset)`,
/// where `inner` leaves out its zero point.
struct Requantize {
  std::optional<ByteRange> inner;
  float scale = 1;
  /// By the scale. Only without `inner`.
  bool divides = false;
  float residual_zero = 0;
  float residual_scale = 1;
  bool residual_is_signed = false;
  float offset = 0;
  ByteRange outer;
};

/// Each `find` returns null where it has no vector form.
struct IntegerKernels {
  TileOp (*find)(ir::Op op);
  TileOp (*find_cast)(DType from, DType to);
  /// Saturates `round(in[0] op in[1]) + in[2]`, where `op` is kMul or kDiv.
  TileOp (*find_quantize)(ir::Op op, DType to);
  /// `(in[0] - in[1]) * in[2]`, where the first holds bytes.
  TileOp (*find_dequantize)(DType from);
  /// Of in[0]. The bytes of the residual are in[1], whose data may be null.
  void (*requantize)(const Requantize& numbers, const TileOperands& tile);
};

const IntegerKernels& integer_kernels(Target target);

}  // namespace ingot::cpu
