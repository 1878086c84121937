// Threads that spin between the steps of a run, and sleep between runs.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <thread>
#include <vector>

namespace ingot::cpu {

class ThreadPool {
 public:
  /// `size` counts the caller.
  explicit ThreadPool(int size);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int size() const { return size_; }

  /// Calls `task(index, thread)` for each index below `count`, and rethrows the failure with the
  /// lowest index. Thread t starts on the t-th share of the indices, so that data stays in one
  /// core's cache from step to step, and then takes from the ends of the others' shares. While
  /// another caller has the workers, this one does everything itself.
  template <class Task>
  void run(std::int64_t count, const Task& task) {
    dispatch(count, &task, [](const void* closure, std::int64_t index, int thread) {
      (*static_cast<const Task*>(closure))(index, thread);
    });
  }

  /// Calls `task(begin, end, thread)` on ranges that cover `count` items of about `cycles` each.
  template <class Task>
  void run_ranges(std::int64_t count, std::int64_t cycles, const Task& task) {
    const std::int64_t parts = parts_for(count, cycles);
    run(parts, [&](std::int64_t part, int thread) {
      task(count * part / parts, count * (part + 1) / parts, thread);
    });
  }

  /// The first of `count` indices that belongs to `thread`.
  static std::int64_t share_start(std::int64_t count, int thread, int threads) {
    return (count * thread + threads - 1) / threads;
  }

  /// Into how many tasks it pays to split that work.
  std::int64_t parts_for(std::int64_t count, std::int64_t cycles) const;

  /// Marks a run in progress. With as many runs as threads, the workers would only be in the way.
  class Visit {
   public:
    explicit Visit(ThreadPool& pool) : pool_(pool) { ++pool_.visitors_; }
    ~Visit() { --pool_.visitors_; }
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;

   private:
    ThreadPool& pool_;
  };

 private:
  using Call = void (*)(const void* closure, std::int64_t index, int thread);

  /// The unclaimed indices of one thread: the first in the low half, the end in the high half.
  /// Whoever claims one knows that the job is alive until it reports back, so a worker that the
  /// system has paused holds nobody up unless it is inside a task.
  struct alignas(128) Share {
    std::atomic<std::uint64_t> range{0};
    std::int64_t failed_index = 0;
    std::exception_ptr failure;
  };

  void dispatch(std::int64_t count, const void* closure, Call call);
  void work(int thread);
  void run_task(std::int64_t index, int thread);
  void rethrow_first_failure();
  bool wait_for_work(int thread);
  void stop();

  int size_;
  int process_;
  std::vector<Share> shares_;
  std::unique_ptr<std::vector<std::thread>> workers_;

  alignas(128) const void* closure_ = nullptr;
  Call call_ = nullptr;
  std::atomic<std::int64_t> unfinished_{0};
  std::atomic<bool> failed_{false};
  std::atomic<int> callers_processor_{-1};

  alignas(128) std::atomic<bool> taken_{false};
  std::atomic<int> visitors_{0};

  alignas(128) std::atomic<int> sleepers_{0};
  std::atomic<int> alarm_{0};
  std::atomic<bool> stopping_{false};
};

}  // namespace ingot::cpu
