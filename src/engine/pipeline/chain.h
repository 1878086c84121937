// Which output feeds which input, and one item's way through the stages.
#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "ingot/pipeline.h"

namespace ingot::engine {

class Chain {
 public:
  Chain(std::vector<Engine> stages, const std::vector<Routes>& routes);

  const std::vector<Engine>& stages() const { return stages_; }
  std::vector<LogicalOutputDesc> output_descs(int stage, const ShapeHints& shapes) const;
  /// `contexts` has one per stage. Gives host tensors, or nothing once `cancelled`.
  std::optional<Outputs> run(const std::vector<Context>& contexts, const NamedTensors& inputs,
                             const std::atomic<bool>& cancelled) const;

 private:
  static constexpr int kPushed = -1;
  struct Link {
    std::string input;
    /// The stage whose output it is, or kPushed.
    int stage = kPushed;
    TensorSpec source;
  };

  std::optional<Link> find_source(int stage, const std::string& name) const;
  void link_stage(int stage, Routes routes, std::vector<Diagnostic>& faults);
  NamedTensors inputs_of(int stage, const NamedTensors& pushed,
                         const std::vector<Outputs>& results) const;

  std::vector<Engine> stages_;
  std::shared_ptr<const std::vector<std::string>> output_names_;
  /// By stage and input slot. The first stage has none.
  std::vector<std::vector<Link>> links_;
};

}  // namespace ingot::engine
