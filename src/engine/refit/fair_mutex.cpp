#include "engine/refit/fair_mutex.h"

#include "base/fail.h"
#include "base/fork.h"

namespace ingot::engine {
namespace {

// The fields of the state.
constexpr std::uint32_t kReaders = (1U << 23) - 1;
constexpr std::uint32_t kWriter = 1U << 23;
constexpr std::uint32_t kOneFork = 1U << 24;
constexpr std::uint32_t kForks = ~(kOneFork - 1);

std::uint32_t forks() { return fork_count() * kOneFork; }

}  // namespace

FairMutex::FairMutex() : state_(forks()) {}

void FairMutex::enter(std::uint32_t amount) {
  for (std::uint32_t seen = state_.load();;) {
    const bool inherited = (seen & kForks) != forks();
    if (seen & kWriter) {
      if (inherited) {
        fail(ErrorCode::kInvalidValue,
             "this process was forked while another thread was changing the engine; load the "
             "engine again in this process");
      }
      state_.wait(seen);
      seen = state_.load();
    } else if (state_.compare_exchange_weak(seen, (inherited ? forks() : seen) + amount)) {
      return;
    }
  }
}

void FairMutex::lock() {
  enter(kWriter);
  for (std::uint32_t seen = state_.load(); seen & kReaders; seen = state_.load()) state_.wait(seen);
}

void FairMutex::unlock() {
  state_ -= kWriter;
  state_.notify_all();
}

void FairMutex::lock_shared() { enter(1); }

void FairMutex::unlock_shared() {
  if ((--state_ & (kWriter | kReaders)) == kWriter) state_.notify_all();
}

}  // namespace ingot::engine
