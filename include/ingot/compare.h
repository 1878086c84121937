// Finds the layer at which an engine's results go wrong.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ingot/engine.h"

namespace ingot {

struct CompareOptions {
  /// The largest error that still agrees. By default, what the precision and the types allow.
  std::optional<double> tolerance;
  /// Another runtime's values, by their names in the model, in place of the reference evaluator's.
  /// The more inner values there are, the closer the search gets.
  NamedTensors expected;
  /// Asked for more of that runtime's values, by name, only once an output departs. It may leave
  /// any out.
  std::function<NamedTensors(const std::vector<std::string>& names)> more_expected = {};
};

struct Difference {
  /// The value's name in the model, and the node that makes it.
  std::string name;
  SourceNode node;
  /// Relative, in the L2 norm. Infinite if shapes, strings, infinities or NaNs differ.
  double error = 0;
};

struct Comparison {
  double tolerance = 0;
  std::vector<Difference> outputs;
  /// A value that departs, though those it is made from agree. Absent if all the outputs agree.
  std::optional<Difference> first_departure;
};

/// Runs the engine beside the unoptimised model on the reference evaluator. If an output departs,
/// bisects the model, compiling the part before each value that it tries.
Comparison compare(const Engine& engine, const NamedTensors& inputs,
                   const CompareOptions& options = {});

}  // namespace ingot
