#include "base/phase.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <ctime>
#include <exception>
#include <mutex>
#include <set>
#include <utility>

#include "base/fail.h"
#include "ingot/progress.h"

namespace ingot {
namespace {

constexpr std::chrono::milliseconds kInterval(50);

/// Good to a few milliseconds, and several times cheaper than the steady clock.
std::chrono::nanoseconds coarse_time() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

struct Watcher;
thread_local Watcher* current_watcher = nullptr;
thread_local bool reporting = false;

/// Gives a variable a value until the end of the scope.
template <class T>
class Setting {
 public:
  Setting(T& variable, T value) : variable_(variable), before_(std::exchange(variable, value)) {}
  ~Setting() { variable_ = before_; }

 private:
  T& variable_;
  T before_;
};

struct Watcher : std::enable_shared_from_this<Watcher> {
  explicit Watcher(const std::function<bool(const Progress&)>& report) : report(report) {}

  const std::function<bool(const Progress&)>& report;
  std::mutex mutex;
  std::set<std::string> phases_seen;
  std::atomic<std::chrono::nanoseconds> due = coarse_time() + kInterval;
  std::atomic<bool> cancelled = false;
  /// Kept aside, since the build would turn it into a fault of the model.
  std::exception_ptr thrown;

  bool is_due() const { return coarse_time() >= due.load(); }

  /// Hold the mutex.
  void tell(const Progress& progress) {
    if (cancelled) return;
    // A report may itself run an engine.
    const Setting<Watcher*> unwatched(current_watcher, nullptr);
    const Setting inside(reporting, true);
    try {
      cancelled = !report(progress);
    } catch (...) {
      cancelled = true;
      thrown = std::current_exception();
    }
    due = coarse_time() + kInterval;
  }
};

}  // namespace

struct Phase::State {
  std::weak_ptr<Watcher> watcher;
  Progress progress;
};

Phase::Phase(const char* name, std::size_t total)
    : state_(std::make_shared<State>(State{{}, {name, 0, total}})) {
  if (current_watcher != nullptr) state_->watcher = current_watcher->weak_from_this();
}

void Phase::advance() const {
  const std::shared_ptr<Watcher> watcher = state_->watcher.lock();
  if (!watcher) return;
  const std::lock_guard lock(watcher->mutex);
  Progress& progress = state_->progress;
  if (watcher->phases_seen.insert(progress.phase).second || watcher->is_due()) {
    watcher->tell(progress);
  }
  progress.done = std::min(progress.done + 1, progress.total);
  if (watcher->cancelled) fail(ErrorCode::kInvalidValue, "the build was cancelled");
}

bool is_cancelled() {
  Watcher* watcher = current_watcher;
  if (watcher == nullptr) return false;
  if (watcher->is_due()) {
    const std::lock_guard lock(watcher->mutex);
    watcher->tell({"running"});
  }
  return watcher->cancelled;
}

void check_cancelled() {
  if (is_cancelled()) fail(ErrorCode::kInvalidValue, "the run was cancelled");
}

bool is_reporting() { return reporting; }

void watch_progress(const std::function<bool(const Progress&)>& report,
                    const std::function<void()>& work) {
  const auto watcher = std::make_shared<Watcher>(report);
  const Setting watched(current_watcher, watcher.get());
  try {
    work();
  } catch (const Error&) {
    if (!watcher->thrown) throw;
  }
  if (watcher->thrown) std::rethrow_exception(watcher->thrown);
}

}  // namespace ingot
