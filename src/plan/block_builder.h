// Makes the plan of one block from its nodes.
#pragma once

#include <vector>

#include "plan/backend.h"
#include "plan/weight_program.h"

namespace ingot::plan {

/// A stretch of a graph that a device runs by itself. Views and constants are not listed: each
/// block works out for itself those that it uses.
struct BlockGraph {
  std::vector<const ir::Value*> inputs;
  std::vector<const ir::Node*> nodes;
  /// Any values that the block can reach; one may repeat.
  std::vector<const ir::Value*> outputs;
};

Plan make_plan(const BlockGraph& block, const WeightProgram& weights, const Backend& backend);

/// The ids of the symbols on which some of a plan's steps depend.
std::vector<int> symbols_mentioned(const Plan& plan, std::span<const Step> steps);

/// The program of a Map that copies its one operand.
ir::Program copy_program(DType dtype);

}  // namespace ingot::plan
