// What a step is compiled with, and to.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cpu/frame.h"
#include "cpu/weights.h"

namespace ingot::cpu {

struct Kernel {
  std::string tactic;
  /// Not called while the step's outputs are empty. Null if a later step does this one's work.
  std::function<Task(Binder&)> bind;
};

/// One kernel for several steps in a row. It never writes the first one's output.
struct FusedKernel {
  Kernel kernel;
  int steps = 0;
};

class Compiler {
 public:
  Compiler(const plan::Plan& plan, Target target, int threads, const SymbolValues& usual,
           BlockWeights& weights)
      : plan_(plan), target_(target), threads_(threads), usual_(usual), weights_(weights) {}

  Target target() const { return target_; }
  int threads() const { return threads_; }
  Binder usual_binder() const { return {target_, threads_, usual_}; }
  /// The operand at the likely sizes.
  View usual_view(const plan::Operand& operand) const { return view_of(operand, usual_); }

  /// The likely shape of an image. A side that nobody gave a size is taken to be a common one.
  Extents usual_image(const plan::Operand& operand) const;

  /// Whether the operand has the same elements in every run.
  bool is_constant(const plan::Operand& operand) const;
  BlockWeights& weights() { return weights_; }

 private:
  const plan::Plan& plan_;
  Target target_;
  int threads_;
  const SymbolValues& usual_;
  BlockWeights& weights_;
};

}  // namespace ingot::cpu
