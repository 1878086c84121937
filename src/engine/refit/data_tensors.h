#pragma once

#include "onnx/model.h"
#include "plan/plan.h"

namespace ingot::engine {

/// The tensors that passes must not read, so that a refit can replace them. The same on every
/// device.
plan::Sources choose_data(const onnx::Model& model);

}  // namespace ingot::engine
