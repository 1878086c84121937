// Every expected value here is worked out from the definition of its primitive.
#include "eval/eval.h"

#include <gmock/gmock.h>

#include "support/graphs.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

using ir::Op;
using ir::Value;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;
using enum DType;
using Numbers = std::vector<double>;
using Kind = ir::Reduce::Kind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr std::int64_t kLeast = std::numeric_limits<std::int64_t>::min();

auto near(const Numbers& expected) {
  return ::testing::Pointwise(::testing::DoubleNear(1e-6), expected);
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

class Eval : public ::testing::Test, public Sketch {
 protected:
  Value* given(std::vector<std::int64_t> shape, const Numbers& values, DType dtype = kFloat32) {
    return constant(tensor(dtype, std::move(shape), values));
  }
  Value* list(const Numbers& values, DType dtype = kFloat32) {
    return given({std::ssize(values)}, values, dtype);
  }
  static Tensor result(const Value* value) { return eval::try_constant(*value).value(); }
  static Numbers numbers(const Value* value) { return to_doubles(result(value)); }
  Numbers op(Op op, DType dtype, const Numbers& a, const Numbers& b = {}) {
    std::vector<Value*> operands{list(a, dtype)};
    if (!b.empty()) operands.push_back(list(b, dtype));
    return numbers(apply(op, operands));
  }
};

TEST_F(Eval, FloatOperations) {
  EXPECT_THAT(op(Op::kAdd, kFloat32, {1}, {0x1p-30}), ElementsAre(1));
  EXPECT_THAT(op(Op::kAdd, kFloat64, {1}, {0x1p-30}), ElementsAre(1 + 0x1p-30));
  EXPECT_THAT(op(Op::kRound, kFloat16, {0.5, 1.5, -2.5}), ElementsAre(0, 2, -2));
  EXPECT_THAT(op(Op::kMod, kFloat32, {-5, 5}, {3, -3}), ElementsAre(1, -1));
  EXPECT_THAT(op(Op::kRem, kFloat32, {-5, 5}, {3, -3}), ElementsAre(-2, 2));
  EXPECT_THAT(op(Op::kMin, kFloat32, {kNan, 1, 1}, {1, kNan, 2}), ElementsAre(IsNan(), IsNan(), 1));
  EXPECT_THAT(op(Op::kSign, kFloat32, {-3, 0, kNan}), ElementsAre(-1, 0, IsNan()));
  EXPECT_THAT(op(Op::kGelu, kFloat32, {1, -1}), near({0.8413447, -0.1586553}));
  EXPECT_THAT(op(Op::kSigmoid, kFloat32, {-1000, 0, 1000}), ElementsAre(0, 0.5, 1));
}

TEST_F(Eval, IntegersWrapAndNeverTrap) {
  EXPECT_THAT(op(Op::kAdd, kInt8, {127}, {1}), ElementsAre(-128));
  EXPECT_THAT(op(Op::kSub, kUint8, {0}, {1}), ElementsAre(255));
  EXPECT_THAT(op(Op::kDiv, kInt64, {-7, 7, kLeast}, {2, 0, -1}), ElementsAre(-3, 0, kLeast));
  EXPECT_THAT(op(Op::kMod, kInt64, {-7, 7, kLeast}, {2, 0, -1}), ElementsAre(1, 0, 0));
  EXPECT_THAT(op(Op::kPow, kInt32, {3, -1, 2}, {4, -3, -1}), ElementsAre(81, -1, 0));
  EXPECT_THAT(op(Op::kShiftLeft, kUint8, {129, 1}, {1, 8}), ElementsAre(2, 0));
  EXPECT_THAT(op(Op::kNot, kBool, {0, 1}), ElementsAre(1, 0));
  EXPECT_THAT(op(Op::kNot, kUint16, {1}), ElementsAre(65534));
  EXPECT_THAT(op(Op::kLess, kUint64, {1}, {0x1p63}), ElementsAre(1));
  EXPECT_THAT(to_integers(result(apply(Op::kAdd, {list({0x1p62}, kInt64), list({1}, kInt64)}))),
              ElementsAre((std::int64_t{1} << 62) + 1));
}

TEST_F(Eval, OnlyACastRoundsToANarrowFloat) {
  const auto add_one_twice = [&](bool round) {
    ir::Program program{{Op::kLoad}, ir::real_literal(kFloat32, 1), {Op::kAdd, kFloat32, {0, 1}}};
    program.push_back({Op::kCast, round ? kFloat16 : kFloat32, {2}});
    program.push_back({Op::kAdd, kFloat32, {3, 1}});
    return numbers(add(ir::Map{}, {list({2048}, kFloat16)}, {{kFloat16, {1}}}, program).output());
  };
  EXPECT_THAT(add_one_twice(false), ElementsAre(2050));
  EXPECT_THAT(add_one_twice(true), ElementsAre(2048));
}

TEST_F(Eval, BroadcastsAcrossTiles) {
  Value* rows = apply(Op::kMul, {iota(70, 0, 3), integer_scalar(kInt64, 3 * 37)});
  Value* middle = given({1, 3, 1}, {0, 37, 74}, kInt64);
  Value* sum = apply(Op::kAdd, {apply(Op::kAdd, {rows, iota(37, 2, 3)}), middle});
  EXPECT_EQ(numbers(sum), numbers(iota(70 * 3 * 37)));
}

TEST_F(Eval, FetchChecksPositions) {
  Value* data = given({2, 2}, {1, 2, 3, 4});
  const std::vector<Value*> positions{list({1, 0, 1}, kInt64), list({0, -1, 2}, kInt64)};
  EXPECT_THAT(numbers(fetch(data, positions, Op::kFetchOrZero)), ElementsAre(3, 0, 0));
  set_origins({{7, "lookup", "GatherND"}});
  EXPECT_EQ(error_of([&] { result(fetch(data, positions)); }),
            "node 7 'lookup' (GatherND): index -1 is out of range for axis 1 of shape [2, 2]");
}

TEST_F(Eval, MovesElements) {
  Value* x = given({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(numbers(transpose(x, {1, 0})), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(numbers(slice_axis(x, 1, 2, 2, -2)), ElementsAre(3, 1, 6, 4));
  EXPECT_THAT(numbers(broadcast(given({2, 1}, {1, 2}), {2, 2})), ElementsAre(1, 1, 2, 2));
  EXPECT_THAT(numbers(concat({given({2, 1}, {7, 8}), given({2, 0}, {}), x}, 1)),
              ElementsAre(7, 1, 2, 3, 8, 4, 5, 6));
  EXPECT_THAT(numbers(pad(given({1, 1}, {1}), scalar(kFloat32, 9), {{1, 0}, {0, 1}})),
              ElementsAre(9, 9, 1, 9));
  EXPECT_THAT(numbers(gather(x, list({-1, 0}, kInt32), 1)), ElementsAre(3, 1, 6, 4));
  EXPECT_THAT(error_of([&] { result(gather(x, list({3}, kInt64), 1)); }), HasSubstr("index 3"));
}

TEST_F(Eval, ScattersInOrder) {
  const auto scattered = [&](ir::Combine combine, double position) {
    return numbers(scatter(list({1, 2}), list({5, 3}), {list({1, position}, kInt64)}, combine));
  };
  EXPECT_THAT(scattered(ir::Combine::kReplace, 1), ElementsAre(1, 3));
  EXPECT_THAT(scattered(ir::Combine::kSum, 1), ElementsAre(1, 10));
  EXPECT_THAT(scattered(ir::Combine::kMax, 0), ElementsAre(3, 5));
  EXPECT_THAT(error_of([&] { scattered(ir::Combine::kSum, 2); }), HasSubstr("index 2"));
}

TEST_F(Eval, MovesAndComparesStrings) {
  const Tensor words(kString, {2});
  elements<std::string>(words)[0] = "a string too long to be stored inside its object";
  Value* x = constant(words);
  Value* first = gather(concat({x, x}, 0), list({2}, kInt64), 0);
  Value* same = apply(Op::kEqual, {x, first});
  EXPECT_THAT(numbers(same), ElementsAre(1, 0));
  EXPECT_TRUE(is_close(result(apply(Op::kSelect, {same, first, x})), words));
}

TEST_F(Eval, Reduces) {
  Value* x = given({2, 3}, {1, 5, 5, 4, 2, 2});
  EXPECT_THAT(numbers(reduce(x, {Kind::kSum, {0}})), ElementsAre(5, 7, 7));
  EXPECT_THAT(numbers(reduce(x, {Kind::kProduct, {0, 1}})), ElementsAre(400));
  EXPECT_THAT(numbers(reduce(x, {Kind::kArgMax, {1}})), ElementsAre(1, 0));
  EXPECT_THAT(numbers(reduce(x, {Kind::kArgMin, {1}, true})), ElementsAre(0, 2));
  EXPECT_THAT(numbers(reduce(list({-3, -4}, kInt32), {Kind::kMean, {0}})), ElementsAre(-3));
  EXPECT_THAT(numbers(reduce(list({1, kNan, 2}), {Kind::kMax, {0}})), ElementsAre(IsNan()));
  EXPECT_THAT(numbers(reduce(list({}), {Kind::kMax, {0}})), ElementsAre(-kInfinity));
  EXPECT_THAT(numbers(reduce(list({}, kInt8), {Kind::kMin, {0}})), ElementsAre(127));
  EXPECT_THAT(numbers(reduce(list({}, kBool), {Kind::kMax, {0}})), ElementsAre(0));
  EXPECT_THAT(numbers(cumsum(x)), ElementsAre(1, 6, 11, 4, 6, 8));
  EXPECT_THAT(numbers(top_k(x, 2, true).output(1)), ElementsAre(1, 2, 0, 1));
  EXPECT_THAT(numbers(top_k(x, 1, false).output(0)), ElementsAre(1, 2));
}

TEST_F(Eval, NormalizesRows) {
  EXPECT_THAT(numbers(softmax(list({1000, 1000, -kInfinity}))), ElementsAre(0.5, 0.5, 0));
  EXPECT_THAT(numbers(softmax(list({0, std::log(3)}), true)),
              near({std::log(0.25), std::log(0.75)}));
  EXPECT_THAT(numbers(normalize(list({1, 3}), {3, true})), ElementsAre(-0.5, 0.5));
  EXPECT_THAT(numbers(normalize(list({1, 7}), {0, false})), near({0.2, 1.4}));
}

TEST_F(Eval, MultipliesMatrices) {
  Value* a = given({2, 1, 2}, {1, 2, 3, 4});
  Value* b = given({2, 2}, {1, 10, 100, 1000});
  EXPECT_THAT(numbers(matmul(a, b)), ElementsAre(201, 2010, 403, 4030));
  EXPECT_THAT(numbers(matmul(b, reshape(a, {2, 2, 1}))), ElementsAre(21, 2100, 43, 4300));
  EXPECT_THAT(numbers(matmul(given({1, 0}, {}), given({0, 2}, {}))), ElementsAre(0, 0));
  EXPECT_THAT(numbers(matmul(list({255, 255}, kUint8), list({-128, -128}, kInt8))),
              ElementsAre(-65280));
  const ir::Program add_bias{
      {Op::kResult}, {.op = Op::kLoad, .slot = 2}, {Op::kAdd, kFloat32, {0, 1}}};
  EXPECT_THAT(
      numbers(add(ir::MatMul{}, {a, b, given({1, 1, 2}, {1, 2})}, {a->type()}, add_bias).output()),
      ElementsAre(202, 2012, 404, 4032));
}

TEST_F(Eval, SlidesWindows) {
  Value* x = given({1, 4, 1}, {1, 2, 3, 4});
  Value* w = given({1, 2, 1}, {1, 10});
  EXPECT_THAT(numbers(conv(x, w, {{{2}, {1}, {2}, {1}, {0}}})), ElementsAre(20, 31, 42));
  EXPECT_THAT(numbers(conv(reshape(x, {1, 2, 2}), given({4, 1, 1}, {1, 2, 3, 4}),
                           {{{1}, {1}, {1}, {0}, {0}}, 2})),
              ElementsAre(1, 2, 6, 8, 3, 6, 12, 16));
  EXPECT_THAT(numbers(conv_transpose(x, w, {{{2}, {1}, {1}, {1}, {0}}}, {5})),
              ElementsAre(12, 23, 34, 40, 0));
  const ir::Window window{{3}, {2}, {1}, {1}, {1}};
  EXPECT_THAT(numbers(pool(x, {ir::Pool::Kind::kMax, window})), ElementsAre(2, 4));
  EXPECT_THAT(numbers(pool(x, {ir::Pool::Kind::kMean, window}, true)), ElementsAre(1.5, 3, 4));
  EXPECT_THAT(numbers(pool(x, {ir::Pool::Kind::kMeanWithPadding, window}, true)),
              ElementsAre(1, 3, 2));
}

TEST_F(Eval, AttentionIsItsDecomposition) {
  const auto random = [&](std::vector<std::int64_t> shape) {
    return constant(random_tensor(kFloat32, std::move(shape), graph().nodes.size()));
  };
  Value* q = random({2, 4, 3, 5});
  Value* k = random({2, 2, 6, 5});
  Value* v = random({2, 2, 6, 7});
  Value* bias = random({2, 1, 1, 6});
  Value* groups = list({0, 0, 1, 1}, kInt64);
  Value* products = matmul(q, transpose(gather(k, groups, 1), {0, 1, 3, 2}));
  Value* scores = apply(Op::kAdd, {apply(Op::kMul, {products, scalar(kFloat32, 0.5)}), bias});
  EXPECT_TRUE(is_close(
      result(attention(q, k, v, bias, {0.5})),
      result(transpose(matmul(softmax(scores), gather(v, groups, 1)), {0, 2, 1, 3})), 1e-6));
}

TEST_F(Eval, AttentionMasksTheFuture) {
  Value* zeros = given({1, 1, 3, 1}, {0, 0, 0});
  Value* v = given({1, 1, 3, 1}, {2, 4, 9});
  EXPECT_THAT(numbers(attention(zeros, zeros, v, nullptr, {1, true, true, -1})),
              ElementsAre(0, 2, 3));
}

TEST_F(Eval, RecurrentRowsStopAtTheirLength) {
  // Each state is the gate plus ten times the last state.
  const ir::Node& node =
      recurrent({given({3, 1, 2, 1}, {1, 1, 2, 2, 3, 3}), given({2, 1, 1}, {10, 10}),
                 given({2, 1, 1}, {0, 0}), nullptr, list({2}, kInt32)},
                {ir::Recurrent::Cell::kRelu});
  EXPECT_THAT(numbers(node.output(0)), ElementsAre(1, 21, 12, 2, 0, 0));
  EXPECT_THAT(numbers(node.output(1)), ElementsAre(12, 21));
}

TEST_F(Eval, GatedCellsUseTheOrderOfOnnx) {
  Value* half = given({1, 1, 1}, {0.5});
  const ir::Node& lstm = recurrent(
      {given({1, 1, 1, 4}, {1, 2, 3, 0}), given({1, 4, 1}, {0, 0, 0, 1}), half, half}, {});
  const double cell = sigmoid(3) * 0.5 + sigmoid(1) * std::tanh(0.5);
  EXPECT_THAT(numbers(lstm.output(2)), near({cell}));
  EXPECT_THAT(numbers(lstm.output(1)), near({sigmoid(2) * std::tanh(cell)}));
  for (const bool after : {true, false}) {
    const ir::Node& gru = recurrent(
        {given({1, 1, 1, 3}, {1, 2, -1}), given({1, 3, 1}, {0, 0, 1}), half, given({1, 1}, {0.25})},
        {ir::Recurrent::Cell::kGru, false, after});
    const double candidate = std::tanh(-1 + (after ? sigmoid(2) * 0.75 : sigmoid(2) * 0.5 + 0.25));
    EXPECT_THAT(numbers(gru.output(1)), near({(1 - sigmoid(1)) * candidate + sigmoid(1) * 0.5}));
  }
}

TEST_F(Eval, BindsAndChecksSizes) {
  const Dim n = input_size("n");
  Value* x = input(kFloat32, {n});
  const Dim length = read_sizes(input(kInt64, {1}), {})[0];
  require(less(length, n), "{} is not below {}", {length, n});
  graph().outputs = {slice_axis(x, 0, 0, length), sizes(kInt64, {1}, {n * 2})};
  const auto run = [&](double wanted, DType dtype = kInt64) {
    return eval::run_graph(graph(),
                           {{tensor(kFloat32, {3}, {7, 8, 9}), tensor(dtype, {1}, {wanted})}});
  };
  EXPECT_THAT(to_doubles(run(2)[0]), ElementsAre(7, 8));
  EXPECT_THAT(to_doubles(run(2)[1]), ElementsAre(6));
  EXPECT_THAT(error_of([&] { run(5); }), HasSubstr("5 is not below 3"));
  EXPECT_THAT(error_of([&] { run(-1); }), HasSubstr("is -1; expected at least 0"));
  EXPECT_EQ(error_of([&] { run(1, kInt32); }), "input 1 is int32[1]; expected int64[1]");
  EXPECT_FALSE(eval::try_constant(*graph().outputs[1]));
}

TEST_F(Eval, ChecksOpaqueResultsAndNeverFoldsRandomOnes) {
  const auto two = [](std::span<const Tensor>, const SymbolValues&) {
    return std::vector{Tensor(kFloat32, {2})};
  };
  EXPECT_FALSE(
      eval::try_constant(*add(ir::Opaque{"Noise", two, false}, {}, {{kFloat32, {2}}}).output()));
  EXPECT_THAT(
      error_of([&] { result(add(ir::Opaque{"Short", two}, {}, {{kFloat32, {3}}}).output()); }),
      HasSubstr("is float32[2]; expected float32[3]"));
}

TEST_F(Eval, FoldsALongChainWithoutRecursion) {
  Value* x = list({0});
  Value* one = list({1});
  for (int i = 0; i < 50'000; ++i) x = apply(Op::kAdd, {x, one});
  EXPECT_THAT(numbers(x), ElementsAre(50'000));
}

TEST(Control, RunsTheBranchTaken) {
  const Sketch g = branching_graph(tensor(kFloat32, {4, 4}, Numbers(16, 1)));
  const auto run = [&](double flag) {
    const Tensor x = tensor(kFloat32, {2, 4}, {1, 2, 3, 4, 0, 0, 0, 1});
    return to_doubles(eval::run_graph(g.graph(), {{tensor(kBool, {}, {flag}), x}})[0]);
  };
  EXPECT_THAT(run(1), ElementsAre(10, 10, 10, 10, 1, 1, 1, 1));
  EXPECT_THAT(run(0), ElementsAre(1, 2, 3, 4));
}

TEST(Control, LoopsUntilTheLimitOrTheCondition) {
  const Sketch g = growing_loop_graph();
  const auto run = [&](double limit, int output) {
    const std::vector inputs{tensor(kInt64, {}, {limit}), tensor(kFloat32, {1}, {5}),
                             tensor(kFloat32, {}, {8})};
    return to_doubles(eval::run_graph(g.graph(), inputs)[output]);
  };
  EXPECT_THAT(run(100, 0), ElementsAre(5, 0, 1, 2));
  EXPECT_THAT(run(100, 1), ElementsAre(5, 6, 8));
  EXPECT_THAT(run(1, 0), ElementsAre(5, 0));
  EXPECT_THAT(run(0, 0), ElementsAre(5));
  EXPECT_THAT(run(0, 1), ElementsAre());
}

}  // namespace
}  // namespace ingot::test
