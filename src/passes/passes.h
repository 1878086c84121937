// Rewrites an imported graph into the one that a device runs.
#pragma once

#include "ingot/device.h"
#include "ir/graph.h"

namespace ingot::passes {

struct Options {
  /// kFp16 and kBf16 narrow the storage of float32 values, where that is safe.
  Precision precision = Precision::kFp32;
  /// The device compiles each Map into a kernel of its own. Then Sizes, Concat, Pad and Gather
  /// become Maps, and Maps fuse through fetches, even at the cost of computing a value twice.
  bool compiles_maps = false;
};

/// Keeps the order, types and shapes of the inputs and outputs. Nodes that depend only on constants
/// stay in the graph: they are the weight program. Where the environment variable INGOT_DUMP_IR is
/// set, prints the result to stderr.
void optimize(ir::Graph& graph, const Options& options);

}  // namespace ingot::passes
