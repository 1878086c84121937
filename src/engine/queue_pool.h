#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "plan/backend.h"

namespace ingot::engine {

/// Lends queues to threads, making them as needed up to a limit.
class QueuePool {
 public:
  struct GiveBack {
    QueuePool* pool;
    void operator()(plan::Queue* queue) const;
  };
  using Loan = std::unique_ptr<plan::Queue, GiveBack>;

  QueuePool(plan::Backend& backend, int limit) : backend_(backend), limit_(limit) {}

  /// Waits while all are lent.
  Loan borrow();

 private:
  plan::Backend& backend_;
  const int limit_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<std::unique_ptr<plan::Queue>> all_;
  /// The last one returned is lent first: its memory is the warmest.
  std::vector<plan::Queue*> idle_;
};

}  // namespace ingot::engine
