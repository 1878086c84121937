// Products, windows, attention and recurrent layers.
#include <gmock/gmock.h>

#include "base/elements.h"
#include "cpu/case.h"
#include "cpu/frame.h"

namespace ingot::cpu {
namespace {

using testing::HasSubstr;

TEST(MatMul, CoversEachTileShape) {
  for (const std::int64_t columns : {1, 7, 16, 17, 24, 40, 48, 61, 64, 150}) {
    Case c;
    std::vector<Value*> outputs;
    for (const std::int64_t rows : {1, 2, 3, 4, 5, 6, 7, 8, 9, 23}) {
      Value* product = c.plus_bias(c.b.matmul(c.input({rows, 19}), c.weight({19, columns})));
      outputs.push_back(c.clamp(c.b.apply(Op::kAdd, {product, c.input({rows, columns})}), -1, 2));
    }
    c.check(outputs);
  }
}

TEST(MatMul, SplitsLargeProducts) {
  for (const Sizes& size : {Sizes{50, 3001, 70}, {700, 33, 130}, {13, 200, 1000}, {1, 2000, 300}}) {
    Case c;
    Value* product = c.b.matmul(c.input({size[0], size[1]}), c.weight({size[1], size[2]}, 0.1));
    c.check({c.b.apply(Op::kGelu, {c.plus_bias(product)})});
  }
}

TEST(MatMul, TakesBatchesAndStrides) {
  Case c;
  Value* a = c.input({2, 3, 9, 21});
  Value* swapped = c.b.transpose(a, {0, 2, 1, 3});
  c.check({c.b.matmul(a, c.input({2, 3, 21, 35})), c.b.matmul(a, c.weight({2, 1, 21, 35})),
           c.b.matmul(a, c.weight({1, 3, 21, 5})), c.b.matmul(swapped, c.weight({21, 70})),
           c.b.matmul(a, c.b.transpose(a, {0, 1, 3, 2})),
           c.b.matmul(c.b.transpose(a, {0, 1, 3, 2}), a), c.b.matmul(c.weight({4, 9}), a),
           c.b.matmul(a, c.input({21})),
           c.plus_bias(c.b.matmul(c.input({3, 0}), c.input({0, 5})))});
}

TEST(MatMul, FinishesAnyEpilogue) {
  Case c;
  Value* a = c.input({3, 11, 20});
  const auto product = [&] { return c.b.matmul(a, c.weight({20, 75})); };
  Value* biased = c.plus_bias(product());
  c.check({c.b.apply(Op::kMul, {biased, c.b.apply(Op::kSigmoid, {biased})}),
           c.b.apply(Op::kAdd, {product(), c.input({11, 75})}),
           c.b.apply(Op::kAdd, {product(), c.input({3, 1, 1})}),
           c.b.apply(Op::kLess, {c.plus_bias(product()), c.number(0.25)}),
           c.b.apply(Op::kAdd, {product(), c.b.cast(c.b.iota(11, 1, 3), DType::kFloat32)})});
}

TEST(MatMul, ClampKeepsNan) {
  Case c;
  Value* a = c.input(test::tensor(DType::kFloat32, {2, 1}, {std::nan(""), 1}));
  c.check({c.clamp(c.b.matmul(a, c.weight({1, 20})), 0, 6)});
}

Value* bytes(Case& c, Sizes shape, DType type, bool constant) {
  const double least = is_signed(type) ? -128 : 0;
  if (!constant) return c.input(shape, type, least, least + 255);
  return c.b.constant(test::random_tensor(type, shape, shape[0], least, least + 255));
}

/// Adds a residual that is stored in bytes too.
Value* requantize(Case& c, Value* sums, DType type, Op scaling) {
  const auto real = [&](Value* x) { return c.b.cast(x, DType::kFloat32); };
  const Sizes shape = evaluate(sums->shape, {});
  Value* x = real(c.b.apply(Op::kAdd, {sums, c.weight({shape.back()}, 999, DType::kInt32)}));
  x = c.plus_bias(c.b.apply(Op::kMul, {x, c.weight({shape.back()}, 1e-3)}));
  Value* residual = c.b.apply(Op::kSub, {real(bytes(c, shape, type, false)), c.number(3)});
  x = c.b.apply(Op::kAdd, {x, c.b.apply(Op::kMul, {residual, c.number(0.25)})});
  x = c.b.apply(Op::kRound, {c.b.apply(scaling, {x, c.number(0.5)})});
  return c.b.cast(c.b.apply(Op::kAdd, {x, c.number(5)}), type);
}

TEST(Bytes, MatMulIsExact) {
  for (const DType left : {DType::kUint8, DType::kInt8}) {
    for (const DType right : {DType::kUint8, DType::kInt8}) {
      for (const Sizes& size : {Sizes{1, 1, 1}, {9, 37, 21}, {110, 64, 70}, {10, 4100, 17}}) {
        Case c;
        Value* a = bytes(c, {2, size[0], size[1]}, left, false);
        const auto product = [&] {
          return c.b.matmul(a, bytes(c, {size[1], size[2]}, right, true));
        };
        Value* shift = c.b.apply(
            Op::kMul, {c.input({}, DType::kInt32, 1, 9), c.weight({size[2]}, 99, DType::kInt32)});
        Value* shifted = c.b.cast(c.b.apply(Op::kSub, {product(), shift}), DType::kFloat32);
        c.check({c.b.matmul(a, bytes(c, {2, size[1], size[2]}, right, false)),
                 requantize(c, product(), left, Op::kDiv),
                 c.b.apply(Op::kMul, {shifted, c.input(Sizes{})})},
                0);
      }
    }
  }
}

/// Bytes of 64 are the largest that AVX2 multiplies the fast way, and a few others lie among them.
Value* mostly_small_bytes(Case& c, const Sizes& shape, DType type, std::uint8_t rare) {
  const Tensor chances = test::random_tensor(DType::kUint8, shape, rare, 0, 200);
  const Tensor x = uninitialized(type, shape);
  std::transform(bytes_of(chances), bytes_of(chances) + count_of(shape), bytes_of(x),
                 [&](std::byte chance) {
                   const int value = chance == std::byte{7} ? rare : 64;
                   return static_cast<std::byte>(is_signed(type) ? value ^ 0x80 : value);
                 });
  return c.input(x);
}

TEST(Bytes, RareLargeValuesDoNotSaturate) {
  for (const std::int64_t channels : {20, 24, 244}) {
    for (const std::uint8_t rare : {65, 255}) {
      Case c;
      const DType type = channels == 24 ? DType::kInt8 : DType::kUint8;
      Value* x = mostly_small_bytes(c, {1, 3, 5, channels}, type, rare);
      const auto weights = [&](const Sizes& shape, double most) {
        return c.b.constant(test::random_tensor(DType::kInt8, shape, 1, -128, most));
      };
      c.check({c.b.matmul(x, weights({channels, 21}, -128)),
               c.b.matmul(c.b.slice_axis(x, 2, 4, 3, -2), weights({channels, 7}, 127)),
               c.b.conv(x, weights({17, 2, 4, channels}, -120),
                        {window_of({2, 4}, {1, 2}, {1, 1}, {0, 2})})},
              0);
    }
  }
}

TEST(Bytes, RequantizesInOnePass) {
  for (const DType type : {DType::kUint8, DType::kInt8}) {
    Case c;
    const auto to_bytes = [&](Value* x, double zero) {
      return c.b.cast(c.b.apply(Op::kAdd, {c.b.apply(Op::kRound, {x}), c.number(zero)}), type);
    };
    const auto scaled = [&](Value* x, double scale, double zero = 0) {
      x = c.b.apply(Op::kSub, {c.b.cast(x, DType::kFloat32), c.number(zero)});
      return c.b.apply(Op::kMul, {x, c.number(scale)});
    };
    const auto product = [&] {
      Value* b = bytes(c, {12, 45}, DType::kInt8, true);
      return scaled(c.b.matmul(bytes(c, {33, 12}, type, false), b), 1.0 / 256);
    };
    const auto with_residual = [&](Value* x) {
      x = c.b.apply(Op::kAdd, {scaled(bytes(c, {33, 45}, type, false), 0.5, 11), x});
      return c.b.apply(Op::kMax, {c.b.apply(Op::kAdd, {x, c.number(-20)}), c.number(-2)});
    };
    const double infinity = std::numeric_limits<double>::infinity();
    Value* odd = c.input(test::tensor(DType::kFloat32, {3, 1}, {std::nan(""), infinity, 1e30}));
    c.check({to_bytes(product(), 7), to_bytes(with_residual(product()), 3),
             to_bytes(with_residual(scaled(to_bytes(product(), 100), 0.25, 100)), 0),
             to_bytes(c.b.matmul(odd, c.weight({1, 20})), 9),
             c.b.pool(bytes(c, {1, 5, 6, 19}, type, false),
                      {ir::Pool::Kind::kMax, window_of({3, 3}, {2, 2}, {1, 1}, {1, 1})})},
            0);
  }
}

TEST(Bytes, PoolsFourChannelsAtATime) {
  const ir::Pool pool{ir::Pool::Kind::kMax, window_of({3, 2}, {2, 1}, {1, 1}, {1, 0})};
  for (const DType type : {DType::kUint8, DType::kInt8}) {
    Case c;
    Value* planes = c.b.transpose(bytes(c, {1, 8, 3, 4}, type, false), {0, 2, 3, 1});
    c.check({c.b.pool(bytes(c, {1, 3, 13, 36}, type, false), pool), c.b.pool(planes, pool)}, 0);
    EXPECT_THAT(c.tactics(), testing::Not(HasSubstr("in float32")));
  }
}

TEST(QuantizedMatMul, MatchesForEachTypeAndBlock) {
  for (const DType type : {DType::kUint4, DType::kInt4, DType::kUint8, DType::kInt8}) {
    for (const Sizes& size : {Sizes{64, 50, 32}, {75, 9, 16}, {1100, 27, 1100}, {640, 3, 128}}) {
      const auto [depth, columns, block] = std::array{size[0], size[1], size[2]};
      const double range = 1 << bit_width(type);
      const double least = is_signed(type) ? -range / 2 : 0;
      const Sizes blocks{columns, (depth + block - 1) / block};
      Case c;
      const Tensor codes = test::random_tensor(type, {columns, depth}, 1, least, least + range - 1);
      const Tensor zeros = test::random_tensor(DType::kFloat32, blocks, 2, least, least + range);
      std::vector<Value*> outputs;
      for (const std::int64_t rows : {1, 3, 7}) {
        const ir::Node& product =
            c.b.add(ir::QuantizedMatMul{block},
                    {c.input({1, rows, depth}), rows == 3 ? c.input(codes) : c.b.constant(codes),
                     c.weight(blocks, 0.1), c.b.constant(zeros)},
                    {{DType::kFloat32, {1, rows, columns}}});
        outputs.push_back(c.b.apply(Op::kAbs, {c.plus_bias(product.output())}));
      }
      c.check(outputs, 4e-6);
    }
  }
}

TEST(NarrowFloats, ComputeInFloat32) {
  constexpr DType kHalf = DType::kFloat16;
  Case c;
  Value* x = c.input({2, 6, 7, 8}, kHalf);
  const ir::Window window = window_of({3, 3}, {1, 1}, {1, 1}, {1, 1});
  c.check({c.plus_bias(c.b.matmul(x, c.weight({8, 5}, 1, kHalf))),
           c.b.matmul(x, c.input({1, 6, 8, 3}, kHalf)),
           c.b.conv(x, c.weight({4, 3, 3, 8}, 1, kHalf), {window}),
           c.b.pool(x, {ir::Pool::Kind::kMean, window}), c.b.softmax(x), c.b.normalize(x, {1e-5F}),
           c.b.reduce(x, {ir::Reduce::Kind::kSum, {1}}),
           c.b.attention(x, x, x, c.input({2, 1, 1, 7}, kHalf), {0.3F})},
          1e-3);
}

/// One to three axes, with every size, stride, dilation and padding drawn at random.
ir::Window random_window(test::Random& random, Sizes& input) {
  ir::Window window;
  input = {random.integer(1, 2)};
  const std::int64_t axes = random.integer(1, 3);
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    const std::int64_t size = random.integer(0, 2) == 0 ? 3 : random.integer(1, 5 - axes + 1);
    const std::int64_t dilation = random.integer(0, 3) == 0 ? 2 : 1;
    window.size.push_back(size);
    window.strides.push_back(random.integer(1, 2));
    window.dilations.push_back(dilation);
    window.pad_before.emplace_back(random.integer(0, size - 1));
    window.pad_after.emplace_back(random.integer(0, size - 1));
    input.push_back((size - 1) * dilation + random.integer(2, axis + 1 == axes ? 25 : 4));
  }
  return window;
}

/// Half the time, a view of an array whose channels come first.
Value* random_image(Case& c, test::Random& random, Sizes shape, std::int64_t channels) {
  if (random.integer(0, 1) == 0) {
    shape.push_back(channels);
    return c.input(shape);
  }
  shape.insert(shape.begin() + 1, channels);
  std::vector<int> order{0};
  for (int axis = 2; axis < std::ssize(shape); ++axis) order.push_back(axis);
  order.push_back(1);
  return c.b.transpose(c.input(shape), order);
}

TEST(Conv, MatchesOnRandomWindows) {
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    test::Random random(seed);
    Case c;
    Sizes shape;
    const ir::Window window = random_window(random, shape);
    const bool depthwise = seed % 2 == 0;
    const std::int64_t groups = depthwise ? random.integer(2, 37) : random.integer(1, 3);
    const std::int64_t channels = depthwise ? 1 : random.integer(1, 9);
    Sizes weights = window.size;
    weights.insert(weights.begin(), groups * (depthwise ? 1 : random.integer(1, 35)));
    weights.push_back(channels);
    Value* x = random_image(c, random, shape, groups * channels);
    Value* y = c.b.conv(x, seed % 5 == 0 ? c.input(weights) : c.weight(weights), {window, groups});
    y = c.clamp(c.plus_bias(y), -1, 2);
    c.check({seed % 3 == 0 ? c.b.apply(Op::kTanh, {y}) : y});
  }
}

