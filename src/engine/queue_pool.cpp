#include "engine/queue_pool.h"

namespace ingot::engine {

QueuePool::Loan QueuePool::borrow() {
  std::unique_lock lock(mutex_);
  returned_.wait(lock, [&] { return !idle_.empty() || std::ssize(all_) < limit_; });
  if (idle_.empty()) {
    idle_.reserve(all_.size() + 1);  // so that giving back cannot fail
    return {all_.emplace_back(backend_.make_queue()).get(), {this}};
  }
  Loan loan(idle_.back(), {this});
  idle_.pop_back();
  return loan;
}

void QueuePool::GiveBack::operator()(plan::Queue* queue) const {
  const std::lock_guard lock(pool->mutex_);
  pool->idle_.push_back(queue);
  pool->returned_.notify_one();
}

}  // namespace ingot::engine
