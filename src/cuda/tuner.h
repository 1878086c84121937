// Chooses each step's tactic: from the tuning cache, or by timing the candidates.
#pragma once

#include <vector>

#include "cuda/tactic.h"

namespace ingot::cuda {

/// For each step, its tactics in order of preference, loaded. The last takes the sizes that the
/// others leave.
std::vector<std::vector<Tactic>> choose_tactics(const Gpu& gpu, const plan::Plan& plan,
                                                const SymbolValues& usual, Precision precision,
                                                plan::TuningCache& tuning);

}  // namespace ingot::cuda
