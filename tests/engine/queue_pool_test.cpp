#include "engine/queue_pool.h"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "cpu/backend.h"
#include "ingot/progress.h"

namespace ingot::engine {
namespace {

TEST(QueuePool, ServesCallersInOrderOfArrival) {
  const auto backend = cpu::make_backend(1, Precision::kFp32);
  QueuePool pool(*backend, 1);
  std::vector<int> served;
  const auto take_turn = [&](int caller) {
    const QueuePool::Loan loan = pool.borrow();
    served.push_back(caller);
  };
  std::atomic<int> waiting = -1;
  std::vector<std::jthread> callers;
  QueuePool::Loan held = pool.borrow();
  for (int caller = 0; caller < 2; ++caller) {
    // Only a caller that waits asks whether to go on.
    const auto go_on = [&, caller](const Progress&) {
      int before = caller - 1;
      waiting.compare_exchange_strong(before, caller);
      return true;
    };
    callers.emplace_back([=] { watch_progress(go_on, [&] { take_turn(caller); }); });
    while (waiting != caller) std::this_thread::yield();
  }
  held.reset();
  take_turn(2);
  EXPECT_THAT(served, ::testing::ElementsAre(0, 1, 2));
}

}  // namespace
}  // namespace ingot::engine
