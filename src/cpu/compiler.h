// What a step is compiled with, and to.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cpu/frame.h"
#include "cpu/memory.h"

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
  /// Fills `packed` from the weight, whose first element is at `source`.
  using Pack = std::function<void(const float* source, float* packed)>;

  Compiler(const plan::Plan& plan, Target target, int threads, const SymbolValues& usual,
           WeightStore& store)
      : plan_(plan), target_(target), threads_(threads), usual_(usual), store_(store) {}

  Target target() const { return target_; }
  int threads() const { return threads_; }
  /// The operand at the likely sizes.
  View usual_view(const plan::Operand& operand) const { return view_of(operand, usual_); }

  /// The likely shape of an image. A side that nobody gave a size is taken to be a common one.
  Extents usual_image(const plan::Operand& operand) const;

  /// Whether the operand has the same elements in every run.
  bool is_constant(const plan::Operand& operand) const;
  /// Memory that `load_weights` fills from a constant operand, which is then not read again.
  const float* pack(const plan::Operand& operand, std::int64_t floats, Pack pack);

  /// Computes each weight once, in parallel. Returns, by buffer, those that steps read unpacked.
  std::vector<Tensor> load_weights(ThreadPool& pool) const;

 private:
  struct Request {
    const plan::Operand* operand;
    float* packed;
    Pack pack;
  };

  const plan::Plan& plan_;
  Target target_;
  int threads_;
  const SymbolValues& usual_;
  WeightStore& store_;
  std::vector<Request> requests_;
};

}  // namespace ingot::cpu
