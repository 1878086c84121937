#include "plan/schedule.h"

#include <gmock/gmock.h>

#include <numeric>
#include <set>

#include "plan/fake_backend.h"
#include "support/graphs.h"
#include "support/reference.h"

namespace ingot::test {
namespace {

using ir::Op;
using ir::Value;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;
using enum DType;

Tensor floats(std::vector<std::int64_t> shape, int seed = 1) {
  return random_tensor(kFloat32, std::move(shape), seed);
}

/// Plans graphs as they are written, with no passes between.
class Planner : public ::testing::Test, public Sketch {
 protected:
  void compile(const ir::Graph& source) {
    source_ = &source;
    plan::TuningCache tuning;
    backend_.plans.clear();
    schedule_ = std::make_unique<plan::Schedule>(clone(source), backend_, SymbolValues{}, tuning);
  }
  void compile(std::vector<Value*> outputs) {
    graph().outputs = std::move(outputs);
    compile(graph());
  }

  /// Expects the reference's results, each in memory of its own.
  std::vector<Tensor> check(const std::vector<Tensor>& inputs,
                            const std::vector<Tensor>& destinations = {}) {
    SymbolValues symbols;
    eval::bind_inputs(*source_, inputs, symbols);
    queue_ = {};
    std::vector<Tensor> results = schedule_->run(queue_, symbols, inputs, destinations);
    const std::vector<Tensor> expected = eval::run_graph(*source_, inputs);
    std::set<const void*> addresses;
    for (const Tensor& input : inputs) addresses.insert(bytes_of(input));
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_EQ(results[i].device(), results[i].dtype() == kString ? Device{} : kFakeDevice);
      EXPECT_TRUE(is_close(relocated(results[i], {}), expected[i])) << "output " << i << " of\n"
                                                                    << to_text(*source_);
      EXPECT_TRUE(addresses.insert(bytes_of(results[i])).second);
    }
    return results;
  }

  /// "MatMul Map", with a star on each layer that the reference evaluator runs.
  std::string layers() const {
    std::string text;
    for (const plan::LayerReport& layer : schedule_->describe()) {
      text += (text.empty() ? "" : " ") + layer.step.kind + (layer.on_reference ? "*" : "");
    }
    return text;
  }

  Value* neg(Value* x) { return apply(Op::kNeg, {x}); }

