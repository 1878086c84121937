#include "cpu/weights.h"

#include <malloc.h>

#include <algorithm>
#include <utility>

#include "base/elements.h"

namespace ingot::cpu {

BlockWeights::BlockWeights(const plan::Plan& plan, ThreadPool& pool)
    : plan_(plan),
      pool_(pool),
      buffers_(plan.buffers.size()),
      uses_(plan.buffers.size()),
      buffer_of_weight_(plan.weights.size()) {
  for (std::size_t i = 0; i < plan.buffers.size(); ++i) {
    if (plan.buffers[i].kind == plan::Buffer::Kind::kWeight)
      buffer_of_weight_[plan.buffers[i].index] = i;
  }
  for (const plan::Step& step : plan.steps) {
    for (const plan::Operand& input : step.inputs) {
      if (input.buffer >= 0 && plan.buffers[input.buffer].kind == plan::Buffer::Kind::kWeight)
        ++uses_[input.buffer];
    }
  }
}

const float* BlockWeights::pack(const plan::Operand& operand, DType type, std::int64_t floats,
                                Pack pack) {
  if (repeated_) return *repeated_ < given_.size() ? given_[(*repeated_)++] : nullptr;
  float* data = store_.allocate(floats);
  given_.push_back(data);
  buffers_[operand.buffer].packed.push_back(
      {operand.layout.offset.value(), type, std::move(pack), floats, data});
  return data;
}

void BlockWeights::compute(std::size_t buffer, Forms& forms) const {
  const Tensor weight = plan_.weights[plan_.buffers[buffer].index].compute();
  if (uses_[buffer] > forms.packed.size()) forms.unpacked = weight;
  for (const Packed& packed : forms.packed) {
    const Tensor source = convert(weight, packed.type);
    packed.pack(bytes_of(source) + packed.source_offset * size_of(packed.type), packed.data);
  }
}

/// The largest come first, so that their temporary copies do not add to the peak of memory. The
/// allocator would then keep those for the rest of the process.
void BlockWeights::load() {
  std::vector<std::size_t> order;
  for (std::size_t buffer = 0; buffer < buffers_.size(); ++buffer) {
    if (uses_[buffer] > 0) order.push_back(buffer);
  }
  const auto size_of_weight = [&](std::size_t buffer) {
    return checked_count(plan_.weights[plan_.buffers[buffer].index].shape);
  };
  std::ranges::stable_sort(order, std::greater(), size_of_weight);
  std::atomic<std::size_t> next = 0;
  pool_.run(pool_.size(), [&](std::int64_t, int) {
    for (std::size_t i = next++; i < order.size(); i = next++)
      compute(order[i], buffers_[order[i]]);
  });
  constexpr std::int64_t kLargeWeight = 1 << 18;
  if (!order.empty() && size_of_weight(order[0]) >= kLargeWeight) malloc_trim(0);
}

/// Bound steps point at packed weights, so those are copied. Each run looks up the others.
plan::Commit BlockWeights::stage(std::span<const int> stale) {
  WeightStore staging;
  std::vector<std::pair<std::size_t, Forms>> staged;
  for (const int weight : stale) {
    const std::size_t buffer = buffer_of_weight_[weight];
    if (uses_[buffer] == 0) continue;
    Forms& forms = staged.emplace_back(buffer, Forms{buffers_[buffer].packed}).second;
    for (Packed& packed : forms.packed) packed.data = staging.allocate(packed.floats);
  }
  pool_.run(std::ssize(staged),
            [&](std::int64_t i, int) { compute(staged[i].first, staged[i].second); });
  return [this, staging = std::move(staging), staged = std::move(staged)] {
    pool_.run(std::ssize(staged), [&](std::int64_t i, int) {
      const Forms& fresh = staged[i].second;
      Forms& held = buffers_[staged[i].first];
      held.unpacked = fresh.unpacked;
      for (std::size_t j = 0; j < held.packed.size(); ++j)
        std::copy_n(fresh.packed[j].data, held.packed[j].floats, held.packed[j].data);
    });
  };
}

}  // namespace ingot::cpu
