#include "base/phase.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <mutex>
#include <set>
#include <utility>

#include "base/fail.h"
#include "ingot/progress.h"

namespace ingot {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds kInterval(50);

struct Watcher {
  std::function<bool(const Progress&)> report;
  std::mutex mutex;
  std::set<std::string> phases_seen;
  Clock::time_point reported;
  bool cancelled = false;
  /// Kept aside, since the build would turn it into a fault of the model.
  std::exception_ptr thrown;

  void tell(const Progress& progress) {
    const bool is_new = phases_seen.insert(progress.phase).second;
    if (cancelled || (!is_new && Clock::now() - reported < kInterval)) return;
    try {
      cancelled = !report(progress);
    } catch (...) {
      cancelled = true;
      thrown = std::current_exception();
    }
    reported = Clock::now();
  }
};

thread_local std::weak_ptr<Watcher> current_watcher;

}  // namespace

struct Phase::State {
  std::weak_ptr<Watcher> watcher;
  Progress progress;
};

Phase::Phase(const char* name, std::size_t total)
    : state_(std::make_shared<State>(State{current_watcher, {name, 0, total}})) {}

void Phase::advance() const {
  const std::shared_ptr<Watcher> watcher = state_->watcher.lock();
  if (!watcher) return;
  const std::lock_guard lock(watcher->mutex);
  Progress& progress = state_->progress;
  watcher->tell(progress);
  progress.done = std::min(progress.done + 1, progress.total);
  if (watcher->cancelled) fail(ErrorCode::kInvalidValue, "the build was cancelled");
}

void watch_progress(const std::function<bool(const Progress&)>& report,
                    const std::function<void()>& work) {
  const auto watcher = std::make_shared<Watcher>();
  watcher->report = report;
  struct Restore {
    std::weak_ptr<Watcher> outer;
    ~Restore() { current_watcher = outer; }
  } const restore{std::exchange(current_watcher, watcher)};
  try {
    work();
  } catch (const Error&) {
    if (!watcher->thrown) throw;
  }
  if (watcher->thrown) std::rethrow_exception(watcher->thrown);
}

}  // namespace ingot
