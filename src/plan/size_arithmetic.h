// Sizes and conditions that follow from a few numbers among a graph's inputs, such as the target of
// a Reshape. The host works them out before the device starts, and so waits for nothing.
#pragma once

#include <functional>
#include <unordered_set>

#include "ir/graph.h"

namespace ingot::plan {

class SizeArithmetic {
 public:
  /// Says whether the host reads one input of a node as a size, a limit or a condition.
  using IsSizeUse = std::function<bool(const ir::Node& node, int input)>;

  SizeArithmetic(const ir::Graph& graph, const IsSizeUse& is_size_use);

  bool gives(const ir::Value* value) const { return given_.contains(value); }
  /// Whether its results serve nothing else, so that the device has no use for it.
  bool is_all_that_needs(const ir::Node& node) const { return unneeded_.contains(&node); }

 private:
  std::unordered_set<const ir::Value*> given_;
  std::unordered_set<const ir::Node*> unneeded_;
};

}  // namespace ingot::plan
