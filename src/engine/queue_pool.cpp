#include "engine/queue_pool.h"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "base/fork.h"
#include "base/phase.h"

namespace ingot::engine {

struct QueuePool::Shelf {
  const std::uint32_t forks = fork_count();
  std::mutex mutex;
  std::condition_variable returned;
  std::vector<std::unique_ptr<plan::Queue>> all;
  /// The last one returned is lent first: its memory is the warmest.
  std::vector<plan::Queue*> idle;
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
  constexpr std::chrono::milliseconds kBetweenChecks(50);
  Shelf& shelf = shelf_of_this_process();
  std::unique_lock lock(shelf.mutex);
  while (shelf.idle.empty() && std::ssize(shelf.all) == limit_) {
    if (shelf.returned.wait_for(lock, kBetweenChecks, [&] { return !shelf.idle.empty(); })) break;
    lock.unlock();
    check_cancelled();
    lock.lock();
  }
  if (shelf.idle.empty()) {
    shelf.idle.reserve(shelf.all.size() + 1);  // so that giving back cannot fail
    return {shelf.all.emplace_back(backend_.make_queue()).get(), {&shelf}};
  }
  Loan loan(shelf.idle.back(), {&shelf});
  shelf.idle.pop_back();
  return loan;
}

void QueuePool::GiveBack::operator()(plan::Queue* queue) const {
  const std::lock_guard lock(shelf->mutex);
  shelf->idle.push_back(queue);
  shelf->returned.notify_one();
}

}  // namespace ingot::engine
