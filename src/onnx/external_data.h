#pragma once

#include <string>

#include "onnx/reader.h"

namespace ingot::onnx {

/// Finds external data in the folder of a model, and refuses any that is elsewhere.
ResolveTensor external_data_beside(const std::string& model_path);

}  // namespace ingot::onnx
