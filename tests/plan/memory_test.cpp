#include "plan/memory.h"

#include "support/tensors.h"

namespace ingot::test {
namespace {

using plan::Buffer;

constexpr std::int64_t kAlignment = 64;

Buffer scratch(const Dim& bytes, int first_step, int last_step) {
  return {Buffer::Kind::kScratch, 0, bytes, first_step, last_step};
}

/// Checks that live buffers never share bytes, and returns the arena's size over the least
/// possible.
double checked_looseness(const plan::Plan& plan) {
  const plan::ArenaLayout arena = place_buffers(plan, {}, kAlignment);
  std::int64_t peak = 0;
  for (std::size_t i = 0; i < plan.buffers.size(); ++i) {
    const Buffer& a = plan.buffers[i];
    EXPECT_EQ(arena.offsets[i] % kAlignment, 0);
    EXPECT_LE(arena.offsets[i] + a.bytes.value(), arena.bytes);
    std::int64_t alive = 0;
    for (std::size_t j = 0; j < plan.buffers.size(); ++j) {
      const Buffer& b = plan.buffers[j];
      if (b.first_step > a.first_step || b.last_step < a.first_step) continue;
      alive += b.bytes.value();
      EXPECT_TRUE(i == j || arena.offsets[i] + a.bytes.value() <= arena.offsets[j] ||
                  arena.offsets[j] + b.bytes.value() <= arena.offsets[i]);
    }
    peak = std::max(peak, alive);
  }
  return static_cast<double>(arena.bytes) / static_cast<double>(peak);
}

plan::Plan random_plan(int count, int longest_life, std::uint64_t seed) {
  Random random(seed);
  plan::Plan plan;
  for (int step = 0; step < count; ++step) {
    plan.buffers.push_back(scratch(random.integer(1, 1 << 20), step,
                                   step + static_cast<int>(random.integer(0, longest_life))));
  }
  return plan;
}

TEST(Memory, AChainNeedsTwoBuffers) {
  const Dim n(Symbol{0, "n"});
  plan::Plan plan;
  plan.buffers.push_back({Buffer::Kind::kInput, 0, 1 << 20, 0, 9});
  for (int step = 0; step < 50'000; ++step) plan.buffers.push_back(scratch(n * 4, step, step + 1));
  EXPECT_EQ(place_buffers(plan, {100}, kAlignment).bytes, 2 * 448);
  EXPECT_EQ(place_buffers(plan, {0}, kAlignment).bytes, 0);
  EXPECT_NE(error_of([&] { place_buffers(plan, {std::int64_t{1} << 60}, kAlignment); }),
            "no error");
}

TEST(Memory, PacksRandomLifetimesTightly) {
  for (int seed = 0; seed < 20; ++seed)
    EXPECT_LT(checked_looseness(random_plan(300, 6, seed)), 1.25);
}

TEST(Memory, PacksCrowds) {
  EXPECT_LT(checked_looseness(random_plan(1500, 400, 1)), 1.25);
  plan::Plan all_alive;
  for (int step = 0; step < 50'000; ++step) all_alive.buffers.push_back(scratch(64, step, 50'000));
  EXPECT_EQ(place_buffers(all_alive, {}, kAlignment).bytes, 64 * 50'000);
}

TEST(Layout, MergesAxesThatAllWalkAsOne) {
  const Dim n(Symbol{0, "n"});
  plan::Layout dense = plan::dense_layout({n, 1, 3, 4});
  plan::Layout bias{dense.shape, {0, 0, 0, 1}};
  plan::merge_axes({&dense, &bias}, 0, 4);
  EXPECT_EQ(dense.shape, (Shape{n * 3, 4}));
  EXPECT_EQ(dense.strides, (Shape{4, 1}));
  EXPECT_EQ(bias.strides, (Shape{0, 1}));
  EXPECT_TRUE(is_dense(dense));
  EXPECT_FALSE(is_dense(bias));

  plan::Layout ones = plan::dense_layout({1, 1, 5});
  plan::merge_axes({&ones}, 0, 2);
  EXPECT_EQ(ones.shape, (Shape{1, 5}));
}

}  // namespace
}  // namespace ingot::test