TEST(Bytes, ConvIsExact) {
  for (int seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    test::Random random(seed);
    Case c;
    Sizes shape;
    const ir::Window window = random_window(random, shape);
    const bool depthwise = seed % 4 == 3;
    const DType type = seed % 3 == 0 ? DType::kInt8 : DType::kUint8;
    const std::int64_t groups = depthwise ? 19 : random.integer(1, 2);
    const std::int64_t channels = depthwise ? 1 : seed % 2 == 0 ? 8 : random.integer(1, 7);
    Sizes weights = window.size;
    weights.insert(weights.begin(), groups * (depthwise ? 1 : random.integer(1, 20)));
    weights.push_back(channels);
    shape.push_back(groups * channels);
    Value* sums = c.b.conv(bytes(c, shape, type, false), bytes(c, weights, DType::kInt8, true),
                           {window, groups});
    c.check({seed % 5 == 0 ? sums : requantize(c, sums, type, Op::kMul)}, 0);
  }
}

TEST(Conv, DepthwiseThreeByThree) {
  for (const std::int64_t stride : {1, 2}) {
    for (const std::int64_t side : {1, 2, 7, 12}) {
      Case c;
      Value* x = c.input({2, side + 1, side, 37});
      const auto conv = [&](std::int64_t before, std::int64_t after) {
        const ir::Window window = window_of({3, 3}, {stride, stride}, {1, before}, {1, after});
        return c.clamp(c.plus_bias(c.b.conv(x, c.weight({37, 3, 3, 1}), {window, 37})), 0, 1);
      };
      c.check({conv(1, 1), conv(0, 2), conv(2, 0), conv(3, 4)});
    }
  }
}

