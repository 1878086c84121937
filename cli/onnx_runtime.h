// Asks ONNX Runtime for a model's values, in a Python process of its own.
#pragma once

#include <string>
#include <vector>

#include "ingot/engine.h"

namespace ingot::cli {

/// The named values of the main graph, but for any that are not arrays of numbers. Throws, with
/// the reason, if ONNX Runtime is not installed or cannot run the model.
NamedTensors onnx_runtime_values(const std::string& model, const NamedTensors& inputs,
                                 const std::vector<std::string>& names);

}  // namespace ingot::cli
