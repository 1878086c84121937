// A whole graph, ready to run: device blocks, with host steps and control flow between them.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "plan/backend.h"
#include "plan/weight_index.h"

namespace ingot::plan {

struct Partition;

/// Where a layer is in its schedule, which must outlive this.
struct LayerPlace {
  const Partition* region = nullptr;
  std::size_t stage = 0;
  /// Null for a node on the host.
  const Plan* plan = nullptr;
  std::size_t step = 0;
};

struct LayerReport {
  StepReport step;
  /// The reference evaluator runs it, on the host.
  bool on_reference = false;
  /// "float16[batch, 768]".
  std::string output;
  std::vector<ir::Origin> origins;
  LayerPlace place;
};

class Schedule {
 public:
  /// Takes an optimised graph. The back end must outlive the schedule.
  Schedule(std::unique_ptr<ir::Graph> graph, Backend& backend, const SymbolValues& usual,
           TuningCache& tuning);
  ~Schedule();

  /// Call `queue.begin` first. `symbols` has an entry per symbol, those of the inputs bound. Inputs
  /// may be on the host or the device; results are on the device, and share memory with nothing
  /// else. `destinations` is empty, or holds per output the caller's memory or an undefined tensor.
  /// Safe from many threads, each with its own queue.
  std::vector<Tensor> run(Queue& queue, SymbolValues& symbols, std::span<const Tensor> inputs,
                          std::span<const Tensor> destinations = {}) const;
  std::vector<LayerReport> profile(Queue& queue, SymbolValues& symbols,
                                   std::span<const Tensor> inputs) const;
  std::vector<LayerReport> describe() const;
  const ir::Graph& graph() const;
  /// Every copy of a weight that its runs read.
  WeightIndex index_weights();

 private:
  struct Stages;
  std::unique_ptr<Stages> stages_;
};

}  // namespace ingot::plan
