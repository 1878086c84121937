// Float operations on tiles. A bool is held as the float 0 or 1.
#pragma once

#include <array>
#include <cstdint>

#include "cpu/machine.h"
#include "ir/program.h"

namespace ingot::cpu {

/// Element (r, c) is `data[r * stride + (c & column_mask)]`. A mask of 0 repeats one value, which
/// must then fill a whole vector.
struct TileSource {
  const void* data = nullptr;
  std::int64_t stride = 0;
  std::int64_t column_mask = -1;
};

struct TileOperands {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::array<TileSource, 3> in;
  void* out = nullptr;
  std::int64_t out_stride = 0;
  /// The instruction's.
  DType type = DType::kFloat32;
};

using TileOp = void (*)(const TileOperands& operands);

struct ElementwiseKernels {
  /// Null where there is no vector form. kCast is the one to bool.
  TileOp (*find)(ir::Op op);
  /// Sets `to[r * to_stride + c]` to `from[c * from_stride + r]`, for any 32-bit elements.
  void (*transpose)(const float* from, std::int64_t from_stride, float* to, std::int64_t to_stride,
                    std::int64_t rows, std::int64_t columns);
  void (*copy)(const float* from, std::int64_t from_stride, float* to, std::int64_t to_stride,
               std::int64_t rows, std::int64_t columns);
  /// Fills row r with `from[r * from_stride]`.
  void (*repeat)(const float* from, std::int64_t from_stride, float* to, std::int64_t to_stride,
                 std::int64_t rows, std::int64_t columns);
};

const ElementwiseKernels& elementwise_kernels(Target target);

}  // namespace ingot::cpu
