#include <algorithm>

#include "base/elements.h"
#include "plan/plan.h"

namespace ingot::plan {
namespace {

class WorkCounter {
 public:
  WorkCounter(const Step& step, const SymbolValues& symbols)
      : step_(step), symbols_(symbols), results_(count(step.outputs[0])) {}

  double operator()(const ir::MatMul&) const { return 2 * results_ * last_size(0); }
  double operator()(const ir::QuantizedMatMul&) const { return 2 * results_ * last_size(0); }
  double operator()(const ir::Conv&) const { return 2 * results_ * weights_per_output(); }
  double operator()(const ir::ConvTranspose&) const {
    return 2 * count(step_.inputs[0]) / std::max(last_size(0), 1.0) * count(step_.inputs[1]);
  }
  double operator()(const ir::Pool& pool) const {
    double taps = 1;
    for (const std::int64_t size : pool.window.size) taps *= static_cast<double>(size);
    return results_ * taps;
  }
  double operator()(const ir::Attention&) const {
    return 2 * size(1, 2) * (count(step_.inputs[0]) + results_);
  }
  double operator()(const ir::Recurrent&) const {
    return 2 * count(step_.inputs[0]) * last_size(1);
  }
  double operator()(const ir::Reduce&) const { return count(step_.inputs[0]); }
  double operator()(const ir::CumSum&) const { return results_; }
  double operator()(const ir::Softmax&) const { return kPassesOverRow * results_; }
  double operator()(const ir::Normalize&) const { return kPassesOverRow * results_; }
  template <class Movement>
  double operator()(const Movement&) const {
    return 0;
  }

  double program_flops() const {
    const auto computes = [](const ir::Instruction& i) { return ir::arity_of(i.op) > 0; };
    return results_ * static_cast<double>(std::ranges::count_if(step_.program, computes));
  }

  double bytes() const {
    double total = 0;
    for (int i = 0; i < std::ssize(step_.inputs); ++i) {
      const Operand& input = step_.inputs[i];
      const bool is_table = is_fetched(step_.program, i) ||
                            (i == 0 && std::holds_alternative<ir::Gather>(step_.primitive));
      const double read = count(input, /*repeats=*/false);
      const bool is_packed = i == 1 && std::holds_alternative<ir::QuantizedMatMul>(step_.primitive);
      const double each =
          is_packed ? bit_width(input.dtype) / 8.0 : static_cast<double>(size_of(input.dtype));
      total += (is_table ? std::min(read, results_) : read) * each;
    }
    for (const Operand& output : step_.outputs) {
      total += count(output) * static_cast<double>(size_of(output.dtype));
    }
    return total;
  }

 private:
  static constexpr double kPassesOverRow = 4;

  double count(const Operand& operand, bool repeats = true) const {
    double total = 1;
    for (std::size_t axis = 0; axis < operand.layout.shape.size(); ++axis) {
      const auto size = static_cast<double>(operand.layout.shape[axis].evaluate(symbols_));
      const bool counts = repeats || operand.layout.strides[axis].evaluate(symbols_) != 0;
      total *= counts ? size : std::min(size, 1.0);
    }
    return total;
  }
  double size(int input, std::size_t axis) const {
    return static_cast<double>(step_.inputs[input].layout.shape[axis].evaluate(symbols_));
  }
  double last_size(int input) const {
    return size(input, step_.inputs[input].layout.shape.size() - 1);
  }
  double weights_per_output() const { return count(step_.inputs[1]) / std::max(size(1, 0), 1.0); }

  const Step& step_;
  const SymbolValues& symbols_;
  double results_;
};

}  // namespace

Work work_of(const Step& step, const SymbolValues& symbols) {
  const WorkCounter counter(step, symbols);
  return {std::visit(counter, step.primitive) + counter.program_flops(), counter.bytes()};
}

}  // namespace ingot::plan
