// The kernels that requantise hold scales and zero points in registers, and find them as literals.
// A refittable engine has them as weights, so those are written into its programs.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "plan/plan.h"

namespace ingot::cpu {

class ScalarWeights {
 public:
  /// In each step that computes with bytes, a weight of one element becomes a literal.
  explicit ScalarWeights(plan::Plan& plan);

  bool empty() const { return places_.empty(); }
  bool has_any(std::span<const int> weights) const;
  /// Writes the present values of these weights into a copy of that plan.
  void refresh(plan::Plan& plan, std::span<const int> weights) const;

 private:
  struct Place {
    std::size_t step = 0;
    std::size_t instruction = 0;
  };

  /// By weight.
  std::unordered_map<int, std::vector<Place>> places_;
};

}  // namespace ingot::cpu
