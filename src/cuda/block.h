// A plan with its tactics chosen and its weights on the GPU.
#pragma once

#include <vector>

#include "cuda/tactic.h"

namespace ingot::cuda {

class Block : public plan::Block {
 public:
  /// A tactic, and its packed weight if it has one.
  struct Choice {
    Tactic tactic;
    CUdeviceptr packed = 0;
  };

  /// Needs the GPU current.
  Block(const Gpu& gpu, plan::Plan plan, const SymbolValues& usual, Precision precision,
        plan::TuningCache& tuning);

  const plan::Plan& plan() const override { return plan_; }
  std::vector<plan::StepReport> describe() const override;

  const Choice& choice(int step, const SymbolValues& symbols) const;
  /// By buffer: the addresses of the weights that some tactic reads as they are.
  const std::vector<CUdeviceptr>& weight_addresses() const { return weight_addresses_; }

 private:
  void upload_weights(const Gpu& gpu);

  plan::Plan plan_;
  std::vector<std::vector<Choice>> choices_;
  std::vector<CUdeviceptr> weight_addresses_;
  DeviceMemory weights_;
};

}  // namespace ingot::cuda