TEST(Conv, DepthwiseWideWindows) {
  for (const std::int64_t width : {2, 7, 19}) {
    Case c;
    Value* x = c.input({1, 4, width, 19});
    std::vector<Value*> outputs;
    for (const Sizes& form : {Sizes{5, 1, 1}, {5, 2, 1}, {7, 1, 1}, {5, 1, 2}, {3, 1, 3}}) {
      const std::int64_t size = form[0];
      const std::int64_t reach = (size - 1) * form[2];
      const ir::Window window =
          window_of({3, size}, {1, form[1]}, {1, reach / 2}, {1, reach / 2 + 1}, {1, form[2]});
      outputs.push_back(
          c.clamp(c.plus_bias(c.b.conv(x, c.weight({19, 3, size, 1}), {window, 19})), 0, 1));
    }
    c.check(outputs);
  }
}

TEST(Bytes, WinogradIsExactAtTheExtremes) {
  const ir::Window window = window_of({3, 3}, {1, 1}, {1, 1}, {1, 0});
  for (const std::int64_t channels : {33, 114, 116}) {
    const DType type = channels == 33 ? DType::kInt8 : DType::kUint8;
    const Sizes image{1, 16, 13, channels};
    const Sizes weights{17, 3, 3, channels};
    Case c;
    const auto random = [&] {
      return c.b.conv(bytes(c, image, type, false), bytes(c, weights, DType::kInt8, true),
                      {window});
    };
    Value* lowest = c.b.constant(test::random_tensor(DType::kInt8, weights, 1, -128, -128));
    c.check({channels == 33 ? requantize(c, random(), type, Op::kMul) : random(),
             c.b.conv(c.input(image, DType::kUint8, 255, 255), lowest, {window})},
            0);
  }
}

