// Chooses scales: of an activation from its values on samples, and of weights from themselves.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ingot/quantize.h"

namespace ingot::engine {

/// real = (stored - zero) * scale.
struct ByteScale {
  float scale = 1;
  std::uint8_t zero = 0;
};

/// Sees every value twice: first with `widen`, then with `count`. Ignores those that are not
/// finite.
class Distribution {
 public:
  void widen(std::span<const float> values);
  void count(std::span<const float> values);
  ByteScale choose(const QuantizeOptions& options) const;

 private:
  /// Includes zero, which must be exact.
  struct Range {
    double least = 0;
    double most = 0;
  };

  double bin_width() const;
  Range percentile_range(double percentile) const;
  Range least_error_range() const;
  double squared_error(Range range) const;

  Range range_;
  /// Without the zeros, which every range holds exactly.
  std::vector<std::int64_t> bins_;
};

struct QuantizedWeights {
  /// int8, symmetric about zero.
  Tensor stored;
  /// One per position along the axis.
  Tensor scales;
};
QuantizedWeights quantize_weights(const Tensor& weights, int axis);

}  // namespace ingot::engine
