#include "shape/dim.h"

#include <gmock/gmock.h>

#include "support/tensors.h"

namespace ingot {

void PrintTo(const Dim& dim, std::ostream* out) { *out << dim.text(); }

namespace {

using test::error_of;
using ::testing::HasSubstr;

class Dims : public ::testing::Test {
 protected:
  const Dim batch{Symbol{0, "batch"}};
  const Dim length{Symbol{1, "length"}};
  const Dim shift{Symbol{2, "shift", {-9, 9}}};
};

TEST_F(Dims, PolynomialsHaveOneForm) {
  EXPECT_EQ((batch + length) * (batch - length), batch * batch - length * length);
  EXPECT_TRUE((batch + 3 - batch).is_constant());
  EXPECT_EQ((length * batch * 2 - length + 1).text(), "2*batch*length - length + 1");
  EXPECT_EQ((batch * 12 + 18).known_factor(), 6);
  EXPECT_EQ((batch + length).hash(), (length + batch).hash());
  EXPECT_EQ(to_text(dense_strides({batch, length, 4})), "[4*length, 4, 1]");
}

TEST_F(Dims, ExactDivisionsLeaveNoTrace) {
  EXPECT_EQ(floor_div(length * 768, 12 * 64), length);
  EXPECT_EQ(floor_div(batch * length * 384, batch * length), 384);
  EXPECT_EQ(floor_div(batch * length * 4, batch * 8), floor_div(length, 2));
  EXPECT_EQ(exact_div((batch + 1) * (length + 2), batch + 1), length + 2);
  EXPECT_FALSE(exact_div(batch * 3, 2));
  EXPECT_EQ(floor_mod(length * 8 + 3, 4), 3);
}

TEST_F(Dims, StridedConvolutionsNest) {
  const auto halve = [](const Dim& size, int window) {
    return floor_div(size + window / 2 * 2 - window, 2) + 1;
  };
  EXPECT_EQ(halve(halve(halve(length, 7), 3), 1), ceil_div(length, 8));
  EXPECT_EQ(halve(length * 2, 3), length);
}

TEST_F(Dims, SliceClampsVanish) {
  EXPECT_EQ(min(length, INT64_MAX), length);
  EXPECT_EQ(max(length, 0), length);
  EXPECT_EQ(max(length + INT64_MIN, -1), -1);
  EXPECT_EQ(min(min(length, 512), length), min(512, length));
  EXPECT_EQ(min(min(length, 512), 64), min(length, 64));
  EXPECT_EQ(max(length - floor_div(length, 2), 0), length - floor_div(length, 2));
  EXPECT_EQ(select(equal(length, -1), 1, length), length);
  EXPECT_EQ(select(less(0, length), 0, -length), 0);
  EXPECT_EQ(equal(min(length, 512), 1), equal(1, length));
}

TEST_F(Dims, BroadcastingAgainChangesNothing) {
  const Dim both = broadcast_size(batch, length);
  EXPECT_EQ(broadcast_size(length, both), both);
  EXPECT_EQ(both.evaluate({1, 0}), 0);
  EXPECT_EQ(both.evaluate({7, 1}), 7);
}

TEST_F(Dims, BoundsFollowTheSymbols) {
  EXPECT_EQ((shift * 2 + 1).bounds().least, -17);
  EXPECT_EQ(min(length, 512).bounds().most, 512);
  EXPECT_EQ(floor_div(length, 2).bounds().most, Interval::kUnbounded);
  EXPECT_EQ((batch + shift).symbols().size(), 2);
}

TEST_F(Dims, FaultsAreNamed) {
  EXPECT_THAT(error_of([&] { (batch * batch).evaluate({INT64_MAX / 2}); }), HasSubstr("overflow"));
  EXPECT_THAT(error_of([&] { floor_div(batch, length).evaluate({3, 0}); }), HasSubstr("by zero"));
  EXPECT_THAT(error_of([&] { length.evaluate({1}); }), HasSubstr("'length'"));
  EXPECT_THAT(error_of([&] { length.value(); }), HasSubstr("a constant is needed"));
  const auto grow = [&] {
    for (Dim size = length;;) size = floor_mod(size * batch, size + 1);
  };
  EXPECT_THAT(error_of(grow), HasSubstr("at most 4096"));
}

Dim combine(std::int64_t choice, const Dim& a, const Dim& b, const Dim& c) {
  using Function = Dim (*)(const Dim&, const Dim&);
  static constexpr Function kFunctions[] = {operator+, operator-, operator*, min, max, equal, less};
  static constexpr Function kDivisions[] = {floor_div, ceil_div, floor_mod};
  if (choice < 7) return kFunctions[choice](a, b);
  if (choice < 13) return kDivisions[choice % 3](a, select(b, b, 3));
  return select(a, b, c);
}

TEST_F(Dims, SimplifyingNeverChangesAValue) {
  for (int seed = 0; seed < 4000; ++seed) {
    test::Random random(seed);
    const SymbolValues values{random.integer(0, 6), random.integer(0, 20), random.integer(-9, 9)};
    std::vector<Dim> dims{batch, length, shift};
    Shape numbers = to_shape(values);
    for (int i = 0; i < 3; ++i) dims.push_back(numbers.emplace_back(random.integer(-4, 8)));
    for (int step = 0; step < 6; ++step) {
      const auto pick = [&] { return random.integer(0, std::ssize(dims) - 1); };
      const std::int64_t choice = random.integer(0, 13);
      const std::int64_t a = random.integer(0, 1) == 0 ? std::ssize(dims) - 1 : pick();
      const std::int64_t b = pick();
      const std::int64_t c = pick();
      const Dim dim = dims.emplace_back(combine(choice, dims[a], dims[b], dims[c]));
      const std::int64_t expected =
          numbers.emplace_back(combine(choice, numbers[a], numbers[b], numbers[c])).value();
      ASSERT_EQ(dim.evaluate(values), expected) << dim.text() << ", seed " << seed;
      ASSERT_EQ(dim.substitute(1, values[1]).evaluate(values), expected) << dim.text();
      ASSERT_GE(expected, dim.bounds().least) << dim.text();
      ASSERT_LE(expected, dim.bounds().most) << dim.text();
    }
  }
}

}  // namespace
}  // namespace ingot
