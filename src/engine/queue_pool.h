#pragma once

#include <atomic>
#include <memory>

#include "plan/backend.h"

namespace ingot::engine {

/// Lends queues to threads, making them as needed up to a limit. A forked child starts with none,
/// since its parent's threads will never give theirs back.
class QueuePool {
  struct Shelf;

 public:
  struct GiveBack {
    Shelf* shelf;
    void operator()(plan::Queue* queue) const;
  };
  using Loan = std::unique_ptr<plan::Queue, GiveBack>;

  QueuePool(plan::Backend& backend, int limit);
  ~QueuePool();

  /// Waits while all are lent, unless the run is cancelled.
  Loan borrow();

 private:
  Shelf& shelf_of_this_process();

  plan::Backend& backend_;
  const int limit_;
  /// An inherited one is abandoned: even destroying it could wait for a thread that is not there.
  std::atomic<Shelf*> shelf_;
};

}  // namespace ingot::engine
