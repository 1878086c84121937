#include <gmock/gmock.h>

#include <array>
#include <numeric>

#include "base/checked.h"
#include "base/narrow_float.h"
#include "base/odometer.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using enum DType;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();

std::vector<double> cast(DType from, DType to, const std::vector<double>& values) {
  return to_doubles(convert(tensor(from, {std::ssize(values)}, values), to));
}

TEST(Names, RoundTripAndRefuseUnknowns) {
  for (int number = 1; number <= 26; ++number) {
    if (number == 14 || number == 15) continue;
    EXPECT_EQ(parse_dtype(name_of(static_cast<DType>(number))), static_cast<DType>(number));
  }
  EXPECT_THAT(error_of([] { parse_dtype("float"); }),
              HasSubstr("'float'; expected one of float32"));
  EXPECT_THAT(error_of([] { size_of(static_cast<DType>(14)); }), HasSubstr("element type 14"));
  EXPECT_EQ(parse_precision("bf16"), Precision::kBf16);
  EXPECT_EQ(name_of(Device{Device::Kind::kCuda, 1}), "cuda:1");
  EXPECT_EQ(name_of(ErrorCode::kRefitFailed), "REFIT_FAILED");
}

TEST(Error, NamesTheInnermostNode) {
  const Error plain({make_diagnostic(ErrorCode::kInvalidValue, "bad")});
  const Error named = at_node(at_node(plain, 3, "conv1", "Conv"), 9, "outer", "If");
  EXPECT_STREQ(named.what(), "node 3 'conv1' (Conv): bad");
  EXPECT_EQ(named.snapshot().diagnostics[0].description, "bad");
  EXPECT_EQ(named.snapshot().diagnostics[0].file, "tensor_test.cpp");
}

TEST(Error, CapsItsListButNotItsCount) {
  const Error error(std::vector(5000, make_diagnostic(ErrorCode::kInvalidNode, "bad")));
  EXPECT_EQ(error.snapshot().error_count, 5000);
  EXPECT_EQ(error.snapshot().diagnostics.back().index, 999);
  EXPECT_THAT(error.what(), HasSubstr("and 4900 more"));
}

TEST(Tensor, StartsAsAlignedZeros) {
  const Tensor zeros(kInt16, {2, 2});
  EXPECT_THAT(to_integers(zeros), ElementsAre(0, 0, 0, 0));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(bytes_of(zeros)) % 64, 0);
  EXPECT_EQ(zeros.reshaped({4}).memory(), zeros.memory());
  EXPECT_EQ(elements<std::string>(Tensor(kString, {2}))[1], "");
}

TEST(Tensor, RefusesImpossibleSizes) {
  EXPECT_THAT(error_of([] { Tensor(kFloat32, {2, -1}); }), HasSubstr("negative"));
  EXPECT_THAT(error_of([] { Tensor(kFloat32, {kMost, 0, 2}); }), HasSubstr("overflows"));
  EXPECT_THAT(error_of([] { Tensor(kFloat32, {kMost / 2}); }), HasSubstr("overflows"));
  EXPECT_THAT(error_of([] { Tensor(kUint8, {kMost / 2}); }), HasSubstr("out of host memory"));
  EXPECT_THAT(error_of([] { Tensor(kFloat32, {2}, std::vector<std::byte>(7)); }),
              HasSubstr("given 7 bytes for float32[2], which takes 8"));
  EXPECT_THAT(error_of([] { Tensor(kFloat32, {2}).reshaped({3}); }), HasSubstr("[2] to [3]"));
  EXPECT_EQ(round_up(65, 64), 128);
}

TEST(NarrowFloat, HasTheLimitsOfItsFormat) {
  EXPECT_EQ(largest_finite(kFloat16), 65504);
  EXPECT_EQ(largest_finite(kFloat8E4m3fn), 448);
  EXPECT_EQ(largest_finite(kFloat8E4m3fnuz), 240);
  EXPECT_EQ(largest_finite(kFloat8E5m2), 57344);
  EXPECT_EQ(largest_finite(kFloat8E5m2fnuz), 57344);
  EXPECT_EQ(largest_finite(kFloat4E2m1fn), 6);
  EXPECT_THAT(cast(kFloat32, kFloat16, {65519, 65520, 0x1p-25, 0x1.1p-25}),
              ElementsAre(65504, kInfinity, 0, 0x1p-24));
  EXPECT_THAT(cast(kFloat32, kFloat4E2m1fn, {0.25, 0.75, 5, -100}), ElementsAre(0, 1, 4, -6));
  EXPECT_THAT(cast(kFloat32, kFloat8E8m0fnu, {1.4, 1.6, 0x1p-127}), ElementsAre(1, 2, 0x1p-127));
  EXPECT_EQ(encode_float(kFloat8E4m3fn, 465), 0x7F);
  EXPECT_EQ(encode_float(kFloat8E4m3fnuz, -0.0F), 0);
}

TEST(NarrowFloat, EveryPatternSurvivesARoundTrip) {
  for (const DType type : {kFloat16, kBfloat16, kFloat8E4m3fn, kFloat8E4m3fnuz, kFloat8E5m2,
                           kFloat8E5m2fnuz, kFloat4E2m1fn, kFloat8E8m0fnu}) {
    for (int bits = 0; bits < 1 << bit_width(type); ++bits) {
      const float value = decode_float(type, bits);
      const int again = encode_float(type, value);
      ASSERT_TRUE(std::isnan(value) ? std::isnan(decode_float(type, again)) : again == bits)
          << name_of(type) << " " << bits;
    }
  }
}

