// Where a model's outputs lie. Outputs that are views of one value leave the schedule as that
// value; they are then either described in place, or copied apart by a second, small schedule.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/output_meaning.h"
#include "plan/schedule.h"

namespace ingot::engine {

class OutputPlan {
 public:
  /// Runs the model's schedule into memory given per value, and binds the sizes that it finds.
  using Compute = std::function<std::vector<Tensor>(std::span<const Tensor> destinations)>;

  /// The model's graph has been optimised. Its outputs become the values that they are views of.
  OutputPlan(MeaningfulModel& model, plan::Backend& backend, const SymbolValues& usual,
             plan::TuningCache& tuning);

  const std::vector<std::string>& names() const { return names_; }

  /// Dense outputs that share no memory. The arguments are as for `Schedule::run`.
  std::vector<Tensor> run(const Compute& compute, plan::Queue& queue, SymbolValues& symbols,
                          std::span<const Tensor> destinations) const;
  /// Waits for the results.
  PackedOutputs run_packed(const Compute& compute, plan::Queue& queue, SymbolValues& symbols) const;
  std::vector<LogicalOutputDesc> describe(const SymbolValues& symbols) const;

 private:
  /// An output of the schedule.
  struct Source {
    ir::Type type;
    int name_id = -1;
    /// The first of the model's outputs that is all of it, if there is one.
    int whole = -1;
  };
  struct Output {
    int source = 0;
    plan::Layout layout;
    OutputMeaning meaning;
  };
  /// Small sources share the first buffer, so that they leave the device in one transfer.
  struct Placement {
    /// By source.
    std::vector<int> buffers;
    std::vector<std::int64_t> offsets;
    /// Whether there is such a buffer.
    bool shares = false;
    std::int64_t shared_bytes = 0;
  };

  int add_name(const std::string& name);
  Placement place(const SymbolValues& symbols) const;
  std::vector<LogicalOutputDesc> describe(const SymbolValues& symbols,
                                          const Placement& placement) const;

  Device device_;
  /// Starts with the outputs' names, in their order.
  std::vector<std::string> names_;
  int shared_name_id_ = -1;
  std::vector<Source> sources_;
  std::vector<Output> outputs_;
  /// From all the sources to the outputs that are not a whole one; null if there are none.
  std::unique_ptr<plan::Schedule> copier_;
};

}  // namespace ingot::engine
