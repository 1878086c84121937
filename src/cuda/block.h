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
  plan::Commit stage_weights(std::span<const int> stale) override;

  const Choice& choice(int step, const SymbolValues& symbols) const;
  /// The symbols on which a step's launch depends.
  const std::vector<int>& symbol_ids(int step) const { return symbol_ids_[step]; }
  /// By buffer: the addresses of the weights that some tactic reads as they are.
  const std::vector<CUdeviceptr>& weight_addresses() const { return weight_addresses_; }

 private:
  /// One copy of a weight on the GPU, as it is or packed.
  struct Copy {
    const Packing* packing = nullptr;
    const CUdeviceptr* address = nullptr;
  };
  using Receiver = std::function<void(CUdeviceptr, const Tensor&)>;

  void place_weights();
  /// Hands over each copy with its address, from many threads.
  void compute_weights(std::span<const int> wanted, const Receiver& receive) const;

  const Gpu& gpu_;
  plan::Plan plan_;
  std::vector<std::vector<Choice>> choices_;
  std::vector<std::vector<int>> symbol_ids_;
  std::vector<CUdeviceptr> weight_addresses_;
  /// By weight.
  std::vector<std::vector<Copy>> copies_;
  DeviceMemory weights_;
};

}  // namespace ingot::cuda
