#pragma once

#include <functional>
#include <optional>
#include <string>

#include "onnx/model.h"

namespace ingot::onnx {

/// Says where the caller keeps a tensor's elements, or returns nothing to have them embedded. It is
/// asked once for each place that holds a tensor, except for strings, which are always embedded.
using StoreTensor = std::function<std::optional<ExternalData>(const TensorPtr& tensor)>;

/// The bytes of an ONNX file. Only the embedded tensors are loaded.
std::string write_model(const Model& model, const StoreTensor& store = {});

}  // namespace ingot::onnx
