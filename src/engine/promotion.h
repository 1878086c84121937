// Which layers of a 16-bit build stay in float32, beyond those that the passes keep by rule.
#pragma once

#include <vector>

#include "ingot/options.h"
#include "onnx/model.h"
#include "passes/passes.h"

namespace ingot::engine {

/// Whether one of the patterns of `keep_fp32` means this node.
bool names_layer(const std::string& pattern, const std::string& name, const std::string& op_type);

/// `passes::optimize`, with the layers that `build` keeps or has promoted.
void optimize_for_build(ir::Graph& graph, passes::Options options, const BuildOptions& build);

/// Turns the samples of a float16 build into promoted layers, and lets go of them.
void promote_layers(const onnx::Model& model, BuildOptions& build, int threads);
/// For a refit: throws if the samples would promote more layers.
void refuse_overflows(const onnx::Model& model, const BuildOptions& build, const Samples& samples);

}  // namespace ingot::engine