TEST(Convert, VectorPathsAgreeWithThePlainEncoder) {
  Random random(1);
  const Tensor floats = uninitialized(kFloat32, {50'003});
  for (std::uint32_t& bits : elements<std::uint32_t>(floats)) {
    // Clearing low bits makes ties common.
    bits = random.integer(0, 0xFFFFFFFF) & (~0U << random.integer(0, 16));
  }
  for (const DType type : {kFloat16, kBfloat16}) {
    const Tensor narrow = convert(floats, type);
    const Tensor expected = uninitialized(kFloat32, floats.shape());
    std::ranges::transform(elements<float>(floats), elements<float>(expected).begin(),
                           [&](float x) { return decode_float(type, encode_float(type, x)); });
    EXPECT_TRUE(is_close(convert(narrow, kFloat32), expected));
  }
}

TEST(Convert, RoundsOnce) {
  EXPECT_THAT(cast(kFloat64, kFloat16, {1 + 0x1p-11 + 0x1p-40, 1e300, -1e-300}),
              ElementsAre(1 + 0x1p-10, kInfinity, 0));
  const std::int64_t past_a_tie = (std::int64_t{1} << 60) + (std::int64_t{1} << 36) + 1;
  EXPECT_THAT(to_doubles(tensor_of_integers(kFloat32, {}, {&past_a_tie, 1})),
              ElementsAre(0x1p60 + 0x1p37));
}

TEST(Convert, SaturatesFloatsAndWrapsIntegers) {
  EXPECT_THAT(cast(kFloat32, kInt8, {-1.9, 1.9, 300, -300, std::nan("")}),
              ElementsAre(-1, 1, 127, -128, 0));
  EXPECT_THAT(cast(kFloat32, kInt4, {9, -9}), ElementsAre(7, -8));
  EXPECT_THAT(cast(kInt32, kInt4, {9, -9}), ElementsAre(-7, 7));
  EXPECT_THAT(cast(kInt32, kUint2, {5, -1}), ElementsAre(1, 3));
  EXPECT_THAT(cast(kInt32, kBool, {0, 256}), ElementsAre(0, 1));
  EXPECT_THAT(cast(kUint64, kFloat64, {0x1p63}), ElementsAre(0x1p63));
  EXPECT_THAT(to_integers(tensor(kFloat64, {2}, {1e30, -1e30})), ElementsAre(kMost, -kMost - 1));
  EXPECT_THAT(error_of([] { convert(Tensor(kString, {1}), kInt8); }), HasSubstr("string to int8"));
}

TEST(Densify, AgreesWithIndexingForRandomViews) {
  Random random(2);
  for (int trial = 0; trial < 200; ++trial) {
    const DType type = std::array{kFloat32, kInt8, kFloat16, kInt64}[trial % 4];
    std::vector<std::int64_t> shape(random.integer(0, 4));
    for (std::int64_t& size : shape) size = random.integer(1, shape.size() == 2 ? 140 : 9);
    const Tensor source = random_tensor(type, shape, trial, -100, 100);
    StridedTensor view = strided(source);
    std::int64_t first = 0;
    for (int axis = 0; axis < source.rank(); ++axis) {
      const std::int64_t direction = std::array{1, 1, 1, 0, -1}[random.integer(0, 4)];
      if (direction < 0) first += (view.shape[axis] - 1) * view.strides[axis];
      view.strides[axis] *= direction;
      const std::int64_t other = random.integer(0, axis);
      std::swap(view.shape[axis], view.shape[other]);
      std::swap(view.strides[axis], view.strides[other]);
    }
    view.memory = {source.memory(), bytes_of(source) + first * size_of(type)};
    const std::vector<double> all = to_doubles(source);
    std::vector<double> expected;
    std::vector<std::int64_t> position(shape.size());
    do {
      expected.push_back(all[first + offset_of(position, view.strides)]);
    } while (next_position(position, view.shape));
    ASSERT_TRUE(is_close(densify(view), tensor(type, view.shape, expected))) << trial;
  }
}

TEST(Densify, ReadsMemoryThatIsNotAligned) {
  const Tensor bytes(DType::kUint8, {64});
  std::iota(elements<std::uint8_t>(bytes).begin(), elements<std::uint8_t>(bytes).end(), 0);
  const std::shared_ptr<void> odd(bytes.memory(), bytes_of(bytes) + 1);
  for (const std::int64_t stride : {0, 1, 2}) {
    const Tensor dense = densify({DType::kUint32, {3}, {stride}, odd});
    EXPECT_EQ(elements<std::uint32_t>(dense)[2], 0x04030201 + stride * 0x08080808);
  }
}

TEST(Transposed, HandlesWholeAndPartialBlocksOfEveryWidth) {
  for (const DType type : {kInt8, kInt16, kInt32}) {
    const Tensor source = random_tensor(type, {147, 83}, 3, -100, 100);
    EXPECT_TRUE(is_close(convert(transposed(source, {{1, 0}}), kInt64),
                         transposed(convert(source, kInt64), {{1, 0}})));
  }
}

TEST(Transposed, MovesStringsAndEmptyTensors) {
  const Tensor words(kString, {2, 2});
  elements<std::string>(words)[1] = "a string too long to be stored inside its object";
  const Tensor result = transposed(words, {{1, 0}});
  EXPECT_EQ(elements<std::string>(result)[2], elements<std::string>(words)[1]);
  EXPECT_THAT(transposed(Tensor(kFloat32, {0, 3}), {{1, 0}}).shape(), ElementsAre(3, 0));
}

}  // namespace
}  // namespace ingot::test
