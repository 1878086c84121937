// The values of a graph and its regions that depend only on constants.
#pragma once

#include <memory>
#include <unordered_set>

#include "eval/constants.h"
#include "plan/plan.h"

namespace ingot::plan {

/// Owns the graph, and is kept alive by each Weight that it makes.
class WeightProgram : public std::enable_shared_from_this<WeightProgram> {
 public:
  explicit WeightProgram(std::unique_ptr<const ir::Graph> graph);

  const ir::Graph& graph() const { return *graph_; }
  /// True also of a region's input that captures a constant, so that a product inside a branch or
  /// a loop has packed weights like any other.
  bool is_constant(const ir::Value* value) const { return constants_.contains(value); }
  /// The constant outside that a region's input captures; otherwise the value itself.
  const ir::Value* source_of(const ir::Value* value) const;

  Tensor compute(const ir::Value* value) const;
  Sources sources(const ir::Value* value) const;
  Weight weight(const ir::Value* value) const;

 private:
  void find_constants(const ir::Graph& graph);
  void capture_constants(const ir::Node& node, const ir::Graph& region);

  std::unique_ptr<const ir::Graph> graph_;
  std::unordered_set<const ir::Value*> constants_;
  eval::Captures captures_;
};

/// The input of an If's or a Loop's region that captures the node's input, or null.
const ir::Value* capturing_input(const ir::Node& node, int input, const ir::Graph& region);

}  // namespace ingot::plan
