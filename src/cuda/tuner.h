// Chooses each step's tactic: from the tuning cache, or by timing the candidates.
#pragma once

#include <vector>

#include "cuda/tactic.h"

namespace ingot::cuda {

/// For each step, its tactics in order of preference, loaded. The last serves all sizes.
std::vector<std::vector<Tactic>> choose_tactics(const Gpu& gpu, const plan::Plan& plan,
                                                const SymbolValues& usual, Precision precision,
                                                plan::TuningCache& tuning);

/// What the tuning cache calls a problem. Equal layers of a model share it.
std::string tuning_key(const Problem& problem);

}  // namespace ingot::cuda
