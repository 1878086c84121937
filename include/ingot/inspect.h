// What tools ask of an engine, beyond what running it needs.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ingot/engine.h"

namespace ingot {

/// What the ONNX file says of itself.
struct ModelInfo {
  std::string producer_name;
  std::string graph_name;
  std::string domain;
  std::string description;
  std::int64_t version = 0;
};
ModelInfo model_info(const Engine& engine);

/// As given to `build` or `load`.
RuntimeOptions runtime_options(const Engine& engine);

/// What one step reads. Steps are numbered as in `Engine::steps`.
struct StepLinks {
  std::vector<int> steps;
  /// Positions in `Engine::inputs`.
  std::vector<int> inputs;
  /// Positions in `Engine::outputs` that the step writes.
  std::vector<int> outputs;
  /// Before packing.
  std::int64_t weight_bytes = 0;
};

/// A tensor that passes between steps, in a context's scratch memory.
struct ScratchBuffer {
  int first_step = 0;
  int last_step = 0;
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
};

struct StepGraph {
  /// One per step.
  std::vector<StepLinks> links;
  std::vector<ScratchBuffer> scratch;
  /// Without the kernels' own workspaces, and with buffers aligned to 64 bytes.
  std::int64_t scratch_bytes = 0;
};
/// For the shapes of these inputs. A size that depends on data takes its usual value.
StepGraph step_graph(const Engine& engine, const NamedTensors& inputs);

}  // namespace ingot