TEST(Conv, SplitsADeepSum) {
  Case c;
  const ir::Window window = window_of({3, 2}, {2, 1}, {1, 1}, {1, 0});
  c.check({c.plus_bias(c.b.conv(c.input({1, 7, 5, 301}), c.weight({70, 3, 2, 301}), {window})),
           c.plus_bias(c.b.conv(c.input({1, 7, 5, 1500}), c.weight({20, 3, 2, 1500}), {window}))});
}

TEST(Conv, PutsVectorsAlongTheSumForFewOutputs) {
  const ir::Window window = window_of({2, 3}, {1, 2}, {1, 1}, {0, 1});
  const ir::Window sparse = window_of({3, 3}, {1, 1}, {4, 4}, {4, 4}, {4, 4});
  const ir::Window pointwise = window_of({1, 1}, {1, 1}, {0, 0}, {0, 0});
  for (const std::int64_t columns : {1, 2, 3, 4}) {
    Case c;
    Value* x = c.input({1, 2, 7, 32});
    Value* few = c.b.conv(x, c.weight({columns, 1, 1, 32}), {pointwise});
    c.check({c.clamp(c.plus_bias(c.b.conv(x, c.weight({columns, 2, 3, 32}), {window})), -1, 2),
             c.b.conv(x, c.weight({2 * columns, 2, 3, 16}), {window, 2}),
             c.plus_bias(c.b.conv(x, c.weight({columns, 3, 3, 32}), {sparse})),
             c.b.conv(few, c.weight({columns, 2, 3, 1}), {window, columns}),
             c.b.conv_transpose(x, c.weight({columns, 2, 3, 32}), {window}, {2, 13}),
             c.b.matmul(c.input({2, 1, 48}), c.input({2, 48, columns}))});
  }
  Case c;
  c.check({c.plus_bias(c.b.matmul(c.input({9, 5600}), c.weight({5600, 2})))}, 4e-6);
}

