// Finds each tensor of an engine's model in another export of it, by its place in the graph.
#pragma once

#include <string>
#include <vector>

#include "engine/faults.h"
#include "onnx/model.h"

namespace ingot::engine {

/// A node of the other export. The index is -1 at the graph's outputs.
struct NodePlace {
  int index = -1;
  const onnx::Node* node = nullptr;
  std::vector<std::string> functions;
};
void locate(Diagnostic& diagnostic, const NodePlace& place);

struct TensorMatch {
  onnx::TensorPtr ours;
  /// Null where the other export names a tensor that it does not hold.
  onnx::TensorPtr theirs;
  std::string their_name;
  NodePlace place;
};

/// Walks back from the outputs of both at once, so that names, the order of nodes, Identity nodes
/// and the sharing of equal work make no difference. Any other difference is added to `faults`.
/// Both models have been through `map_tensors`.
std::vector<TensorMatch> match_graphs(const onnx::Model& ours, const onnx::Model& theirs,
                                      Faults& faults);

}  // namespace ingot::engine
