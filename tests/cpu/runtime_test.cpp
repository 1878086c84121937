// Threads, quotas and queues.
#include <gmock/gmock.h>
#include <sched.h>
#include <sys/stat.h>

#include <cstdlib>
#include <fstream>
#include <latch>

#include "cpu/case.h"
#include "cpu/thread_pool.h"
#include "support/reference.h"

namespace ingot::cpu {
namespace {

TEST(ThreadPool, RunsEachTaskOnceForManyCallers) {
  ThreadPool pool(4);
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 3; ++caller) {
    callers.emplace_back([&] {
      for (int count = 0; count < 300; ++count) {
        std::vector<int> runs(count);
        pool.run(count, [&](std::int64_t index, int) { ++runs[index]; });
        ASSERT_EQ(runs, std::vector<int>(count, 1));
      }
    });
  }
}

TEST(ThreadPool, WakesItsWorkers) {
  ThreadPool pool(3);
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    std::latch all_present(3);
    std::vector<int> threads(3);
    pool.run(3, [&](std::int64_t index, int thread) {
      threads[index] = thread;
      all_present.arrive_and_wait();
    });
    EXPECT_THAT(threads, testing::UnorderedElementsAre(0, 1, 2));
  }
}

TEST(ThreadPool, RethrowsTheFirstFailureAndGoesOn) {
  ThreadPool pool(3);
  for (int round = 0; round < 20; ++round) {
    const auto task = [](std::int64_t index, int) {
      if (index % 7 == 5) fail(ErrorCode::kInvalidValue, "task {}.", index);
    };
    EXPECT_THAT(test::error_of([&] { pool.run(50, task); }), testing::HasSubstr("task 5."));
    EXPECT_EQ(test::error_of([&] { pool.run(5, task); }), "no error");
  }
}

TEST(Machine, CountsTheAffinityMask) {
  std::jthread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(usable_processors(), 1);
  });
}

TEST(Machine, FindsTheTightestQuota) {
  std::string root = testing::TempDir() + "cgroupXXXXXX";
  ASSERT_NE(mkdtemp(root.data()), nullptr);
  const std::vector<std::string> folders{"/a", "/a/b", "/cpu,cpuacct"};
  const std::vector<std::pair<std::string, std::string>> files{
      {"/a/cpu.max", "250000 100000"},
      {"/a/b/cpu.max", "max 100000"},
      {"/cpu,cpuacct/cpu.cfs_quota_us", "50000"},
      {"/cpu,cpuacct/cpu.cfs_period_us", "100000"},
      {"/second", "0::/a/b\n"},
      {"/first", "3:cpuset:/\n2:cpu,cpuacct:/not/mounted\n"},
      {"/free", "0::/\n"}};
  for (const std::string& folder : folders) mkdir((root + folder).c_str(), 0700);
  for (const auto& [name, text] : files) std::ofstream(root + name) << text;
  EXPECT_EQ(quota_in_processors(root + "/second", root), 3);
  EXPECT_EQ(quota_in_processors(root + "/first", root), 1);
  EXPECT_EQ(quota_in_processors(root + "/free", root), std::nullopt);
  for (const auto& file : files) std::remove((root + file.first).c_str());
  for (const char* folder : {"/a/b", "/a", "/cpu,cpuacct", ""})
    std::remove((root + folder).c_str());
}

TEST(Queue, ServesManyShapesAndKeepsResults) {
  Case c;
  const Symbol rows = c.graph.symbols->add("rows");
  c.graph.input_symbols = {rows};
  Value* x = c.graph.add_input({DType::kFloat32, {Dim(rows), 40}});
  Value* hidden = c.b.softmax(c.plus_bias(c.b.matmul(x, c.weight({40, 90}))));
  c.graph.outputs = {c.b.matmul(hidden, c.weight({90, 7}))};
  const auto input = [](int i) {
    return test::random_tensor(DType::kFloat32, {i * 7 % 45, 40}, i);
  };

  const auto backend = make_backend(2, Precision::kFp32);
  test::Compiled compiled(*backend, c.graph, {input(1)});
  std::vector<Tensor> held;
  for (int i = 0; i < 100; ++i) held.push_back(compiled.run({input(i)})[0]);
  for (int i = 0; i < 100; ++i) {
    EXPECT_TRUE(test::is_close(held[i], eval::run_graph(c.graph, std::vector{input(i)})[0], 2e-6));
  }
}

}  // namespace
}  // namespace ingot::cpu