TEST(Conv, SkipsTapsInThePadding) {
  test::Random random(1);
  for (const std::int64_t stride : {1, 2}) {
    Case c;
    Value* x = random_image(c, random, {2, 3, 7 * stride}, 32);
    const auto conv = [&](std::int64_t gap) {
      const ir::Window window = window_of({3, 3}, {1, stride}, {2, gap}, {2, gap}, {2, gap});
      return c.plus_bias(c.b.conv(x, c.weight({27, 3, 3, 32}), {window}));
    };
    const ir::Window causal = window_of({3}, {stride}, {18}, {0}, {9});
    c.check({c.clamp(c.b.apply(Op::kAdd, {conv(5), c.input({2, 3, 7, 27})}), -1, 2),
             c.b.apply(Op::kAbs, {conv(20)}),
             c.b.conv(c.input({1, 12, 33}), c.input({5, 3, 33}), {causal})});
  }
}

TEST(Conv, UsesWinogradWhereItPays) {
  for (const Sizes& size : {Sizes{2, 23, 25, 37, 70}, {1, 13, 14, 90, 140}}) {
    Case c;
    Value* x = c.input({size[0], size[1], size[2], size[3]});
    const auto conv = [&](Sizes before, Sizes after) {
      const ir::Window window = window_of({3, 3}, {1, 1}, before, after);
      return c.plus_bias(c.b.conv(x, c.weight({size[4], 3, 3, size[3]}, 0.1), {window}));
    };
    Value* residual = c.input({size[0], size[1], size[2], size[4]});
    c.check({c.clamp(c.b.apply(Op::kAdd, {conv({1, 1}, {1, 1}), residual}), 0, 1),
             c.b.apply(Op::kGelu, {conv({0, 2}, {1, 0})})},
            1e-5);
    EXPECT_THAT(c.tactics(), HasSubstr("Winograd"));
  }
}

