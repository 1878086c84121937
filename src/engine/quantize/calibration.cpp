#include "engine/quantize/calibration.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>

#include "base/elements.h"
#include "base/fail.h"

namespace ingot::engine {
namespace {

constexpr int kBins = 4096;
constexpr double kSteps = UINT8_MAX;

/// Dividing by it must be safe, even for a value that is always zero.
float usable(double scale) { return scale == 0 ? 1 : std::max(static_cast<float>(scale), FLT_MIN); }

}  // namespace

void Distribution::widen(std::span<const float> values) {
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    range_ = {std::min(range_.least, value), std::max(range_.most, value)};
  }
}

double Distribution::bin_width() const { return (range_.most - range_.least) / kBins; }

void Distribution::count(std::span<const float> values) {
  bins_.resize(kBins);
  if (bin_width() == 0) return;
  const double per_unit = 1 / bin_width();
  for (const double value : values) {
    if (value == 0 || !std::isfinite(value)) continue;
    ++bins_[static_cast<int>(std::clamp((value - range_.least) * per_unit, 0.0, kBins - 1.0))];
  }
}

Distribution::Range Distribution::percentile_range(double percentile) const {
  const auto total = static_cast<double>(std::reduce(bins_.begin(), bins_.end()));
  const auto spare = static_cast<std::int64_t>(total * (1 - percentile / 100));
  const auto bins_to_drop = [spare](auto first, auto last) {
    std::int64_t dropped = 0;
    return std::find_if(first, last, [&](std::int64_t n) { return (dropped += n) > spare; }) -
           first;
  };
  const auto low = static_cast<double>(bins_to_drop(bins_.begin(), bins_.end()));
  const auto high = static_cast<double>(bins_to_drop(bins_.rbegin(), bins_.rend()));
  return {std::min(0.0, range_.least + low * bin_width()),
          std::max(0.0, range_.most - high * bin_width())};
}

double Distribution::squared_error(Range range) const {
  const double step = (range.most - range.least) / kSteps;
  double total = 0;
  for (int bin = 0; bin < std::ssize(bins_); ++bin) {
    const double value = range_.least + (bin + 0.5) * bin_width();
    const double clipped = value - std::clamp(value, range.least, range.most);
    total += static_cast<double>(bins_[bin]) * (clipped * clipped + step * step / 12);
  }
  return total;
}

Distribution::Range Distribution::least_error_range() const {
  constexpr int kTrials = 64;
  Range best = range_;
  double least_error = squared_error(best);
  for (const auto end : {&Range::most, &Range::least, &Range::most}) {
    for (int trial = kTrials; trial > 0; --trial) {
      Range range = best;
      range.*end = range_.*end * trial / kTrials;
      if (const double error = squared_error(range); error < least_error) {
        least_error = error;
        best = range;
      }
    }
  }
  return best;
}

ByteScale Distribution::choose(const QuantizeOptions& options) const {
  Range range = range_;
  if (options.calibration == Calibration::kPercentile) range = percentile_range(options.percentile);
  if (options.calibration == Calibration::kLeastError) range = least_error_range();
  const float scale = usable((range.most - range.least) / kSteps);
  return {scale, static_cast<std::uint8_t>(std::min(std::round(-range.least / scale), kSteps))};
}

QuantizedWeights quantize_weights(const Tensor& weights, int axis) {
  const QuantizedWeights result{uninitialized(DType::kInt8, weights.shape()),
                                Tensor(DType::kFloat32, {weights.dim(axis)})};
  const std::span<float> real = elements<float>(weights);
  const std::span<float> scales = elements<float>(result.scales);
  const std::span<std::int8_t> stored = elements<std::int8_t>(result.stored);
  const std::int64_t run = dense_strides(weights.shape())[axis];
  const auto for_each_weight = [&](auto visit) {
    for (std::int64_t i = 0; i < std::ssize(real);) {
      for (float& scale : scales) {
        for (const std::int64_t end = i + run; i < end; ++i) visit(i, scale);
      }
    }
  };
  for_each_weight([&](std::int64_t i, float& largest) {
    if (!std::isfinite(real[i])) fail(ErrorCode::kInvalidValue, "its weights hold {}", real[i]);
    largest = std::max(largest, std::abs(real[i]));
  });
  for (float& scale : scales) scale = usable(static_cast<double>(scale) / INT8_MAX);
  for_each_weight([&](std::int64_t i, float scale) {
    stored[i] = static_cast<std::int8_t>(std::lrint(real[i] / scale));
  });
  return result;
}

}  // namespace ingot::engine
