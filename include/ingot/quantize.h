// Turns a float32 ONNX model into a standard QDQ model of 8-bit products.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/samples.h"

namespace ingot {

/// How the range of an activation is chosen from its values on the samples.
enum class Calibration : std::uint8_t { kMinMax, kPercentile, kLeastError };

/// "min-max", "percentile" or "least-error".
Calibration parse_calibration(std::string_view name);

struct QuantizeOptions {
  Calibration calibration = Calibration::kLeastError;
  /// For kPercentile: the share of values, in percent, that each end of a range takes in.
  double percentile = 99.999;
  /// The budget for `QuantizeReport::error`.
  double max_error = 0.005;
  /// Layers to leave alone, as in `BuildOptions::keep_fp32`.
  std::vector<std::string> keep_fp32;
  /// Zero means all that the process may use.
  int threads = 0;
};

struct QuantizedLayer {
  SourceNode node;
  /// The model's error with only this layer quantised, on at most eight of the samples.
  double error = 0;
  bool quantized = false;
};

struct QuantizeReport {
  /// Those that could be quantised, in the model's order.
  std::vector<QuantizedLayer> layers;
  /// One less the cosine similarity to float32, for the worst output: the mean over the samples,
  /// and the worst sample's.
  double error = 0;
  double worst_error = 0;
};

/// Runs on the CPU. Keeps the most sensitive layers in float32, as few as the budget allows, and
/// replaces the output file in one step.
QuantizeReport quantize(const std::string& model_path, const Samples& samples,
                        const std::string& output_path, const QuantizeOptions& options = {});

}  // namespace ingot
