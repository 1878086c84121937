#include "cpu/backend.h"

#include <utility>

#include "base/fail.h"
#include "cpu/block.h"
#include "cpu/queue.h"
#include "cpu/steps/steps.h"

namespace ingot::cpu {
namespace {

constexpr int kMostThreads = 1024;

class Backend final : public plan::Backend {
 public:
  Backend(int threads, Target target)
      : pool_(std::make_shared<ThreadPool>(threads)), target_(target) {}

  Device device() const override { return {}; }
  std::string description() const override {
    return fmt::format("{}, {} thread{}", name_of(target_), pool_->size(),
                       pool_->size() == 1 ? "" : "s");
  }
  passes::Options pass_options() const override {
    return {.integer_products = true, .keeps_quantized_weights = true};
  }

  bool supports(const ir::Node& node) const override { return cpu::supports(node); }
  bool accepts(const ir::Node& node, int input, const plan::Layout& layout) const override {
    return cpu::accepts(node, input, layout);
  }

  std::unique_ptr<plan::Block> compile(plan::Plan plan, const SymbolValues& usual,
                                       plan::TuningCache& /*tuning*/) override {
    return std::make_unique<Block>(std::move(plan), target_, *pool_, usual);
  }
  std::unique_ptr<plan::Queue> make_queue() override { return cpu::make_queue(pool_); }

 private:
  std::shared_ptr<ThreadPool> pool_;
  Target target_;
};

}  // namespace

std::unique_ptr<plan::Backend> make_backend(int threads, Precision /*precision*/, Target target) {
  if (threads < 0 || threads > kMostThreads) {
    fail(ErrorCode::kInvalidValue, "given {} threads; expected 1 to {}, or 0 for one per processor",
         threads, kMostThreads);
  }
  return std::make_unique<Backend>(threads > 0 ? threads : usable_processors(), target);
}

}  // namespace ingot::cpu
