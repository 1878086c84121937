// Splits a graph into stages: blocks for the device, and single nodes for the host.
#pragma once

#include <utility>
#include <vector>

#include "plan/block_builder.h"

namespace ingot::plan {

constexpr int kNoSlot = -1;

/// Stages pass tensors to each other through numbered slots. The graph's inputs fill the first.
struct Stage {
  /// Null for a block.
  const ir::Node* host_node = nullptr;
  BlockGraph block;
  /// kNoSlot for a constant that only a region's blocks read.
  std::vector<int> inputs;
  std::vector<int> outputs;
  /// Slots that nothing reads afterwards.
  std::vector<int> released;
  /// A host node of `SizeArithmetic`, or the ReadSizes that ends it.
  bool follows_from_inputs = false;
};

struct Partition {
  std::vector<Stage> stages;
  int slot_count = 0;
  /// Slots that start with a constant in them.
  std::vector<std::pair<int, const ir::Value*>> constants;
  std::vector<int> outputs;
  /// By slot: the output of the whole model that a block writes there, or -1.
  std::vector<int> destinations;
};

/// A block writes each output of the whole model afresh, if the device can copy its type. The
/// outputs of a region may share memory with anything.
Partition partition(const ir::Graph& graph, const WeightProgram& weights, const Backend& backend);

}  // namespace ingot::plan
