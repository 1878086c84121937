#include "plan/weight_index.h"

#include <set>
#include <utility>

namespace ingot::plan {

void WeightIndex::add_uses(const Weight& weight, Use use) {
  if (!weight.sources) return;
  for (const LazyTensor* source : weight.sources()) uses_.emplace(source, use);
}

void WeightIndex::add(Block& block) {
  const std::vector<Weight>& weights = block.plan().weights;
  for (int i = 0; i < std::ssize(weights); ++i) add_uses(weights[i], {&block, i});
}

void WeightIndex::add(Weight weight, Tensor& held) {
  add_uses(weight, {nullptr, static_cast<int>(on_host_.size())});
  on_host_.emplace_back(std::move(weight), &held);
}

std::optional<std::vector<Commit>> WeightIndex::stage(const Sources& changed) const {
  std::unordered_map<Block*, std::set<int>> stale;
  for (const LazyTensor* source : changed) {
    for (auto [use, end] = uses_.equal_range(source); use != end; ++use) {
      stale[use->second.block].insert(use->second.weight);
    }
  }
  std::vector<Commit> commits;
  for (const auto& [block, weights] : stale) {
    if (block != nullptr) {
      commits.push_back(block->stage_weights(std::vector(weights.begin(), weights.end())));
      if (!commits.back()) return std::nullopt;
      continue;
    }
    for (const int index : weights) {
      const auto& [weight, held] = on_host_[index];
      commits.emplace_back(
          [held, staged = weight.compute()]() mutable { std::swap(*held, staged); });
    }
  }
  return commits;
}

}  // namespace ingot::plan
