// No one tactic is fast at every size, so a step whose sizes vary gets one for each class of them.
#pragma once

#include <vector>

#include "cuda/tactic.h"

namespace ingot::cuda {

struct SizeClass {
  /// The sizes to tune for.
  SymbolValues typical;
  /// Whether other sizes belong to it; null if all do.
  std::function<bool(const SymbolValues&)> holds;
};

/// The first is typified by the problem's usual sizes. Between them they hold all sizes.
std::vector<SizeClass> size_classes(const Problem& problem);

}  // namespace ingot::cuda
