// Maps, data movement, reductions and the kernels on rows.
#include <gmock/gmock.h>

#include "cpu/case.h"

namespace ingot::cpu {
namespace {

using testing::HasSubstr;
using Kind = ir::Reduce::Kind;

constexpr double kInf = std::numeric_limits<double>::infinity();
const double kNan = std::nan("");

Tensor floats(const std::vector<double>& values) {
  return test::tensor(DType::kFloat32, {std::ssize(values)}, values);
}

TEST(Map, ComputesEachFloatOperation) {
  for (auto op = Op::kNeg; op <= Op::kLessEqual; op = static_cast<Op>(static_cast<int>(op) + 1)) {
    if (op == Op::kNot || op == Op::kFinite || (op >= Op::kAnd && op <= Op::kShiftRight)) continue;
    SCOPED_TRACE(name_of(op));
    Case c;
    std::vector<Value*> ordinary{c.input({7, 37}, DType::kFloat32, -3, 3), c.input({7, 1})};
    Value* edges = c.input(floats({0, 0.5, -0.5, 1.5, 2.5, -1, 1, -20, kInf, -kInf, kNan}));
    std::vector<Value*> special{edges, c.b.reshape(edges, {11, 1})};
    ordinary.resize(ir::arity_of(op));
    special.resize(ir::arity_of(op));
    c.check({c.b.apply(op, ordinary), c.b.apply(op, special)});
  }
}

TEST(Map, KeepsEachElementOfAFunctionAccurate) {
  struct Function {
    Op op;
    double (*exact)(double);
    /// Below this size, the error is absolute.
    double floor;
  };
  const Function functions[] = {
      {Op::kExp, [](double x) { return std::exp(x); }, 1e-38},
      {Op::kLog, [](double x) { return std::log(x); }, 1e-30},
      {Op::kExpm1, [](double x) { return std::expm1(x); }, 1e-38},
      {Op::kLog1p, [](double x) { return std::log1p(x); }, 1e-38},
      {Op::kSin, [](double x) { return std::sin(x); }, 1e-6},
      {Op::kCos, [](double x) { return std::cos(x); }, 1e-6},
      {Op::kTanh, [](double x) { return std::tanh(x); }, 1e-38},
      {Op::kErf, [](double x) { return std::erf(x); }, 1e-38},
      {Op::kSigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, 1e-30},
      {Op::kGelu, [](double x) { return x * std::erfc(-x / std::sqrt(2)) / 2; }, 0.5}};
  std::vector<double> points{1e-40, 1e30, -1e30, 19999, -12345.6, 54321};
  for (double x = 1e-6; x < 110; x *= 1.003) points.insert(points.end(), {x, -x});
  points = to_doubles(floats(points));
  for (const Function& function : functions) {
    for (const Target target : supported_targets()) {
      Case c;
      const Tensor result = c.run({c.b.apply(function.op, {c.input(floats(points))})}, target)[0];
      for (std::size_t i = 0; i < points.size(); ++i) {
        const double exact = static_cast<float>(function.exact(points[i]));
        const double actual = elements<float>(result)[i];
        if (actual == exact || (std::isnan(actual) && std::isnan(exact))) continue;
        ASSERT_NEAR(actual, exact, 1e-6 * std::max(std::abs(exact), function.floor))
            << name_of(function.op) << " of " << points[i] << " on " << name_of(target);
      }
    }
  }
}

TEST(Map, ComputesCommonRunsInOnePass) {
  Case c;
  std::vector<Value*> outputs;
  for (Value* x : {c.input({7, 37}, DType::kFloat32, -9, 9),
                   c.input(floats({0, -0.0, 0.5, -1, 4, kInf, -kInf, kNan})),
                   c.input(floats({-1e38, -100, 1}))}) {
    const auto with = [&](Op op, Value* a, double b) { return c.b.apply(op, {a, c.number(b)}); };
    Value* ramp = c.clamp(with(Op::kAdd, with(Op::kMul, x, 0.2), 0.5), 0, 1);
    outputs.insert(
        outputs.end(),
        {ramp, c.b.apply(Op::kMul, {x, c.b.apply(Op::kSigmoid, {x})}),
         c.b.apply(Op::kMul, {c.clamp(with(Op::kAdd, with(Op::kMul, x, 0.3), 0.5), 0, 1), x})});
    for (const double exponent : {2.0, 3.0, 0.5, -0.75, 5.0})
      outputs.push_back(with(Op::kPow, x, exponent));
  }
  c.check(outputs);
}

TEST(Scatter, AppliesUpdatesInOrder) {
  using ir::Combine;
  for (const DType type : {DType::kFloat32, DType::kInt32, DType::kInt64, DType::kUint8}) {
    Case c;
    Value* data = c.input({5, 9}, type, 0, 9);
    Value* rows = c.b.broadcast(c.input({3, 1}, DType::kInt64, 0, 4), {3, 1100});
    Value* columns = c.input({3, 1100}, DType::kInt64, 0, 8);
    const auto scatter = [&](Combine combine) {
      return c.b.scatter(data, c.input({3, 1100}, type, 0.9, 1.1 + (is_float(type) ? 0 : 8)),
                         {rows, columns}, combine);
    };
    std::vector<Value*> outputs{scatter(Combine::kReplace)};
    if (type != DType::kUint8) {
      outputs.insert(outputs.end(),
                     {scatter(Combine::kSum), scatter(Combine::kProduct), scatter(Combine::kMin),
                      scatter(Combine::kMax), c.b.cumsum(data)});
    }
    c.check(outputs);
  }
}

TEST(Scatter, RefusesAPositionOutside) {
  Case c;
  Value* position = c.input({1}, DType::kInt64, 3, 3);
  Value* y = c.b.scatter(c.input({3}), c.input({1}), {position}, ir::Combine::kReplace);
  EXPECT_THAT(test::error_of([&] { c.run({y}); }), testing::HasSubstr("index 3 is out of range"));
}

TEST(TopK, OrdersTiesAndNans) {
  Case c;
  Value* tied = c.b.apply(Op::kRound, {c.input({3, 200}, DType::kFloat32, -20, 20)});
  Value* odd = c.input(floats({0, kNan, -0.0, -kInf, 0, kInf, -kNan, 1}));
  std::vector<Value*> outputs;
  for (const bool largest : {false, true}) {
    for (const ir::Node* node :
         {&c.b.top_k(tied, 1, largest), &c.b.top_k(tied, 30, largest), &c.b.top_k(odd, 8, largest)})
      outputs.insert(outputs.end(), {node->outputs[0].get(), node->outputs[1].get()});
  }
  c.check(outputs, 0);
}

TEST(Map, WrapsIntegers) {
  for (const DType type :
       {DType::kInt8, DType::kUint8, DType::kInt32, DType::kUint32, DType::kInt64}) {
    Case c;
    Value* x = c.input({41, 1}, type, -127, 127);
    Value* y = c.input({67}, type, -9, 66);
    std::vector<Value*> outputs;
    for (const Op op : {Op::kNeg, Op::kAbs, Op::kSign, Op::kNot})
      outputs.push_back(c.b.apply(op, {x}));
    for (auto op = Op::kAdd; op <= Op::kLessEqual; op = static_cast<Op>(static_cast<int>(op) + 1)) {
      outputs.push_back(c.b.apply(op, {x, y}));
    }
    outputs.push_back(c.b.apply(Op::kSelect, {outputs.back(), x, y}));
    c.check(outputs);
  }
}

TEST(Map, CombinesBools) {
  Case c;
  Value* p = c.input({5, 19}, DType::kBool);
  Value* q = c.input({19}, DType::kBool);
  c.check({c.b.apply(Op::kAnd, {p, q}), c.b.apply(Op::kOr, {p, q}), c.b.apply(Op::kXor, {p, q}),
           c.b.apply(Op::kNot, {p}), c.b.apply(Op::kEqual, {p, q}),
           c.b.apply(Op::kSelect, {p, q, p}),
           c.b.apply(Op::kSelect, {q, c.input({5, 19}), c.number(-kInf)})});
}

TEST(Map, CastsBetweenTypes) {
  const std::vector<DType> types{DType::kFloat32, DType::kFloat16, DType::kBfloat16, DType::kBool,
                                 DType::kInt4,    DType::kUint8,   DType::kInt32,    DType::kInt64};
  for (const DType from : types) {
    Case c;
    Value* x = c.b.transpose(c.input({21, 3}, from, -300, 300), {1, 0});
    Value* edges = c.b.cast(c.input(floats({0, kNan, kInf, -1e20, 0.4})), from);
    std::vector<Value*> outputs;
    for (const DType to : types)
      outputs.insert(outputs.end(), {c.b.cast(x, to), c.b.cast(edges, to)});
    c.check(outputs, 0);
  }
}

TEST(Map, ReadsAnyLayout) {
  Case c;
  Value* x = c.input({3, 45, 2, 70});
  Value* turned = c.b.transpose(x, {3, 2, 0, 1});
  Value* backwards = c.b.slice_axis(x, 3, 69, 35, -2);
  Value* short_rows = c.b.transpose(x, {2, 1, 3, 0});
  Value* positions = c.b.cast(c.b.iota(2, 1, 4), DType::kFloat32);
  c.check({turned, backwards, short_rows, c.b.apply(Op::kAdd, {turned, positions}),
           c.b.apply(Op::kExp, {backwards}), c.b.apply(Op::kLess, {short_rows, c.number(0)}),
           c.b.apply(Op::kMul, {c.input({40001}), c.input({1})}),
           c.b.transpose(c.input({33, 50}, DType::kInt64, 0, 99), {1, 0}),
           c.b.transpose(c.input({33, 50}, DType::kFloat16), {1, 0}),
           c.b.broadcast(c.number(3), {5, 7}), c.b.apply(Op::kNeg, {c.input(Sizes{})})});
}

TEST(Map, FetchesAndChecksPositions) {
  Case c;
  Value* data = c.input({9, 13});
  Value* rows = c.input({50, 1}, DType::kInt64, 0, 8);
  Value* wild = c.input({30}, DType::kInt64, -3, 20);
  c.check({c.b.fetch(data, {rows, c.b.iota(13)}), c.b.fetch(data, {rows, wild}, Op::kFetchOrZero),
           c.b.fetch(c.input({9}, DType::kInt8, -9, 9), {rows})});
  EXPECT_THAT(test::error_of([&] { c.run({c.b.fetch(data, {rows, wild})}); }),
              HasSubstr("is outside axis 1 of a tensor of shape [9, 13]"));
}

TEST(Movement, ConcatenatesPadsAndGathers) {
  for (const DType type : {DType::kFloat32, DType::kUint8, DType::kFloat64}) {
    Case c;
    const auto input = [&](Sizes shape) { return c.input(shape, type, 0, 100); };
    Value* x = input({5, 37, 90});
    Value* indices = c.input({4, 11}, DType::kInt32, -5, 4);
    c.check({c.b.concat({x, input({5, 0, 90}), c.b.transpose(input({90, 3, 5}), {2, 1, 0})}, 1),
             c.b.concat({x, input({5, 37, 1})}, 2), c.b.pad(x, input({}), {{1, 0, 2}, {0, 3, 1}}),
             c.b.gather(x, indices, 0), c.b.gather(x, indices, 1), c.b.gather(x, indices, 2),
             c.b.sizes(DType::kInt32, {2}, {7, -1})},
            0);
  }
}

TEST(Movement, RefusesAnIndexOutside) {
  Case c;
  Value* indices = c.input(test::tensor(DType::kInt64, {2}, {1, 5}));
  EXPECT_THAT(test::error_of([&] { c.run({c.b.gather(c.input({5, 3}), indices, 0)}); }),
              HasSubstr("index 5 is outside axis 0, whose size is 5"));
}

TEST(Reduce, FoldsAnyAxes) {
  for (const DType type : {DType::kFloat32, DType::kInt32, DType::kInt64}) {
    Case c;
    Value* x = c.input({3, 131, 2, 141}, type, 0, 50);
    std::vector<Value*> outputs;
    for (const std::vector<int>& axes :
         {std::vector{3}, {1}, {1, 2}, {0, 2}, {1, 3}, {0, 1, 2, 3}}) {
      for (const Kind kind : {Kind::kSum, Kind::kMean, Kind::kMin, Kind::kMax}) {
        if (kind != Kind::kMean || is_float(type)) outputs.push_back(c.b.reduce(x, {kind, axes}));
      }
    }
    outputs.push_back(c.b.reduce(x, {Kind::kProduct, {0, 2}}));
    outputs.push_back(c.b.reduce(x, {Kind::kArgMax, {1}}));
    outputs.push_back(c.b.reduce(x, {Kind::kArgMin, {3}, true}));
    c.check(outputs);
  }
}

TEST(Reduce, KeepsNanAndGivesIdentities) {
  Case c;
  Value* x = c.b.reshape(c.input(floats({1, kNan, 3, 4, 5, kNan, 2, 1, 0})), {3, 3});
  Value* empty = c.input({2, 0, 3});
  std::vector<Value*> outputs;
  for (const Kind kind : {Kind::kMin, Kind::kMax, Kind::kArgMin, Kind::kArgMax}) {
    outputs.insert(outputs.end(), {c.b.reduce(x, {kind, {0}}), c.b.reduce(x, {kind, {1}})});
  }
  for (const Kind kind : {Kind::kSum, Kind::kMean, Kind::kProduct, Kind::kMax}) {
    outputs.push_back(c.b.reduce(empty, {kind, {1}}));
  }
  c.check(outputs);
}

TEST(Rows, SoftmaxAndNormalize) {
  for (const std::int64_t width : {1, 5, 16, 77, 5000}) {
    Case c;
    Value* x = c.input({3, 7, width}, DType::kFloat32, -5, 20);
    Value* scaled = c.b.apply(Op::kMul, {c.b.normalize(x, {1e-5F}), c.weight({width})});
    c.check({c.b.softmax(x), c.b.softmax(x, true), c.b.apply(Op::kAdd, {c.plus_bias(scaled), x}),
             c.b.apply(Op::kGelu, {c.b.normalize(x, {1e-6F, false})})});
  }
}

TEST(Rows, SoftmaxOfMaskedRows) {
  Case c;
  Value* x = c.input(floats({0, -kInf, 1, -kInf, -kInf, -kInf, 1, kNan, 2, -3e38, 5, -1e4}));
  c.check({c.b.softmax(c.b.reshape(x, {4, 3}))});
}

}  // namespace
}  // namespace ingot::cpu
