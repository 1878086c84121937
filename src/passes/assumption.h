// What a rule may rely on about a constant that it must not read, because a refit can replace it.
// An assumption says which form a quantised layer has, and so outlasts training and calibration.
#pragma once

#include <cstdint>

#include "ir/graph.h"

namespace ingot::passes {

class Rewriter;

struct Assumption {
  enum class Kind : std::uint8_t {
    kPositive,          ///< A scale is above zero, and finite.
    kSymmetricWeights,  ///< The zero points of weights all equal `number`.
    kUnshifted,         ///< A single zero point is 0.
    kSame,              ///< Two scales or zero points are equal.
  };
  Kind kind = Kind::kPositive;
  const LazyTensor* tensor = nullptr;
  /// For kSame the second tensor, and otherwise the first again.
  const LazyTensor* other = nullptr;
  double number = 0;

  bool holds(const Tensor& elements, const Tensor& other_elements) const;
  bool operator==(const Assumption&) const = default;
};

// Each is true of literals by their values, and of data if the engine grants the assumption.

bool is_positive(Rewriter& rewriter, ir::Value* value);
bool is_filled_with(Rewriter& rewriter, ir::Value* value, double number, Assumption::Kind kind);
/// Of two single numbers.
bool are_same(Rewriter& rewriter, ir::Value* a, ir::Value* b);

}  // namespace ingot::passes
