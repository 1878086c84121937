// A MatMul or a convolution, seen as `parts` independent products of [m, k] by [k, n].
#pragma once

#include <optional>

#include "cuda/tactic.h"

namespace ingot::cuda {

struct Product {
  bool is_convolution = false;
  /// The batches of a MatMul whose right operand has them, or the groups of a convolution.
  Dim parts;
  Dim m;
  Dim n;
  Dim k;
  /// For a MatMul, the leading axes that count parts; the left operand's other axes count rows.
  int part_axes = 0;
};

std::optional<Product> product_of(const plan::Step& step);

/// The one stride that walks axes [first, last) of the layout, if there is one.
std::optional<Dim> single_stride(const plan::Layout& layout, int first, int last);

}  // namespace ingot::cuda