TEST(Conv, UsesWinogradOnTheFramesOfAVideo) {
  Case c;
  Value* x = c.b.transpose(c.input({3, 2, 8, 8, 16}), {1, 0, 2, 3, 4});
  const ir::Window window = window_of({1, 3, 3}, {1, 1, 1}, {0, 1, 2}, {0, 1, 0});
  c.check({c.plus_bias(c.b.conv(x, c.weight({17, 1, 3, 3, 16}, 0.1), {window}))}, 1e-5);
  EXPECT_THAT(c.tactics(), HasSubstr("Winograd"));
}

TEST(Conv, FusesASeparableBlock) {
  for (int seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    test::Random random(seed);
    const auto pick = [&](std::int64_t least, std::int64_t most) {
      return random.integer(least, most);
    };
    Case c;
    const std::int64_t narrow = pick(1, 9);
    const std::int64_t wide = pick(2, seed % 3 == 0 ? 140 : 20);
    const auto activate = [&](Value* x) {
      x = c.plus_bias(x);
      return seed % 4 == 0 ? c.b.apply(Op::kMul, {x, c.b.apply(Op::kSigmoid, {x})})
                           : c.clamp(x, 0, 6);
    };
    const ir::Window pointwise = window_of({1, 1}, {1, 1}, {0, 0}, {0, 0});
    const ir::Window first = seed % 5 == 0 ? window_of({3, 3}, {2, 1}, {1, 1}, {1, 1}) : pointwise;
    const std::int64_t size = seed % 2 == 0 ? 3 : pick(1, 5);
    const ir::Window filter =
        window_of({size, size}, {pick(1, 3), pick(1, 2)}, {pick(0, size + 1), size / 2},
                  {size, size / 2}, {pick(1, 2), 1});
    Value* x = random_image(c, random, {pick(1, 2), pick(9, 30), pick(2, 60)}, narrow);
    x = activate(c.b.conv(x, c.weight({wide, first.size[0], first.size[1], narrow}), {first}));
    x = activate(c.b.conv(x, c.weight({wide, size, size, 1}), {filter, wide}));
    if (seed % 7 != 0)
      x = c.plus_bias(c.b.conv(x, c.weight({pick(1, 70), 1, 1, wide}), {pointwise}));
    c.check({x});
    EXPECT_THAT(c.tactics(), HasSubstr("separable block"));
  }
}

