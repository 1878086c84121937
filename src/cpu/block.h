#pragma once

#include <vector>

#include "cpu/compiler.h"
#include "ingot/error.h"
#include "plan/backend.h"

namespace ingot::cpu {

/// A block for one set of sizes.
struct BoundBlock {
  /// One per step; null where there is nothing to do.
  std::vector<Task> tasks;
  /// For each step, what each thread reads first in the next one that has weights.
  std::vector<std::vector<Upcoming>> upcoming;
  /// Of each scratch buffer in the arena.
  Extents offsets;
  std::int64_t arena_bytes = 0;
  /// The most that any step needs.
  std::int64_t shared_bytes = 0;
  std::int64_t local_bytes = 0;
};

class Block final : public plan::Block {
 public:
  Block(plan::Plan plan, Target target, ThreadPool& pool, const SymbolValues& usual);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  const plan::Plan& plan() const override { return plan_; }
  std::vector<plan::StepReport> describe() const override;
  plan::Commit stage_weights(const std::vector<bool>& stale) override {
    return weights_.stage(stale);
  }

  BoundBlock bind(const SymbolValues& symbols) const;
  /// By buffer. Null for one that is not a weight, or that is only read in packed form.
  std::byte* weight(std::size_t buffer) const { return weights_.data(buffer); }
  /// Whether a later step does this one's work.
  bool is_deferred(std::size_t step) const { return !kernels_[step].bind; }
  /// Throws `error` again, now naming the step's node.
  [[noreturn]] void blame(std::size_t step, const Error& error) const;

 private:
  void fuse(std::size_t first, const FusedKernel& fused);

  plan::Plan plan_;
  Target target_;
  int threads_;
  BlockWeights weights_;
  std::vector<Kernel> kernels_;
};

}  // namespace ingot::cpu
