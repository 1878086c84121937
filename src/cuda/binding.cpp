#include "cuda/binding.h"

#include <algorithm>

#include "base/fail.h"
#include "cuda/launch.h"
#include "plan/control.h"
#include "plan/memory.h"

namespace ingot::cuda {
namespace {

using Kind = plan::Buffer::Kind;

/// Kernels count elements in 32 bits.
constexpr std::int64_t kMostElements = std::numeric_limits<int>::max() - (1 << 20);

bool has_work(const plan::Step& step, const SymbolValues& symbols) {
  return std::ranges::any_of(step.outputs, [&](const plan::Operand& output) {
    return checked_count(evaluate(output.layout.shape, symbols)) > 0;
  });
}

void check_size(const plan::Buffer& buffer, DType dtype, const SymbolValues& symbols) {
  const auto count = buffer.bytes.evaluate(symbols) / static_cast<std::int64_t>(size_of(dtype));
  if (count <= kMostElements) return;
  fail(ErrorCode::kUnsupportedNodeShape, "a tensor has {} elements; on a GPU, the limit is {}",
       count, kMostElements);
}

}  // namespace

Binding::Binding(const Block& block, SymbolValues symbols)
    : block(&block), symbols(std::move(symbols)) {
  list_launches();
  lay_out();
}

void Binding::list_launches() {
  std::vector<bool> staged(plan().buffers.size());
  int depth = 0;
  for (const auto [index, control] : plan::reached_steps(plan(), symbols)) {
    const plan::Step& step = plan().steps[index];
    if (auto error = plan::refusal_at(step, symbols)) refusals.emplace_back(index, *error);
    if (!has_work(step, symbols)) continue;
    const Block::Choice& choice = block->choice(index, symbols);
    if (opens_region(control)) ++depth;
    const bool is_fixed = depth > 0 || choice.tactic.library_call;
    has_control_flow = has_control_flow || depth > 0;
    if (closes_region(control)) --depth;
    launches.push_back({index, &choice, is_fixed});
    controls.push_back(control);
    for (const auto* operands : {&step.inputs, &step.outputs}) {
      for (const plan::Operand& operand : *operands) {
        check_size(plan().buffers[operand.buffer], operand.dtype, symbols);
        // A decoder's cache stays where it is, and must not be copied for each token.
        if (is_fixed && !plan().buffers[operand.buffer].is_appended) staged[operand.buffer] = true;
      }
    }
  }
  for (int buffer = 0; buffer < std::ssize(staged); ++buffer) {
    const Kind kind = plan().buffers[buffer].kind;
    if (kind == Kind::kInput || kind == Kind::kOutput) ports.push_back({buffer, staged[buffer]});
  }
}

void Binding::lay_out() {
  const plan::ArenaLayout layout = plan::place_buffers(plan(), symbols, kAlignment);
  buffers.assign(layout.offsets.begin(), layout.offsets.end());
  arena_bytes = layout.bytes;
  const auto append = [&](std::int64_t bytes) {
    arena_bytes = round_up(arena_bytes, kAlignment) + bytes;
    return arena_bytes - bytes;
  };
  for (const Port& port : ports) {
    if (!port.staged) continue;
    buffers[port.buffer] = append(plan().buffers[port.buffer].bytes.evaluate(symbols));
  }
  std::int64_t most = 0;
  for (const Launch& launch : launches) {
    most = std::max(most, launch.choice->tactic.workspace_bytes.evaluate(symbols));
  }
  workspace = append(most);
}

void Binding::place(CUdeviceptr arena) {
  workspace += arena;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    const bool is_weight = plan().buffers[i].kind == Kind::kWeight;
    buffers[i] = is_weight ? block->weight_addresses()[i] : arena + buffers[i];
  }
}

void Binding::attach(Tensors inputs, Tensors outputs, CUstream stream) {
  for (const Port& port : ports) {
    const plan::Buffer& buffer = plan().buffers[port.buffer];
    const Tensor& tensor = (buffer.kind == Kind::kInput ? inputs : outputs)[buffer.index];
    const CUdeviceptr address = address_of(bytes_of(tensor));
    if (!port.staged) {
      buffers[port.buffer] = address;
    } else if (buffer.kind == Kind::kInput) {
      CU(cuMemcpyDtoDAsync, buffers[port.buffer], address, tensor.byte_size(), stream);
    }
  }
}

void Binding::copy_out(Tensors outputs, CUstream stream) const {
  for (const Port& port : ports) {
    const plan::Buffer& buffer = plan().buffers[port.buffer];
    if (!port.staged || buffer.kind != Kind::kOutput) continue;
    const Tensor& tensor = outputs[buffer.index];
    CU(cuMemcpyDtoDAsync, address_of(bytes_of(tensor)), buffers[port.buffer], tensor.byte_size(),
       stream);
  }
}

void Binding::start(int index, const Frame& frame) const {
  const auto can_overlap = [](const Tactic& tactic) {
    return tactic.kernel && tactic.kernel->can_overlap;
  };
  launch(launches[index].choice->tactic, frame,
         index > 0 && can_overlap(launches[index - 1].choice->tactic));
}

}  // namespace ingot::cuda
