// What the handles to one engine share.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "engine/compiled_model.h"
#include "engine/engine_file.h"
#include "engine/queue_pool.h"
#include "engine/stream_state.h"

namespace ingot::engine {

/// What `RuntimeOptions::device` means on this machine.
Device choose_device(std::string_view text);
std::unique_ptr<plan::Backend> make_backend(const RuntimeOptions& runtime, Precision precision);

class Core {
 public:
  static Engine make_engine(Recipe recipe, const RuntimeOptions& runtime);
  static const std::shared_ptr<Core>& of(const Engine& engine) { return engine.core_; }
  Core(Recipe recipe, const RuntimeOptions& runtime);

  const onnx::Model& model() const { return recipe_.model; }
  const BuildOptions& options() const { return recipe_.options; }
  const RuntimeOptions& runtime() const { return runtime_; }
  plan::Backend& backend() const { return *backend_; }
  const StatePairs& state_pairs() const { return state_pairs_; }
  QueuePool& pool();

  /// With every optional input at its default.
  const CompiledModel& compiled() const { return compiled_; }
  /// The `overridden` of the model that takes these inputs.
  std::set<std::string> variant_for(const NamedTensors& inputs) const;
  /// Compiles when `inputs` has a set of optional ones not seen before.
  const CompiledModel& compiled_for(const NamedTensors& inputs);
  /// A copy, with the present weights and all that has been tuned so far.
  Recipe recipe(const SaveOptions& options = {}) const;

  void check_refittable() const;
  /// Guards the weights, the variants and the recipe's tuning. Runs go on while it is held.
  FairMutex& mutex() const { return mutex_; }
  WeightTable& weights() { return weights_; }
  /// For every variant. See `WeightTable::Stage`.
  std::vector<plan::Commit> stage_weights(const plan::Sources& changed, bool must_compile);

 private:
  // Each member needs those above it to outlive it.
  Recipe recipe_;
  RuntimeOptions runtime_;
  std::unique_ptr<plan::Backend> backend_;
  WeightTable weights_;
  CompiledModel compiled_;
  StatePairs state_pairs_;
  mutable FairMutex mutex_;
  std::map<std::set<std::string>, CompiledModel> variants_;
  QueuePool pool_;
};

}  // namespace ingot::engine
