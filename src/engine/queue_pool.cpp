#include "engine/queue_pool.h"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <vector>

#include "base/fork.h"
#include "base/phase.h"

namespace ingot::engine {

struct QueuePool::Shelf {
  struct Waiter {
    std::condition_variable served;
    Loan loan;
  };

  const std::uint32_t forks = fork_count();
  std::mutex mutex;
  std::vector<std::unique_ptr<plan::Queue>> all;
  /// The last one returned is lent first: its memory is the warmest.
  std::vector<plan::Queue*> idle;
  /// Served in order of arrival. Otherwise whoever gives a queue back could take it again forever.
  std::deque<Waiter*> waiters;
};

QueuePool::QueuePool(plan::Backend& backend, int limit)
    : backend_(backend), limit_(limit), shelf_(new Shelf) {}

QueuePool::~QueuePool() {
  if (const Shelf* shelf = shelf_; shelf->forks == fork_count()) delete shelf;
}

QueuePool::Shelf& QueuePool::shelf_of_this_process() {
  Shelf* shelf = shelf_;
  if (shelf->forks == fork_count()) return *shelf;
  auto fresh = std::make_unique<Shelf>();
  return shelf_.compare_exchange_strong(shelf, fresh.get()) ? *fresh.release() : *shelf;
}

QueuePool::Loan QueuePool::borrow() {
  Shelf& shelf = shelf_of_this_process();
  std::unique_lock lock(shelf.mutex);
  if (!shelf.idle.empty()) {
    Loan loan(shelf.idle.back(), {&shelf});
    shelf.idle.pop_back();
    return loan;
  }
  if (std::ssize(shelf.all) < limit_) {
    shelf.idle.reserve(shelf.all.size() + 1);  // so that giving back cannot fail
    return {shelf.all.emplace_back(backend_.make_queue()).get(), {&shelf}};
  }

  constexpr std::chrono::milliseconds kBetweenChecks(50);
  Shelf::Waiter waiter;
  shelf.waiters.push_back(&waiter);
  while (!waiter.served.wait_for(lock, kBetweenChecks, [&] { return waiter.loan != nullptr; })) {
    lock.unlock();
    try {
      check_cancelled();
    } catch (...) {
      const std::lock_guard leaving(shelf.mutex);
      std::erase(shelf.waiters, &waiter);
      throw;
    }
    lock.lock();
  }
  return std::move(waiter.loan);
}

void QueuePool::GiveBack::operator()(plan::Queue* queue) const {
  const std::lock_guard lock(shelf->mutex);
  if (shelf->waiters.empty()) return shelf->idle.push_back(queue);
  Shelf::Waiter* first = shelf->waiters.front();
  shelf->waiters.pop_front();
  first->loan = Loan(queue, *this);
  first->served.notify_one();
}

}  // namespace ingot::engine
