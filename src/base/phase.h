// How a build or a run tells `watch_progress` where it is.
#pragma once

#include <cstddef>
#include <memory>

namespace ingot {

/// Copies share one count. It does nothing unless the thread that made it is being watched.
class Phase {
 public:
  explicit Phase(const char* name, std::size_t total = 0);
  /// Call it before each piece of work, from any thread. Throws if the build has been cancelled.
  void advance() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Whether what this thread is running has been cancelled. It takes a few nanoseconds, except that
/// twenty times a second it asks the caller's `report`: hold no lock that that might need.
bool is_cancelled();
/// Throws if `is_cancelled`.
void check_cancelled();
/// Whether this thread is inside a `report`, below which its own build or run is suspended.
bool is_reporting();

}  // namespace ingot
