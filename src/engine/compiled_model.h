// A model taken from ONNX nodes to a schedule on one device, and the path of one run through it.
#pragma once

#include <atomic>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/output_plan.h"
#include "engine/refit/weight_table.h"
#include "engine/signature.h"
#include "plan/schedule.h"

namespace ingot::engine {

/// Work that made an input on the GPU is only known to precede the default stream's.
std::optional<Stream> stream_for(const NamedTensors& inputs);

class CompiledModel {
 public:
  /// `overridden` names the optional inputs that runs will give.
  CompiledModel(const onnx::Model& model, const std::set<std::string>& overridden,
                const BuildOptions& options, plan::Backend& backend, plan::TuningCache& tuning,
                WeightTable& weights);
  CompiledModel(MeaningfulModel model, const BuildOptions& options, plan::Backend& backend,
                plan::TuningCache& tuning, WeightTable& weights);

  const Signature& signature() const { return latest().signature_; }
  const SymbolValues& usual() const { return latest().usual_; }
  const plan::Schedule& schedule() const { return latest().schedule_; }
  /// The inputs' sizes: the usual ones, but for those that the shapes give.
  SymbolValues sizes_for(const ShapeHints& shapes) const;
  const OutputPlan& outputs() const { return latest().outputs_; }
  std::vector<Step> steps() const;

  Outputs run(plan::Queue& queue, const NamedTensors& inputs) const;
  PackedOutputs run_packed(plan::Queue& queue, const NamedTensors& inputs) const;
  Outputs enqueue(plan::Queue& queue, const NamedTensors& inputs, std::optional<Stream> stream,
                  const NamedTensors& destinations) const;
  std::vector<Step> profile(plan::Queue& queue, const NamedTensors& inputs) const;

  /// Nothing if the new values need other kernels.
  std::optional<std::vector<plan::Commit>> stage_weights(const plan::Sources& changed) const {
    return latest().index_.stage(changed);
  }
  /// Once committed, the same model compiled anew answers every call. This one must stay, since
  /// queues remember what they have run.
  plan::Commit stage_successor(std::shared_ptr<CompiledModel> successor);

 private:
  struct Call {
    /// Keeps the weights as they are.
    std::shared_lock<FairMutex> weights;
    SymbolValues symbols;
    /// Dense, and of the model's types.
    std::vector<Tensor> inputs;
    std::vector<Tensor> destinations;
  };
  /// Checks everything before it touches the queue.
  Call begin(plan::Queue& queue, const NamedTensors& inputs, std::optional<Stream> stream,
             const NamedTensors& destinations = {}) const;
  const CompiledModel& latest() const { return *latest_; }
  OutputPlan::Compute compute(plan::Queue& queue, Call& call) const;

  Device device_;
  WeightTable& weights_;
  Signature signature_;
  SymbolValues usual_;
  OutputPlan outputs_;
  plan::Schedule schedule_;
  plan::WeightIndex index_;
  std::shared_ptr<CompiledModel> successor_;
  std::atomic<CompiledModel*> latest_ = this;
};

}  // namespace ingot::engine
