// Finds what is computed from each source weight, so that a refit visits nothing else.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "plan/backend.h"

namespace ingot::plan {

/// What is added must outlive it.
class WeightIndex {
 public:
  void add(Block& block);
  /// A weight that the host reads from `held`.
  void add(Weight weight, Tensor& held);

  /// For sources that now load other values: see `Block::stage_weights`. Nothing if they need
  /// other kernels.
  std::optional<std::vector<Commit>> stage(const Sources& changed) const;

 private:
  struct Use {
    /// Null for the host.
    Block* block = nullptr;
    int weight = 0;
  };

  void add_uses(const Weight& weight, Use use);

  std::unordered_multimap<const LazyTensor*, Use> uses_;
  std::vector<std::pair<Weight, Tensor*>> on_host_;
};

}  // namespace ingot::plan
