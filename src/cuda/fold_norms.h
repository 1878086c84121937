// Removes the normalisations that sit between products on Hopper, where each would cost a kernel.
//
// The product before one also writes, as a second output, each row's sums of x and x * x over every
// band of 32 columns. The products after it take x itself: gain and bias go into their weights, and
// their epilogues apply the mean and deviation. They read the sums through operands that have one
// more axis than the output, which stands for the sum along that axis.
#pragma once

#include "cuda/tactic.h"

namespace ingot::cuda {

void fold_norms(plan::Plan& plan, const SymbolValues& usual, const Target& target,
                Precision precision);

bool is_summed(const plan::Step& step, int slot);
/// Whether the step writes or reads such sums.
bool has_folded_norm(const plan::Step& step);

}  // namespace ingot::cuda
