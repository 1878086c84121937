#pragma once

#include <vector>

#include "cpu/compiler.h"
#include "cpu/scalar_weights.h"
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
  plan::Commit stage_weights(std::span<const int> stale) override;

  /// The result serves until `revision` changes.
  BoundBlock bind(const SymbolValues& symbols) const;
  std::int64_t revision() const { return revision_; }
  /// By buffer. Null for one that is not a weight, or that is only read in packed form.
  std::byte* weight(std::size_t buffer) const { return weights_.data(buffer); }
  /// Whether a later step does this one's work.
  bool is_deferred(std::size_t step) const { return !kernels_[step].bind; }
  /// Throws `error` again, now naming the step's node.
  [[noreturn]] void blame(std::size_t step, const Error& error) const;

 private:
  /// The kernels refer to the plan, whose lifetimes of buffers they may change.
  std::vector<Kernel> compile(plan::Plan& plan);

  plan::Plan plan_;
  Target target_;
  int threads_;
  SymbolValues usual_;
  ScalarWeights scalars_;
  /// If there are any scalars: the plan with their present values, before it is compiled.
  plan::Plan uncompiled_;
  BlockWeights weights_;
  std::vector<Kernel> kernels_;
  /// What the kernels refer to, once a scalar has changed.
  std::shared_ptr<plan::Plan> revised_;
  std::int64_t revision_ = 0;
};

}  // namespace ingot::cpu
