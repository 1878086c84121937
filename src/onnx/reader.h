// Reads ONNX files. Whatever is wrong with one is thrown as an `Error` that names the cause.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>

#include "onnx/model.h"

namespace ingot::onnx {

/// Large weights stay in the file, or in the external data files of its folder, until loaded.
Model read_model(const std::string& path);

/// Returns the `load` of a tensor whose data is external, or throws. `header` has a name, a type
/// and a checked shape; the loaded tensor must have that type and shape.
using ResolveTensor =
    std::function<std::function<Tensor()>(const LazyTensor& header, const ExternalData& where)>;

/// Copies what it needs from `bytes`. Without `resolve`, external data is refused. Messages call
/// the model `label`.
Model read_model(std::span<const std::byte> bytes, const ResolveTensor& resolve = {},
                 const std::string& label = "the model's bytes");

}  // namespace ingot::onnx
