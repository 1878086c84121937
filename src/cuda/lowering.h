// What the GPU asks of passes and planner. It needs no GPU, so tests can plan for one without.
#pragma once

#include "plan/backend.h"

namespace ingot::cuda {

class Lowering : public plan::Backend {
 public:
  explicit Lowering(Precision precision) : precision_(precision) {}

  Precision precision() const { return precision_; }
  passes::Options pass_options() const override;
  bool supports(const ir::Node& node) const override;
  bool accepts(const ir::Node& node, int input, const plan::Layout& layout) const override;

 private:
  Precision precision_;
};

}  // namespace ingot::cuda
