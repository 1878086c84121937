#pragma once

#include "ingot/samples.h"
#include "onnx/model.h"

namespace ingot::engine {

/// Gives each sample to `use`, with all its tensors named. An error says which sample it was.
void for_each_sample(const Samples& samples, const onnx::Model& model,
                     const std::function<void(const NamedTensors&)>& use);

}  // namespace ingot::engine
