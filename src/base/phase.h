// How a build tells `watch_progress` where it is.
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

}  // namespace ingot
