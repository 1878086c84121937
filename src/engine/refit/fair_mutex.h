#pragma once

#include <atomic>
#include <cstdint>

namespace ingot::engine {

/// A shared mutex on which readers queue behind a waiting writer, so that runs cannot starve a
/// refit. A forked child does not wait for its parent's threads: it forgets their reading, and
/// throws if one was writing.
class FairMutex {
 public:
  FairMutex();

  void lock();
  void unlock();
  void lock_shared();
  void unlock_shared();

 private:
  /// Adds to the state, once no writer holds the mutex or waits for it.
  void enter(std::uint32_t amount);

  std::atomic<std::uint32_t> state_;
};

}  // namespace ingot::engine
