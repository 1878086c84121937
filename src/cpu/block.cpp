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

}  // namespace

Block::Block(plan::Plan plan, Target target, ThreadPool& pool, const SymbolValues& usual)
    : plan_(std::move(plan)), target_(target), threads_(pool.size()), weights_(plan_, pool) {
  Compiler compiler(plan_, target, threads_, usual, weights_);
  while (kernels_.size() < plan_.steps.size()) {
    const std::size_t next = kernels_.size();
    if (const std::optional<FusedKernel> fused = compile_separable(plan_, next, compiler)) {
      fuse(next, *fused);
    } else {
      kernels_.push_back(compile_step(plan_.steps[next], compiler));
    }
  }
  weights_.load();
}

/// The last step runs them all, so whatever the others touch must last until then.
void Block::fuse(std::size_t first, const FusedKernel& fused) {
  const int last = static_cast<int>(first) + fused.steps - 1;
  for (int i = static_cast<int>(first); i < last; ++i) {
    kernels_.push_back({"in the next step"});
    for (const plan::Operand& input : plan_.steps[i].inputs) {
      int& last_use = plan_.buffers[input.buffer].last_step;
      last_use = std::max(last_use, last);
    }
  }
  plan_.buffers[plan_.steps[first].outputs[0].buffer].bytes = 0;
  kernels_.push_back(fused.kernel);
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
