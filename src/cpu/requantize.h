// Recognises the end of a quantised layer's epilogue, which one kernel then computes in one pass.
#pragma once

#include <optional>

#include "cpu/simd/integers.h"
#include "ir/program.h"

namespace ingot::cpu {

struct RequantizeMatch {
  Requantize numbers;
  /// The kLoad of the residual, if there is one.
  std::optional<ir::Instruction> residual;
};

/// For a program whose kResult is float32.
std::optional<RequantizeMatch> match_requantize(const ir::Program& program);

}  // namespace ingot::cpu