TEST(Bytes, FusesASeparableBlock) {
  for (const DType type : {DType::kUint8, DType::kInt8}) {
    Case c;
    const auto with = [&](Op op, Value* x, double y) { return c.b.apply(op, {x, c.number(y)}); };
    const auto to_bytes = [&](Value* x) {
      return c.b.cast(with(Op::kAdd, c.b.apply(Op::kRound, {x}), 9), type);
    };
    const auto rounded_conv = [&](std::int64_t size, std::int64_t channels) {
      Value* x = c.b.conv(bytes(c, {2, 13, 21, channels}, type, false),
                          bytes(c, {37, size, size, channels}, DType::kInt8, true),
                          {window_of({size, size}, {1, 1}, {0, 0}, {0, 0})});
      x = c.b.apply(Op::kSub, {x, c.weight({37}, 999, DType::kInt32)});
      x = to_bytes(c.b.apply(Op::kMul, {c.b.cast(x, DType::kFloat32), c.weight({37}, 3e-3)}));
      return with(Op::kMul, with(Op::kSub, c.b.cast(x, DType::kFloat32), 9), 0.5);
    };
    // Whole weights keep the sums of floats exact.
    Value* filter = c.b.constant(
        convert(test::random_tensor(DType::kInt8, {37, 3, 3, 1}, 1, -3, 3), DType::kFloat32));
    Value* x =
        c.b.conv(rounded_conv(1, 6), filter, {window_of({3, 3}, {1, 2}, {1, 1}, {1, 1}), 37});
    c.check({to_bytes(with(Op::kDiv, x, 3)), rounded_conv(3, 32)}, 0);
    EXPECT_THAT(c.tactics(), HasSubstr("separable block"));
  }
}

TEST(ConvTranspose, MatchesOnRandomWindows) {
  for (int seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    test::Random random(seed);
    Case c;
    Sizes shape;
    const ir::Window window = random_window(random, shape);
    const std::int64_t groups = random.integer(1, 2);
    const std::int64_t channels = random.integer(1, 5);
    Sizes weights = window.size;
    weights.insert(weights.begin(), groups * random.integer(1, window.size.size() == 1 ? 150 : 9));
    weights.push_back(channels);
    Shape spatial;
    for (std::size_t axis = 0; axis < window.size.size(); ++axis) {
      spatial.emplace_back(shape[axis + 1] * window.strides[axis] + random.integer(-1, 3));
    }
    Value* x = random_image(c, random, shape, groups * channels);
    c.check({c.plus_bias(c.b.conv_transpose(x, c.weight(weights), {window, groups}, spatial))});
  }
}

TEST(Pool, MatchesOnRandomWindows) {
  using Kind = ir::Pool::Kind;
  for (int seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    test::Random random(seed);
    Case c;
    Sizes shape;
    const ir::Window window = random_window(random, shape);
    Value* x = random_image(c, random, shape, random.integer(1, 40));
    std::vector<Value*> outputs;
    for (const Kind kind : {Kind::kMax, Kind::kMean, Kind::kMeanWithPadding}) {
      outputs.push_back(c.b.pool(x, {kind, window}, seed % 2 == 0));
    }
    c.check(outputs);
  }
}

TEST(Attention, MatchesOnStridedHeads) {
  for (const Sizes& size : {Sizes{1, 70, 64}, {2, 5, 7}, {53, 53, 20}, {101, 130, 72}}) {
    const std::int64_t queries = size[0], keys = size[1], depth = size[2];
    Case c;
    Value* q = c.b.transpose(c.input({2, queries, 4, depth}), {0, 2, 1, 3});
    Value* k = c.b.transpose(c.input({2, keys, 2, depth}), {0, 2, 1, 3});
    Value* v = c.input({2, 2, keys, depth + 3});
    const auto turned = [&](std::int64_t length) {
      return c.b.transpose(c.input({1, 1, depth, length}), {0, 1, 3, 2});
    };
    c.check({c.b.attention(q, k, v, nullptr, {0.4F}),
             c.b.attention(q, k, v, c.input({2, 1, 1, keys}), {0.4F}),
             c.b.attention(q, k, v, c.input({1, 4, queries, 1}), {0.4F}),
             c.b.attention(q, k, v, c.input({1, 1, queries, keys}),
                           {0.4F, false, true, keys - queries}),
             c.b.attention(q, k, v, nullptr, {0.4F, true, true, -1}),
             c.b.attention(q, k, v, nullptr, {0.4F, false, true, -1}),
             c.b.attention(turned(queries), turned(keys), turned(keys), nullptr, {0.4F})});
  }
}

