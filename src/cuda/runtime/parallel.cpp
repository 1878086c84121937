#include "cuda/runtime/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace ingot::cuda {

void in_parallel(std::size_t count, const std::function<void(std::size_t)>& job) {
  constexpr std::size_t kMostThreads = 32;
  if (count == 1) return job(0);
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < count; i = next++) job(i);
  };
  const auto threads =
      std::min<std::size_t>({count, std::thread::hardware_concurrency(), kMostThreads});
  std::vector<std::future<void>> others;
  for (std::size_t i = 1; i < threads; ++i) others.push_back(std::async(std::launch::async, work));
  work();
  for (auto& other : others) other.get();
}

}  // namespace ingot::cuda
