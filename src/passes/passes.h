// Rewrites an imported graph into the one that a device runs.
#pragma once

#include <functional>

#include "ingot/device.h"
#include "ir/graph.h"

namespace ingot::passes {

struct Assumption;
struct NarrowingPolicy;

struct Options {
  /// kFp16 and kBf16 narrow the storage of float32 values, where that is safe.
  Precision precision = Precision::kFp32;
  /// The device compiles each Map into a kernel of its own. Then Sizes, Concat, Pad and Gather
  /// become Maps, and Maps fuse through fetches, even at the cost of computing a value twice.
  bool compiles_maps = false;
  /// A 2-D Conv of fewer than 8 channels takes part of its window into them, through a Map, as
  /// tensor cores need. An infinite or NaN pixel may then reach one more row of the result.
  bool fold_narrow_convs = false;
  /// A MatMul or Conv of dequantised bytes multiplies the bytes, its constant ones as int8. The
  /// epilogue of any product or normalisation may then give bytes.
  bool integer_products = false;
  /// A MatMul of floats with dequantised weights becomes a QuantizedMatMul.
  bool keeps_quantized_weights = false;
  /// A MatMul of dequantised float8_e4m3fn values multiplies them as stored, and sums in float32.
  bool float8_products = false;
  /// Constants that no pass may read, whatever their size, so that they can be replaced later.
  std::function<bool(const LazyTensor&)> is_data = nullptr;
  /// Whether a rule may rely on this about such constants. See passes/assumption.h.
  std::function<bool(const Assumption&)> grant = nullptr;
  /// See passes/precision.h.
  const NarrowingPolicy* narrowing = nullptr;
};

/// Keeps the order, types and shapes of the inputs and outputs. Nodes that depend only on constants
/// stay in the graph: they are the weight program. Where the environment variable INGOT_DUMP_IR is
/// set, prints the result to stderr.
void optimize(ir::Graph& graph, const Options& options);

}  // namespace ingot::passes
