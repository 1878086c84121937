// A grouped convolution as a dense one whose weights are mostly zero: each band of output columns
// reads only the window of input channels that its groups have.
#pragma once

#include <cstdint>

#include "ingot/tensor.h"

namespace ingot::cuda {

struct ChannelBands {
  std::int64_t groups = 0;
  std::int64_t group_inputs = 0;
  std::int64_t group_outputs = 0;
  /// A window starts at a multiple of this.
  std::int64_t alignment = 0;

  std::int64_t columns() const { return group_outputs % 128 == 0 ? 128 : 64; }
  /// Of the window of this column's band.
  std::int64_t first_channel(std::int64_t column) const;
  /// The widest.
  std::int64_t window() const;
  /// From [outputs, taps..., group_inputs] to [outputs, taps, window].
  Tensor spread(const Tensor& weight) const;
};

}  // namespace ingot::cuda
