#include "cuda/replay.h"

#include <algorithm>

#include "cuda/control_flow.h"
#include "cuda/launch.h"

namespace ingot::cuda {

Replay::Replay(const Gpu& gpu, const Binding& binding, CUstream stream, const FrameOf& frame_of)
    : nodes_(binding.launches.size()),
      symbols_(binding.symbols),
      buffers_(binding.buffers),
      workspace_(binding.workspace) {
  const auto add = [&](int i, CUstream current, CUgraphConditionalHandle condition) {
    Frame frame = frame_of(i);
    frame.stream = current;
    frame.condition = condition;
    binding.start(i, frame);
    if (!binding.launches[i].is_fixed) nodes_[i] = last_node(current);
  };
  graph_ = capture(gpu, stream, [&] { capture_steps(gpu, binding.controls, stream, add); });
  executable_ = instantiate(gpu, graph_.get());
}

std::optional<std::vector<int>> Replay::stale_for(const Binding& binding) const {
  if (buffers_.empty()) return std::nullopt;
  std::vector<int> stale;
  if (holds_sizes_of(binding) && buffers_ == binding.buffers) return stale;
  const auto has_changed = [&](int symbol) { return symbols_[symbol] != binding.symbols[symbol]; };
  const auto has_moved = [&](const plan::Operand& operand) {
    return buffers_[operand.buffer] != binding.buffers[operand.buffer];
  };
  for (int i = 0; i < std::ssize(binding.launches); ++i) {
    const Binding::Launch& launch = binding.launches[i];
    const plan::Step& step = binding.plan().steps[launch.step];
    if (std::ranges::any_of(step.inputs, has_moved) ||
        std::ranges::any_of(step.outputs, has_moved) ||
        std::ranges::any_of(binding.block->symbol_ids(launch.step), has_changed) ||
        (workspace_ != binding.workspace && launch.choice->tactic.workspace_bytes != 0)) {
      if (launch.is_fixed) return std::nullopt;
      stale.push_back(i);
    }
  }
  return stale;
}

void Replay::update(const Binding& binding, const std::vector<int>& stale,
                    const FrameOf& frame_of) {
  buffers_.clear();
  for (const int i : stale) {
    readdress(executable_.get(), nodes_[i], *binding.launches[i].choice->tactic.kernel,
              frame_of(i));
  }
  symbols_ = binding.symbols;
  buffers_ = binding.buffers;
  workspace_ = binding.workspace;
}

void Replay::launch(CUstream stream) const { CU(cuGraphLaunch, executable_.get(), stream); }

}  // namespace ingot::cuda
