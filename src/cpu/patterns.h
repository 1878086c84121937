// Recognises runs of a program's instructions that one kernel computes in one pass.
#pragma once

#include <optional>
#include <vector>

#include "cpu/simd/integers.h"
#include "ir/program.h"

namespace ingot::cpu {

struct Compound {
  TileOp apply = nullptr;
  /// Earlier instructions.
  std::vector<int> args;
};

/// For the float operations that end in instruction `index`.
std::optional<Compound> match_compound(const ir::Program& program, int index, Target target);

struct RequantizeMatch {
  Requantize numbers;
  /// The kLoad of the residual, if there is one.
  std::optional<ir::Instruction> residual;
};

/// For the whole end of a quantised layer's epilogue, whose kResult is float32.
std::optional<RequantizeMatch> match_requantize(const ir::Program& program);

/// For a program that only rounds its result to bytes, and dequantises those. Sets `inner` and
/// `scale`.
std::optional<Requantize> match_rounding(const ir::Program& program);

}  // namespace ingot::cpu
