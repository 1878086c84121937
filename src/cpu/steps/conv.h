// The parts of a convolution that the fused kernels use too.
#pragma once

#include <optional>

#include "cpu/product.h"

namespace ingot::cpu {

bool is_depthwise(const plan::Step& step);

/// In panels that `sharers` threads can divide evenly.
PackedOperand pack_conv_weights(const plan::Step& step, Compiler& compiler, int sharers);
/// One panel of all the channels, with a row for each tap.
PackedOperand pack_depthwise_weights(const plan::Step& step, Compiler& compiler);

/// Null unless, at these sizes, so many taps fall in the padding that skipping them pays.
Task bind_taps(const plan::Step& step, const PackedOperand& weights, Binder& binder);

/// The input of a convolution as the rows of a product: its windows, read in place or, where there
/// is padding, from a copy.
class Windows {
 public:
  Windows(Binder& binder, const plan::Step& step);

  /// Returns the data that the shape's offsets count from.
  const float* prepare(const Frame& frame) const;
  ProductShape shape(const Binder& binder, const plan::Step& step) const;

 private:
  WordRows words_;
  std::uint32_t zeros_;
  View x_;
  std::optional<PaddedCopy> copy_;
};

}  // namespace ingot::cpu
