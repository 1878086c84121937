#include "cuda/tactics/channel_bands.h"

#include <algorithm>
#include <cstring>

#include "base/checked.h"
#include "base/elements.h"

namespace ingot::cuda {

std::int64_t ChannelBands::first_channel(std::int64_t column) const {
  return column / columns() * columns() / group_outputs * group_inputs / alignment * alignment;
}

std::int64_t ChannelBands::window() const {
  std::int64_t widest = 0;
  for (std::int64_t column = 0; column < groups * group_outputs; column += columns()) {
    const std::int64_t end = std::min((column + columns() - 1) / group_outputs + 1, groups);
    widest = std::max(widest, end * group_inputs - first_channel(column));
  }
  return round_up(widest, alignment);
}

Tensor ChannelBands::spread(const Tensor& weight) const {
  const std::int64_t outputs = groups * group_outputs;
  const std::int64_t taps = weight.element_count() / (outputs * group_inputs);
  const std::int64_t width = window();
  const std::int64_t last = last_start();
  const auto bytes = static_cast<std::int64_t>(size_of(weight.dtype()));
  Tensor dense(weight.dtype(), {outputs, taps, width});
  for (std::int64_t row = 0; row < outputs * taps; ++row) {
    const std::int64_t column = row / taps;
    const std::int64_t start =
        column / group_outputs * group_inputs - std::min(first_channel(column), last);
    std::memcpy(bytes_of(dense) + (row * width + start) * bytes,
                bytes_of(weight) + row * group_inputs * bytes, group_inputs * bytes);
  }
  return dense;
}

}  // namespace ingot::cuda
