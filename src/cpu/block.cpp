#include "cpu/block.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "cpu/steps/steps.h"
#include "plan/memory.h"

namespace ingot::cpu {
namespace {

bool writes_nothing(const plan::Step& step, const SymbolValues& symbols) {
  return std::ranges::all_of(step.outputs, [&](const plan::Operand& output) {
    return std::ranges::any_of(output.layout.shape,
                               [&](const Dim& size) { return size.evaluate(symbols) == 0; });
  });
}

/// The last step runs them all, so whatever the others touch must last until then.
void fuse(plan::Plan& plan, std::vector<Kernel>& kernels, const FusedKernel& fused) {
  const int first = static_cast<int>(kernels.size());
  const int last = first + fused.steps - 1;
  for (int i = first; i < last; ++i) {
    kernels.push_back({"in the next step"});
    for (const plan::Operand& input : plan.steps[i].inputs) {
      int& last_use = plan.buffers[input.buffer].last_step;
      last_use = std::max(last_use, last);
    }
  }
  plan.buffers[plan.steps[first].outputs[0].buffer].bytes = 0;
  kernels.push_back(fused.kernel);
}

}  // namespace

Block::Block(plan::Plan plan, Target target, ThreadPool& pool, const SymbolValues& usual)
    : plan_(std::move(plan)),
      target_(target),
      threads_(pool.size()),
      usual_(usual),
      scalars_(plan_),
      uncompiled_(scalars_.empty() ? plan::Plan() : plan_),
      weights_(plan_, pool),
      kernels_(compile(plan_)) {
  weights_.load();
}

std::vector<Kernel> Block::compile(plan::Plan& plan) {
  Compiler compiler(plan, target_, threads_, usual_, weights_);
  std::vector<Kernel> kernels;
  while (kernels.size() < plan.steps.size()) {
    const std::size_t next = kernels.size();
    if (const std::optional<FusedKernel> fused = compile_separable(plan, next, compiler)) {
      fuse(plan, kernels, *fused);
    } else {
      kernels.push_back(compile_step(plan.steps[next], compiler));
    }
  }
  return kernels;
}

/// A kernel may have copied its literals, so each is made again, over the same packed weights.
plan::Commit Block::stage_weights(std::span<const int> stale) {
  if (!scalars_.has_any(stale)) return weights_.stage(stale);
  plan::Plan uncompiled = uncompiled_;
  scalars_.refresh(uncompiled, stale);
  auto revised = std::make_shared<plan::Plan>(uncompiled);
  weights_.rewind();
  std::vector<Kernel> kernels = compile(*revised);
  if (!std::ranges::equal(kernels, kernels_, {}, &Kernel::tactic, &Kernel::tactic)) return nullptr;
  return [this, commit = weights_.stage(stale), uncompiled = std::move(uncompiled),
          revised = std::move(revised), kernels = std::move(kernels)]() mutable {
    commit();
    for (std::size_t i = 0; i < kernels.size(); ++i) kernels_[i].bind.swap(kernels[i].bind);
    std::swap(uncompiled_, uncompiled);
    revised_.swap(revised);
    ++revision_;
  };
}

std::vector<plan::StepReport> Block::describe() const {
  std::vector<plan::StepReport> reports;
  for (std::size_t i = 0; i < kernels_.size(); ++i) {
    reports.push_back({ir::name_of(plan_.steps[i].primitive), kernels_[i].tactic});
  }
  return reports;
}

BoundBlock Block::bind(const SymbolValues& symbols) const {
  plan::ArenaLayout arena = plan::place_buffers(plan_, symbols, kCacheLine);
  BoundBlock bound{std::vector<Task>(kernels_.size()),
                   std::vector<std::vector<Upcoming>>(kernels_.size()), std::move(arena.offsets),
                   round_up(arena.bytes, kCacheLine)};
  std::size_t last_with_weights = 0;
  for (std::size_t i = 0; i < kernels_.size(); ++i) {
    if (!kernels_[i].bind || writes_nothing(plan_.steps[i], symbols)) continue;
    Binder binder(target_, threads_, symbols);
    try {
      bound.tasks[i] = kernels_[i].bind(binder);
    } catch (const Error& error) {
      blame(i, error);
    }
    if (!binder.first_reads().empty())
      bound.upcoming[std::exchange(last_with_weights, i)] = binder.first_reads();
    bound.shared_bytes = std::max(bound.shared_bytes, binder.shared_bytes());
    bound.local_bytes = std::max(bound.local_bytes, binder.local_bytes());
  }
  return bound;
}

void Block::blame(std::size_t step, const Error& error) const {
  const std::vector<ir::Origin>& origins = plan_.steps[step].origins;
  if (origins.empty()) throw error;
  throw at_node(error, origins[0].index, origins[0].name, origins[0].op_type);
}

}  // namespace ingot::cpu
