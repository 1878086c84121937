#include "cuda/block.h"

#include <mutex>
#include <numeric>

#include "cuda/runtime/parallel.h"
#include "cuda/tuner.h"
#include "plan/block_builder.h"

namespace ingot::cuda {
namespace {

std::vector<plan::Operand> operands_read(const plan::Step& step, const Tactic& tactic) {
  return tactic.library_call ? step.inputs : tactic.kernel->pointers;
}

/// Memory that is not pinned has been read when this returns.
void upload(CUdeviceptr address, const Tensor& tensor, CUstream stream) {
  if (tensor.byte_size() == 0) return;
  CU(cuMemcpyHtoDAsync, address, bytes_of(tensor), tensor.byte_size(), stream);
}

}  // namespace

Block::Block(const Gpu& gpu, plan::Plan plan, const SymbolValues& usual, Precision precision,
             plan::TuningCache& tuning)
    : gpu_(gpu), plan_(std::move(plan)) {
  weight_addresses_.resize(plan_.buffers.size());
  for (std::vector<Tactic>& tactics : choose_tactics(gpu, plan_, usual, precision, tuning)) {
    std::vector<Choice>& choices = choices_.emplace_back();
    for (Tactic& tactic : tactics) choices.push_back({std::move(tactic)});
  }
  for (const plan::Step& step : plan_.steps)
    symbol_ids_.push_back(plan::symbols_mentioned(plan_, {&step, 1}));
  place_weights();
  const Owned<CUstream> stream = make_stream(gpu);
  std::vector<int> all(copies_.size());
  std::ranges::iota(all, 0);
  compute_weights(all, [&](CUdeviceptr address, const Tensor& tensor) {
    const GpuScope scope(gpu);
    upload(address, tensor, stream.get());
  });
  CU(cuStreamSynchronize, stream.get());
}

void Block::place_weights() {
  copies_.resize(plan_.weights.size());
  std::vector<std::pair<CUdeviceptr*, std::int64_t>> offsets;
  std::vector<bool> is_placed(plan_.buffers.size());
  std::int64_t total = 0;
  const auto place = [&](int weight, const Packing* packing, std::int64_t bytes,
                         CUdeviceptr& address) {
    copies_[weight].push_back({packing, &address});
    offsets.emplace_back(&address, total);
    total += round_up(bytes, kAlignment);
  };
  for (std::size_t step = 0; step < choices_.size(); ++step) {
    std::map<std::string, std::int64_t> packed_at;
    for (Choice& choice : choices_[step]) {
      if (const std::optional<Packing>& packing = choice.tactic.packing) {
        if (const auto [first, is_new] = packed_at.emplace(choice.tactic.id.name, total); is_new) {
          place(packing->weight, &*packing, packing->bytes, choice.packed);
        } else {
          offsets.emplace_back(&choice.packed, first->second);
        }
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
  if (total > 0) weights_ = allocate_device(gpu_, total);
  for (const auto& [address, offset] : offsets) *address = address_of(weights_.get()) + offset;
}

void Block::compute_weights(std::span<const int> wanted, const Receiver& receive) const {
  in_parallel(wanted.size(), [&](std::size_t i) {
    const int index = wanted[i];
    if (copies_[index].empty()) return;
    const Tensor weight = plan_.weights[index].compute();
    for (const Copy& copy : copies_[index]) {
      receive(*copy.address, copy.packing != nullptr ? copy.packing->pack(weight) : weight);
    }
  });
}

plan::Commit Block::stage_weights(std::span<const int> stale) {
  std::vector<std::pair<CUdeviceptr, Tensor>> staged;
  std::mutex mutex;
  compute_weights(stale, [&](CUdeviceptr address, const Tensor& tensor) {
    const std::lock_guard lock(mutex);
    staged.emplace_back(address, tensor);
  });
  return [&gpu = gpu_, staged = std::move(staged)] {
    const GpuScope scope(gpu);
    wait_for_gpu();
    for (const auto& [address, tensor] : staged) upload(address, tensor, nullptr);
    CU(cuStreamSynchronize, nullptr);
  };
}

const Block::Choice& Block::choice(int step, const SymbolValues& symbols) const {
  const std::vector<Choice>& choices = choices_[step];
  return *std::find_if(choices.begin(), choices.end() - 1,
                       [&](const Choice& choice) { return choice.tactic.serves(symbols); });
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
