// If and Loop, written once for the reference evaluator and for the devices.
#pragma once

#include <span>
#include <vector>

#include "ingot/tensor.h"
#include "ir/graph.h"

namespace ingot::eval {

/// Runs regions somewhere. Its tensors may be on any device, and are never written to.
class RegionRunner {
 public:
  virtual ~RegionRunner() = default;
  /// The region's `input_symbols` are bound already.
  virtual std::vector<Tensor> run(const ir::Graph& region, std::span<const Tensor> inputs) = 0;
  virtual std::vector<Tensor> to_host(std::span<const Tensor> tensors) = 0;
};

/// Runs an If or a Loop, and binds the symbols that it defines. A captured input that the runner
/// has no use for may be undefined.
std::vector<Tensor> run_control(const ir::Node& node, std::span<const Tensor> inputs,
                                SymbolValues& symbols, RegionRunner& runner);

}  // namespace ingot::eval
