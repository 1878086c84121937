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
    : plan_(std::move(plan)), target_(target), threads_(pool.size()) {
  Compiler compiler(plan_, target, threads_, usual, packed_);
  for (const plan::Step& step : plan_.steps) kernels_.push_back(compile_step(step, compiler));
  weights_ = compiler.load_weights(pool);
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
  BoundBlock bound{std::vector<Task>(kernels_.size()), std::move(arena.offsets),
                   round_up(arena.bytes, kCacheLine)};
  for (std::size_t i = 0; i < kernels_.size(); ++i) {
    if (!kernels_[i].bind || writes_nothing(plan_.steps[i], symbols)) continue;
    Binder binder(target_, threads_, symbols);
    try {
      bound.tasks[i] = kernels_[i].bind(binder);
    } catch (const Error& error) {
      blame(i, error);
    }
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
