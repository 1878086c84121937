// Watching and cancelling a build, a load or a run.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

namespace ingot {

struct Progress {
  /// "importing", "optimising", "compiling kernels", "tuning" or "preparing weights". A model with
  /// branches or loops goes through the last three several times. A run has one phase, "running".
  std::string phase;
  /// `total` is zero where the work cannot be counted.
  std::size_t done = 0;
  std::size_t total = 0;
};

/// Calls `work`, and `report` for whatever it builds, loads or runs on this thread: when a phase of
/// a build first starts, and otherwise about twenty times a second, from any thread but never from
/// two at once. If `report` returns false, the work throws an `Error`. If it throws, so does this.
void watch_progress(const std::function<bool(const Progress&)>& report,
                    const std::function<void()>& work);

}  // namespace ingot
