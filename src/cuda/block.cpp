#include "cuda/block.h"

#include "cuda/fold_norms.h"
#include "cuda/runtime/parallel.h"
#include "cuda/tuner.h"

namespace ingot::cuda {
namespace {

/// One copy of a weight on the GPU, as it is or packed.
struct Placement {
  const Packing* packing = nullptr;
  std::int64_t offset = 0;
  CUdeviceptr* address = nullptr;
};

std::vector<plan::Operand> operands_read(const plan::Step& step, const Tactic& tactic) {
  return tactic.library_call ? step.inputs : tactic.kernel->pointers;
}

}  // namespace

Block::Block(const Gpu& gpu, plan::Plan plan, const SymbolValues& usual, Precision precision,
             plan::TuningCache& tuning)
    : plan_(std::move(plan)) {
  if (!std::getenv("INGOT_NO_FOLD")) fold_norms(plan_, usual, gpu.target, precision);
 weight_addresses_.resize(plan_.buffers.size());
  for (std::vector<Tactic>& tactics : choose_tactics(gpu, plan_, usual, precision, tuning)) {
    std::vector<Choice>& choices = choices_.emplace_back();
    for (Tactic& tactic : tactics) choices.push_back({std::move(tactic)});
  }
  upload_weights(gpu);
}

void Block::upload_weights(const Gpu& gpu) {
  std::vector<std::vector<Placement>> placements(plan_.weights.size());
  std::vector<bool> is_placed(plan_.buffers.size());
  std::int64_t total = 0;
  const auto place = [&](int weight, const Packing* packing, std::int64_t bytes,
                         CUdeviceptr& address) {
    placements[weight].push_back({packing, total, &address});
    total += round_up(bytes, kAlignment);
  };
  for (std::size_t step = 0; step < choices_.size(); ++step) {
    for (Choice& choice : choices_[step]) {
      if (const std::optional<Packing>& packing = choice.tactic.packing) {
        place(packing->weight, &*packing, packing->bytes, choice.packed);
      }
      for (const plan::Operand& operand : operands_read(plan_.steps[step], choice.tactic)) {
        if (operand.buffer < 0 || is_placed[operand.buffer]) continue;
        const plan::Buffer& buffer = plan_.buffers[operand.buffer];
        if (buffer.kind != plan::Buffer::Kind::kWeight) continue;
        is_placed[operand.buffer] = true;
        place(buffer.index, nullptr, buffer.bytes.value(), weight_addresses_[operand.buffer]);
      }
    }
  }
  if (total == 0) return;

  weights_ = allocate_device(gpu, total);
  const Owned<CUstream> stream = make_stream(gpu);
  in_parallel(placements.size(), [&](std::size_t index) {
    if (placements[index].empty()) return;
    const Tensor weight = plan_.weights[index].compute();
    const GpuScope scope(gpu);
    for (const Placement& placement : placements[index]) {
      const Tensor stored = placement.packing != nullptr ? placement.packing->pack(weight) : weight;
      *placement.address = address_of(weights_.get()) + placement.offset;
      // Memory that is not pinned has been read when this returns.
      CU(cuMemcpyHtoDAsync, *placement.address, bytes_of(stored), stored.byte_size(), stream.get());
    }
  });
  CU(cuStreamSynchronize, stream.get());
}

const Block::Choice& Block::choice(int step, const SymbolValues& symbols) const {
  const std::vector<Choice>& choices = choices_[step];
  return choices.front().tactic.serves(symbols) ? choices.front() : choices.back();
}

std::vector<plan::StepReport> Block::describe() const {
  std::vector<plan::StepReport> reports;
  for (std::size_t step = 0; step < choices_.size(); ++step) {
    reports.push_back(
        {ir::name_of(plan_.steps[step].primitive), to_text(choices_[step].front().tactic.id)});
  }
  return reports;
}

}  // namespace ingot::cuda
