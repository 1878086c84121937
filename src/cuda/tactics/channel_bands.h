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
  /// What the neediest band reads.
  std::int64_t window() const;
  /// No window starts later, so that each lies within the channels.
  std::int64_t last_start() const { return groups * group_inputs - window(); }
  /// From [outputs, taps..., group_inputs] to [outputs, taps, window].
  Tensor spread(const Tensor& weight) const;
  /// The first channel that this column's band needs, aligned.
  std::int64_t first_channel(std::int64_t column) const;
};

}  // namespace ingot::cuda