  FakeBackend backend_;
  FakeQueue queue_;
  const ir::Graph* source_ = nullptr;
  std::unique_ptr<plan::Schedule> schedule_;
};

TEST_F(Planner, HeadsOfOneProductNeedNoCopy) {
  const Dim batch = input_size("batch");
  const Dim length = input_size("length");
  Value* qkv = matmul(input(kFloat32, {batch, length, 8}), constant(floats({8, 24})));
  const auto heads = [&](int part) {
    return transpose(reshape(slice_axis(qkv, 2, 8 * part, 8), {batch, length, 2, 4}), {0, 2, 1, 3});
  };
  Value* mask = input(kFloat32, {batch, 1, 1, length});
  compile({attention(heads(0), heads(1), heads(2), mask, {})});
  EXPECT_EQ(layers(), "MatMul Attention");
  EXPECT_EQ(backend_.plans[0].steps[1].inputs[3].layout.shape, (Shape{batch, 2, length, length}));
  for (const int n : {3, 1, 0}) check({floats({2, n, 8}), floats({2, 1, 1, n})});
  EXPECT_EQ(queue_.waits, 0);
  expect_matches_reference(backend_, graph(), {floats({2, 3, 8}), floats({2, 1, 1, 3})}, 1e-6);

  backend_.takes_strides = false;
  compile(graph());
  EXPECT_EQ(layers(), "MatMul Map Map Map Map Attention");
  check({floats({2, 3, 8}), floats({2, 1, 1, 3})});
}

TEST_F(Planner, AViewIsCopiedOnceForAllItsUsers) {
  backend_.takes_strides = false;
  Value* turned = transpose(input(kFloat32, {2, 3}), {1, 0});
  compile({softmax(turned), cumsum(turned), neg(reshape(turned, {6}))});
  EXPECT_EQ(layers(), "Map Softmax CumSum Map");
  check({floats({2, 3})});
}

TEST_F(Planner, ASymbolicAxisRepeatsOnlyWhenItIsOne) {
  compile({apply(Op::kAdd,
                 {input(kFloat32, {input_size("a"), 2}), input(kFloat32, {input_size("b"), 2})})});
  EXPECT_THAT(backend_.plans, SizeIs(1));
  EXPECT_EQ(layers(), "Map");
  for (const auto& [a, b] : {std::pair{3, 3}, {1, 3}, {3, 1}, {0, 1}})
    check({floats({a, 2}), floats({b, 2}, 2)});
  EXPECT_NE(error_of([&] { check({floats({2, 2}), floats({3, 2})}); }), "no error");
}

TEST_F(Planner, ProducersWriteOutputsAndAliasesAreCopied) {
  const Dim n = input_size("n");
  Value* x = input(kFloat32, {n, 4});
  Value* y = softmax(x);
  compile({reshape(y, {n * 4})});
  EXPECT_EQ(layers(), "Softmax");
  const Tensor mine = queue_.allocate(kFloat32, {8});
  EXPECT_EQ(check({floats({2, 4})}, {mine})[0].memory(), mine.memory());
  EXPECT_THAT(error_of([&] { check({floats({3, 4})}, {mine}); }),
              HasSubstr("output 0 is float32[8] on cuda:7; expected float32[12]"));

  compile({y, y, x, constant(floats({2})), slice_axis(y, 1, 0, 2)});
  EXPECT_EQ(layers(), "Softmax Map Map Map Map");
  check({floats({2, 4})});
}

TEST_F(Planner, ConstantsBecomeLazyWeights) {
  int loads = 0;
  Value* source = constant(std::make_shared<LazyTensor>(LazyTensor{"w", kFloat32, {4, 4}, [&] {
                                                                     ++loads;
                                                                     return floats({4, 4});
                                                                   }}));
  Value* w = neg(transpose(source, {1, 0}));
  Value* x = input(kFloat32, {4, 4});
  Value* fill = add(ir::Map{}, {}, {x->type()}, {ir::real_literal(kFloat32, 2)}).output();
  Value* bias = broadcast(constant(floats({4})), {4, 4});
  compile({apply(Op::kMul, {apply(Op::kAdd, {matmul(matmul(x, w), w), bias}), fill})});
  EXPECT_EQ(layers(), "MatMul MatMul Map Map");
  EXPECT_EQ(loads, 1);
  check({floats({4, 4}, 2)});

  const std::vector<plan::Weight> weights = backend_.plans[0].weights;
  schedule_.reset();
  std::vector<std::int64_t> counts;
  for (const plan::Weight& weight : weights) counts.push_back(weight.compute().element_count());
  EXPECT_THAT(counts, ElementsAre(16, 4, 1));
}

TEST_F(Planner, AHugeTableOfPositionsIsNotStored) {
  compile({neg(slice_axis(iota(1 << 22), 0, 0, input_size("n")))});
  EXPECT_EQ(layers(), "Map Map");
  EXPECT_THAT(backend_.plans[0].weights, SizeIs(0));
}

TEST_F(Planner, OnlyHostNodesThatReadABlockSplitIt) {
  backend_.lacks = [](const ir::Node& node) {
    return node.is<ir::CumSum>() || node.is<ir::Sizes>();
  };
  const Dim n = input_size("n");
  Value* x = input(kFloat32, {n});
  Value* y = neg(x);
  require(less(n, 5), "{} is too long", {n});
  y = apply(Op::kAdd, {y, cast(sizes(kInt64, {1}, {n}), kFloat32)});
  compile({neg(y)});
  EXPECT_EQ(layers(), "Sizes* Map Map Map Map");
  EXPECT_THAT(backend_.plans, SizeIs(1));
  check({floats({3})});
  EXPECT_THAT(error_of([&] { check({floats({6})}); }), HasSubstr("6 is too long"));

  compile({apply(Op::kAdd, {cumsum(y), y})});
  EXPECT_THAT(backend_.plans, SizeIs(2));
  check({floats({3})});
  EXPECT_EQ(queue_.waits, 1);
}

TEST_F(Planner, SizesCanComeFromData) {
  Value* x = input(kFloat32, {5});
  const Dim length = read_sizes(neg(input(kInt64, {1, 1})), {0, 5})[0];
  compile({neg(slice_axis(x, 0, 0, length)), sizes(kInt64, {}, {length})});
  EXPECT_EQ(layers(), "Map ReadSizes Map Sizes");
  for (const double wanted : {0, -3}) check({floats({5}), tensor(kInt64, {1, 1}, {wanted})});
}

TEST_F(Planner, SizesThatFollowFromInputsNeedNoWait) {
  Value* x = input(kFloat32, {5});
  Value* count = neg(input(kInt64, {1}));
  const Dim length = read_sizes(apply(Op::kAdd, {count, count}), {0, 5})[0];
  compile({neg(slice_axis(x, 0, 0, length)), count});
  EXPECT_EQ(layers(), "ReadSizes Map Map");
  EXPECT_THAT(backend_.plans, SizeIs(1));
  for (const double wanted : {0, -2}) check({floats({5}), tensor(kInt64, {1}, {wanted})});
  EXPECT_EQ(queue_.waits, 0);
}

TEST_F(Planner, StringsStayOnTheHost) {
  Value* x = input(kString, {2, 2});
  compile({transpose(x, {1, 0}), x, reshape(x, {4})});
  EXPECT_EQ(layers(), "Transpose*");
  const Tensor words(kString, {2, 2});
  elements<std::string>(words)[1] = "word";
  check({words});
}

TEST_F(Planner, BranchesKeepCapturedConstantsAsWeights) {
  const Sketch g = branching_graph(floats({4, 4}));
  compile(g.graph());
  EXPECT_EQ(layers(), "If MatMul Map Map");
  EXPECT_THAT(backend_.plans[0].weights, SizeIs(1));
  for (const double flag : {0, 1}) {
    check({tensor(kBool, {}, {flag}), floats({3, 4})});
    EXPECT_EQ(queue_.uploads, 1);
    EXPECT_EQ(queue_.waits, 0);
  }
}

TEST_F(Planner, LoopsRunAndAreProfiledOverAllTrips) {
  const Sketch g = growing_loop_graph();
  compile(g.graph());
  std::vector inputs{Tensor(), tensor(kFloat32, {1}, {5}), tensor(kFloat32, {}, {8})};
  for (const double limit : {0, 1, 100}) {
    inputs[0] = tensor(kInt64, {}, {limit});
    check(inputs);
  }
  EXPECT_EQ(layers(), "Loop Map Concat Reduce Map Map Map");
  SymbolValues symbols;
  const plan::StepReport sum = schedule_->profile(queue_, symbols, inputs)[3].step;
  EXPECT_EQ(sum.milliseconds, 3);
  EXPECT_EQ(sum.work.flops, 2 + 3 + 4);
}

TEST_F(Planner, CountsTheWorkOfAProduct) {
  compile({matmul(input(kFloat32, {5, 2, 3}), input(kFloat32, {1, 3, 4}))});
  const plan::Work work = work_of(backend_.plans[0].steps[0], {});
  EXPECT_EQ(work.flops, 2 * 5 * 2 * 3 * 4);
  EXPECT_EQ(work.bytes, 4 * (30 + 12 + 40));
}

TEST_F(Planner, PlansALongChainOfViewsWithoutRecursion) {
  Value* x = input(kFloat32, {2, 3});
  for (int i = 0; i < 50'000; ++i) x = transpose(x, {1, 0});
  compile({x});
  EXPECT_EQ(layers(), "Map");
  check({floats({2, 3})});
}

Value* add_random_node(Sketch& g, const std::vector<Value*>& values, Random& random) {
  const auto pick = [&](std::int64_t count) {
    return static_cast<int>(random.integer(0, count - 1));
  };
  Value* x = values[values.size() - 1 - pick(std::min<std::int64_t>(std::ssize(values), 4))];
  const int axis = pick(x->rank());
  Shape shape = x->shape;
  switch (pick(10)) {
    case 0: {
      std::vector<int> order(x->rank());
      std::iota(order.begin(), order.end(), 0);
      std::swap(order[axis], order[pick(x->rank())]);
      return g.transpose(x, order);
    }
    case 1:
      return g.slice_axis(x, axis, shape[axis] - 1, shape[axis], -1);
    case 2:
      return g.slice_axis(x, axis, 0, ceil_div(shape[axis], 2), 1 + pick(2));
    case 3:
      if (axis == 0) return g.reshape(x, {element_count(shape), 1});
      shape[axis - 1] = shape[axis - 1] * shape[axis];
      shape.erase(shape.begin() + axis);
      return g.reshape(x, shape);
    case 4:
      if (shape[axis].known_factor() % 2 != 0) return g.softmax(x);
      shape[axis] = floor_div(shape[axis], 2);
      shape.insert(shape.begin() + axis + pick(2), 2);
      return g.reshape(x, shape);
    case 5:
      shape.insert(shape.begin(), 2);
      return g.broadcast(x, shape);
    case 6:
      return g.apply(Op::kSub, {x, g.reduce(x, {.axes = {axis}})});
    case 7:
      return g.concat({x, g.apply(Op::kNeg, {x})}, axis);
    case 8:
      return g.apply(Op::kAdd, {x, g.reduce(g.reshape(values[0], {element_count(values[0]->shape)}),
                                            {.axes = {0}})});
    default:
      return g.cumsum(x);
  }
}

TEST_F(Planner, RandomGraphsMatchTheReference) {
  for (int seed = 0; seed < 500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    Sketch g;
    std::vector<Value*> values{g.input(kFloat32, {g.input_size("n"), 4, 6})};
    if (seed % 3 == 0) values.push_back(g.constant(floats({2, 3, 4})));
    for (int i = 0; i < 12; ++i) values.push_back(add_random_node(g, values, random));
    g.graph().outputs = {values.back()};
    for (int i = 0; i < 3; ++i) g.graph().outputs.push_back(values[random.integer(0, 12)]);
    backend_.takes_strides = seed % 2 == 0;
    backend_.lacks = [seed](const ir::Node& node) {
      return (node.is<ir::CumSum>() && seed % 5 < 3) || (node.is<ir::Map>() && seed % 11 == 0);
    };
    compile(g.graph());
    for (const int n : {0, 1, 3}) check({floats({n, 4, 6}, seed)});
  }
}

}  // namespace
}  // namespace ingot::test
