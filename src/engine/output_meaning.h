// What the model says about an output beyond its type: the names of its axes, and its scales.
#pragma once

#include <string>
#include <vector>

#include "ingot/outputs.h"
#include "onnx/importer.h"

namespace ingot::engine {

struct OutputMeaning {
  std::string layout;
  /// Empty unless the output stays quantised.
  std::vector<double> scales;
  std::vector<std::int64_t> zero_points;
  int axis = -1;

  void describe(LogicalOutputDesc& desc) const;
};

struct MeaningfulModel : onnx::ImportedModel {
  /// One per output.
  std::vector<OutputMeaning> meanings;
};

/// With `quantized_outputs`, an output that DequantizeLinear makes from integers, by constant
/// scales per tensor or per axis, becomes those integers.
MeaningfulModel import_with_meanings(const onnx::Model& model,
                                     const std::set<std::string>& overridden,
                                     bool quantized_outputs);

}  // namespace ingot::engine
