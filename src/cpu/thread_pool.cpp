#include "cpu/thread_pool.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "base/fail.h"

namespace ingot::cpu {
namespace {

constexpr std::uint64_t kOneFromEnd = std::uint64_t{1} << 32;
/// Handing a task to another core takes about as long as this.
constexpr std::int64_t kLeastTaskCycles = 2500;
constexpr int kTasksPerThread = 4;
constexpr int kSpinsPerYield = 256;
constexpr std::chrono::microseconds kSpinTime{1000};

std::int64_t first_of(std::uint64_t range) { return static_cast<std::uint32_t>(range); }
std::int64_t end_of(std::uint64_t range) { return static_cast<std::int64_t>(range >> 32); }
bool has_work(std::uint64_t range) { return first_of(range) < end_of(range); }

/// Spins briefly, and then lets a thread with real work have the core. False if `done` never held.
template <class Condition>
bool spin_then_yield(const Condition& done) {
  for (int spin = 0; spin < kSpinsPerYield; ++spin) {
    if (done()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
  std::this_thread::yield();
  return false;
}

/// The system may wake a worker on its caller's processor, and leave both there for a long time.
void move_off(int processor, int threads) {
  cpu_set_t allowed;
  if (processor < 0 || sched_getcpu() != processor ||
      sched_getaffinity(0, sizeof(allowed), &allowed) != 0 || CPU_COUNT(&allowed) < threads)
    return;
  cpu_set_t others = allowed;
  CPU_CLR(processor, &others);
  if (sched_setaffinity(0, sizeof(others), &others) == 0)
    sched_setaffinity(0, sizeof(allowed), &allowed);
}

}  // namespace

ThreadPool::ThreadPool(int size)
    : size_(size),
      process_(getpid()),
      shares_(size),
      workers_(std::make_unique<std::vector<std::thread>>()) {
  try {
    for (int thread = 1; thread < size; ++thread) {
      workers_->emplace_back([this, thread] {
        while (wait_for_work(thread)) {
          move_off(callers_processor_.load(std::memory_order_relaxed), size_);
          work(thread);
        }
      });
    }
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorCode::kMemAllocFailed, "cannot start {} threads: {}", size, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  if (getpid() != process_) {
    // The child of a fork has the handles but not the threads, which can be neither joined nor
    // destroyed.
    [[maybe_unused]] const auto* abandoned = workers_.release();
    return;
  }
  stopping_ = true;
  ++alarm_;
  alarm_.notify_all();
  for (std::thread& worker : *workers_) worker.join();
}

std::int64_t ThreadPool::parts_for(std::int64_t count, std::int64_t cycles) const {
  const std::int64_t worthwhile = size_ == 1 ? 1 : count * cycles / kLeastTaskCycles;
  std::int64_t parts = std::clamp<std::int64_t>(worthwhile, 1, size_ * kTasksPerThread);
  if (parts > size_) parts -= parts % size_;
  return std::min(parts, count);
}

void ThreadPool::dispatch(std::int64_t count, const void* closure, Call call) {
  if (count <= 1 || size_ == 1 || count >= kOneFromEnd ||
      visitors_.load(std::memory_order_relaxed) >= size_ ||
      taken_.exchange(true, std::memory_order_acquire)) {
    for (std::int64_t index = 0; index < count; ++index) call(closure, index, 0);
    return;
  }
  closure_ = closure;
  call_ = call;
  callers_processor_.store(sched_getcpu(), std::memory_order_relaxed);
  unfinished_.store(count, std::memory_order_relaxed);
  const auto boundary = [&](int thread) -> std::uint64_t {
    return share_start(count, thread, size_);
  };
  for (int thread = size_ - 1; thread >= 0; --thread) {
    shares_[thread].range.store(boundary(thread) + boundary(thread + 1) * kOneFromEnd,
                                std::memory_order_release);
  }
  // A read-modify-write, so that a worker going to sleep is either counted or sees its share.
  if (sleepers_.fetch_add(0) > 0) {
    ++alarm_;
    alarm_.notify_all();
  }
  work(0);
  while (!spin_then_yield([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
  if (failed_.load(std::memory_order_relaxed)) rethrow_first_failure();
  taken_.store(false, std::memory_order_release);
}

void ThreadPool::work(int thread) {
  std::int64_t finished = 0;
  for (int distance = 0; distance < size_; ++distance) {
    std::atomic<std::uint64_t>& share = shares_[(thread + distance) % size_].range;
    const bool own = distance == 0;
    std::uint64_t range = share.load(std::memory_order_relaxed);
    while (has_work(range)) {
      if (!share.compare_exchange_weak(range, own ? range + 1 : range - kOneFromEnd)) continue;
      run_task(own ? first_of(range) : end_of(range) - 1, thread);
      ++finished;
      range = share.load(std::memory_order_relaxed);
    }
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::run_task(std::int64_t index, int thread) {
  try {
    call_(closure_, index, thread);
  } catch (...) {
    Share& share = shares_[thread];
    if (!share.failure || index < share.failed_index) {
      share.failure = std::current_exception();
      share.failed_index = index;
    }
    failed_.store(true, std::memory_order_relaxed);
  }
}

void ThreadPool::rethrow_first_failure() {
  std::exception_ptr first;
  std::int64_t first_index = 0;
  for (Share& share : shares_) {
    const std::exception_ptr failure = std::exchange(share.failure, nullptr);
    if (failure && (!first || share.failed_index < first_index)) {
      first = failure;
      first_index = share.failed_index;
    }
  }
  failed_.store(false, std::memory_order_relaxed);
  taken_.store(false, std::memory_order_release);
  std::rethrow_exception(first);
}

bool ThreadPool::wait_for_work(int thread) {
  const auto wanted = [&] { return has_work(shares_[thread].range.load()) || stopping_.load(); };
  auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (!spin_then_yield(wanted)) {
    if (std::chrono::steady_clock::now() < deadline) continue;
    const int alarm = alarm_.load();
    ++sleepers_;
    if (!wanted()) alarm_.wait(alarm);
    --sleepers_;
    deadline = std::chrono::steady_clock::now() + kSpinTime;
  }
  return !stopping_.load();
}

}  // namespace ingot::cpu