TEST(Attention, MaskedRowsGiveZerosOrNan) {
  Case c;
  Value* x = c.input({1, 2, 3, 8});
  const double off = -std::numeric_limits<double>::infinity();
  Value* mask =
      c.input(test::tensor(DType::kFloat32, {1, 1, 3, 3}, {0, off, 0, off, off, off, 0, 0, 0}));
  c.check({c.b.attention(x, x, x, mask, {1, true}), c.b.attention(x, x, x, mask, {1, false})});
}

std::vector<Value*> recurrent(Case& c, ir::Recurrent options, const Sizes& size, Value* lengths,
                              bool has_peepholes = false) {
  using Cell = ir::Recurrent::Cell;
  const auto [steps, batch, directions, hidden] = std::array{size[0], size[1], size[2], size[3]};
  const std::int64_t gates = options.cell == Cell::kLstm ? 4 : options.cell == Cell::kGru ? 3 : 1;
  std::vector<Value*> inputs{c.input({steps, batch, directions, gates * hidden}),
                             c.weight({directions, gates * hidden, hidden}, 1 / std::sqrt(hidden)),
                             c.input({directions, batch, hidden})};
  if (options.cell == Cell::kLstm) inputs.push_back(c.input({directions, batch, hidden}));
  if (options.cell == Cell::kGru) inputs.push_back(c.weight({directions, hidden}));
  if (lengths != nullptr) {
    inputs.resize(4);
    inputs.push_back(lengths);
  }
  if (has_peepholes) inputs.push_back(c.weight({directions, 3 * hidden}));
  std::vector<Value*> outputs;
  for (const auto& output : c.b.recurrent(inputs, options).outputs) outputs.push_back(output.get());
  return outputs;
}

TEST(Recurrent, MatchesForEachCell) {
  using Cell = ir::Recurrent::Cell;
  const ir::Recurrent cells[] = {{Cell::kTanh},
                                 {Cell::kRelu, true},
                                 {Cell::kLstm},
                                 {Cell::kGru, true},
                                 {Cell::kGru, false, false}};
  for (const Sizes& size : {Sizes{5, 1, 1, 203}, {4, 3, 2, 21}, {3, 13, 1, 70}, {0, 2, 1, 4}}) {
    for (ir::Recurrent options : cells) {
      options.reverse = options.reverse && size[2] == 1;
      Case c;
      c.check(recurrent(c, options, size, nullptr));
      c.check(recurrent(c, options, size, c.input({size[1]}, DType::kInt32, 0, size[0])));
    }
  }
}

TEST(Recurrent, MatchesWithEachActivationAndPeepholes) {
  using Cell = ir::Recurrent::Cell;
  constexpr int kKinds = 11;
  int kind = 0;
  for (ir::Recurrent options : {ir::Recurrent{Cell::kTanh},
                                {Cell::kLstm},
                                {.couples_gates = true},
                                {Cell::kGru},
                                {Cell::kGru, false, false}}) {
    for (std::size_t i = 0; i < 2 * usual_activations(options.cell).size(); ++i) {
      options.activations.push_back(
          {static_cast<ir::Activation::Kind>(kind++ % kKinds), 0.3F, 0.6F, 1.5F});
    }
    Case c;
    c.check(recurrent(c, options, {3, 2, 2, 21}, c.input({2}, DType::kInt32, 1, 3),
                      options.cell == Cell::kLstm));
  }
}

TEST(Recurrent, ReadsLargeWeightsByHalves) {
  Case c;
  c.check(recurrent(c, {ir::Recurrent::Cell::kLstm}, {4, 1, 2, 99}, nullptr));
}

TEST(Recurrent, RefusesALengthPastTheEnd) {
  Case c;
  Value* lengths = c.input(test::tensor(DType::kInt32, {1}, {9}));
  EXPECT_THAT(test::error_of([&] { c.run(recurrent(c, {}, {4, 1, 1, 8}, lengths)); }),
              HasSubstr("sequence length 9 is out of range; expected 0 to 4"));
}

}  // namespace
}  // namespace ingot::cpu
