// What the GPU asks of passes and planner. It needs no GPU, so tests can plan for one without.
#pragma once

#include "cuda/runtime/driver.h"
#include "plan/backend.h"

namespace ingot::cuda {

class Lowering : public plan::Backend {
 public:
  Lowering(Target target, Precision precision)
      : target_(std::move(target)), precision_(precision) {}

  const Target& target() const { return target_; }
  Precision precision() const { return precision_; }
  passes::Options pass_options() const override;
  bool runs_regions() const override { return true; }
  bool supports(const ir::Node& node) const override;
  bool accepts(const ir::Node& node, int input, const plan::Layout& layout) const override;

 private:
  Target target_;
  Precision precision_;
};

}  // namespace ingot::cuda
