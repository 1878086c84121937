// What the tuner must decide: a tactic for each step, at each class of sizes.
#pragma once

#include <deque>

#include "cuda/size_classes.h"

namespace ingot::cuda {

/// Its members refer to each other, so it stays where it is made.
struct Task {
  Task(const Problem& usual, SizeClass sizes);
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;

  SizeClass sizes;
  Problem problem;
  Candidates candidates;
  /// What the tuning cache calls it. Equal layers of a model share one.
  std::string key;
};

/// In the order of the steps. They refer to the plan and the target.
std::deque<Task> tasks_of(const plan::Plan& plan, const SymbolValues& usual, const Target& target,
                          Precision precision);

}  // namespace ingot::cuda
