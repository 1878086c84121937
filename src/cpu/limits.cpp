#include "cpu/limits.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "cpu/memory.h"
#include "cpu/simd/peaks.h"
#include "cpu/thread_pool.h"

namespace ingot::cpu {
namespace {

/// `task(share)` returns how much work it did.
template <class Task>
double best_rate(ThreadPool& pool, int rounds, const Task& task) {
  double best = 0;
  for (int round = 0; round < rounds; ++round) {
    std::atomic<std::int64_t> work = 0;
    const auto began = std::chrono::steady_clock::now();
    pool.run(pool.size(), [&](std::int64_t share, int) { work += task(share); });
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - began;
    best = std::max(best, static_cast<double>(work) / elapsed.count());
  }
  return best;
}

}  // namespace

Limits measure_limits(int threads, Target target) {
  constexpr std::int64_t kBytes = 512 << 20;
  constexpr std::int64_t kPage = 4096;
  const PeakKernels& kernels = peak_kernels(target);
  ThreadPool pool(threads > 0 ? threads : usable_processors());
  const std::int64_t each = kBytes / pool.size() / kPage * kPage;
  const std::shared_ptr<std::byte> memory = allocate_bytes(kBytes);
  pool.run(pool.size(),
           [&](std::int64_t share, int) { std::memset(memory.get() + share * each, 0, each); });
  const auto read = [&](std::int64_t share) {
    kernels.read(reinterpret_cast<float*>(memory.get() + share * each), each / 4);
    return each;
  };
  return {best_rate(pool, 20, [&](std::int64_t) { return kernels.multiply_add(300000); }),
          best_rate(pool, 4, read)};
}

}  // namespace ingot::cpu
