// The reference code of each primitive that computes, for this layer's own use.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/elements.h"
#include "ir/graph.h"

namespace ingot::eval {

using Extents = std::vector<std::int64_t>;
using Inputs = std::span<const Tensor>;

/// float64, int64 or uint64: whichever holds every value of the type.
inline DType wide_type(DType type) {
  if (is_float(type)) return DType::kFloat64;
  return type == DType::kUint64 ? type : DType::kInt64;
}

/// The program at every position of `shape`. `result` is what kResult reads.
Tensor run_program(const ir::Program& program, Inputs inputs, const Tensor& result,
                   const SymbolValues& symbols, DType dtype, const Extents& shape);

Tensor slice(const Tensor& x, const Extents& starts, const Extents& steps, const Extents& shape);
Tensor broadcast(const Tensor& x, const Extents& shape);
Tensor concat(Inputs parts, int axis, const Extents& shape);
Tensor pad(const Tensor& x, const Tensor& fill, const Extents& before, const Extents& shape);
Tensor gather(const Tensor& data, const Tensor& indices, int axis, const Extents& shape);
Tensor scatter(Inputs inputs, ir::Combine combine);

// The rest give wide types, which the caller rounds to the node's.

Tensor reduce(const Tensor& x, const ir::Reduce& reduce, const Extents& shape);
Tensor cumsum(const Tensor& x);
std::vector<Tensor> top_k(const Tensor& x, bool largest, const Extents& shape);
void softmax_row(std::span<double> row, bool log);
Tensor softmax(const Tensor& x, bool log);
Tensor normalize(const Tensor& x, const ir::Normalize& normalize);

Tensor matmul(const Tensor& a, const Tensor& b, const Extents& shape);
Tensor quantized_matmul(Inputs in, std::int64_t block_size, const Extents& shape);
Tensor conv(Inputs inputs, const ir::Window& window, std::int64_t groups, bool transpose,
            const SymbolValues& symbols, const Extents& shape);
Tensor pool(const Tensor& x, const ir::Pool& pool, const SymbolValues& symbols,
            const Extents& shape);
Tensor attention(Inputs inputs, const ir::Attention& attention, const SymbolValues& symbols,
                 const Extents& shape);
std::vector<Tensor> recurrent(Inputs inputs, const ir::Recurrent& recurrent);

/// Dense strides, with 0 for each axis of size 1, so that positions along it repeat.
Extents repeating_strides(const Extents& shape);
/// A converted copy that may be written to.
Tensor copy_as(const Tensor& x, DType dtype);

}  // namespace ingot::eval
