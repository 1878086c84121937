// Finds the layers of a model that can run in integers, and rewrites chosen ones in QDQ form.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/quantize/calibration.h"
#include "onnx/model.h"

namespace ingot::engine {

/// A Conv of one group, a Gemm or a MatMul of the main graph, with constant float32 weights.
struct Layer {
  SourceNode node;
  std::string input;
  /// Of the weights, along which the output's channels run.
  int axis = 0;
  QuantizedWeights weights;
};

std::vector<Layer> find_layers(const onnx::Model& model);

/// `scales` has one for each layer's input. The model's opset must be at least 13.
onnx::Model with_qdq(onnx::Model model, const std::vector<const Layer*>& layers,
                     const std::map<std::string, ByteScale>& scales);

}  // namespace ingot::engine
