// Dead code, repeats, views, layout, fusion and precision.
#include "passes/fixture.h"

namespace ingot::test {
namespace {

using ::testing::HasSubstr;
using Cleanup = PassTest;
using Layout = PassTest;
using Fusion = PassTest;
using Narrowing = PassTest;

TEST_F(Cleanup, KeepsRequirementsAndTheSymbolsInUse) {
  Value* x = floats({input_size("n")});
  read_sizes(input(DType::kInt64, {1}), {});
  const Dim length = read_sizes(input(DType::kUint8, {1}), {})[0];
  softmax(x);
  require(less(x->shape[0], 9), "too long");
  EXPECT_EQ(optimized({iota(length)}), "ReadSizes Map");
  EXPECT_EQ(running<ir::Require>().size(), 1);
}

TEST_F(Cleanup, MergesRepeatsButNotLookalikes) {
  Value* x = floats({2, 3});
  EXPECT_EQ(optimized({softmax(x), softmax(x), softmax(x, true)}), "Softmax Softmax");
  EXPECT_EQ(optimized({over(x, number(0.0)), over(x, number(-0.0))}), "Map Map");
  const ir::Opaque random{"random", [](auto in, auto&) { return std::vector{in[0]}; }, false};
  const auto draw = [&] { return add(random, {x}, {x->type()}).output(); };
  EXPECT_EQ(optimized({draw(), draw()}), "Opaque Opaque");
}

TEST_F(Cleanup, MergesViews) {
  const Dim n = input_size("n");
  Value* x = floats({n, 4, 6});
  Value* y = transpose(reshape(transpose(x, {0, 2, 1}), {n, 2, 3, 4}), {0, 3, 1, 2});
  optimized({reshape(y, {n, 4, 6})});
  EXPECT_TRUE(result->nodes.empty());
  optimized({slice_axis(slice_axis(x, 2, 5, 5, -1), 2, 1, 2, 2)});
  EXPECT_EQ(result->nodes.size(), 1);
  optimized({transpose(slice_axis(x, 1, 2, 1), {1, 0, 2})});
  EXPECT_TRUE(running<ir::Transpose>().empty());
  EXPECT_EQ(optimized({slice_axis(concat({softmax(x), x}, 1), 1, 5, 2)}), "");
  EXPECT_EQ(optimized({gather(x, integer_scalar(DType::kInt64, -1), 0)}), "");
}

TEST_F(Cleanup, NeverReadsWeights) {
  const auto unreadable = [&](std::vector<std::int64_t> shape) {
    const auto load = []() -> Tensor { throw std::logic_error("a weight was read"); };
    return constant(std::make_shared<LazyTensor>(LazyTensor{"w", kFloat, std::move(shape), load}));
  };
  Value* x = floats({2, 4});
  const auto layer = [&] { return times(matmul(x, unreadable({4, 4})), unreadable({4})); };
  graph().outputs = {matmul(layer(), transpose(layer(), {1, 0}))};
  EXPECT_NO_THROW(passes::optimize(graph(), {.precision = Precision::kFp16}));
}

TEST_F(Cleanup, LeavesDataAsConstants) {
  Value* y = plus(floats({3}), number(2));
  optimized({y}, {.is_data = [](const LazyTensor&) { return true; }});
  EXPECT_EQ(to_text(running<ir::Map>().at(0)->program), "in0 + in1");
}

TEST_F(Cleanup, FoldsScalarsInTheirOwnType) {
  for (const DType dtype : {DType::kUint8, DType::kInt32, DType::kUint64, DType::kFloat16}) {
    Value* large = minus(integer_scalar(dtype, 3), constant(tensor(dtype, {}, {8})));
    Value* third = over(large, integer_scalar(dtype, 3));
    EXPECT_EQ(optimized({apply(Op::kMax, {input(dtype, {4}), third}), third}, {}, 0), "Map");
  }
}

TEST_F(Cleanup, GivesRegionsTheirConstants) {
  const Sketch g = branching_graph(random_tensor(kFloat, {4, 4}, 1));
  const auto copy = clone(g.graph());
  passes::optimize(*copy, {});
  EXPECT_EQ(copy->nodes.size(), 1);
  EXPECT_EQ(copy->nodes.back().inputs.size(), 2);
  for (const double flag : {0, 1}) {
    const std::vector inputs{tensor(DType::kBool, {}, {flag}), random_tensor(kFloat, {3, 4}, 2)};
    EXPECT_TRUE(is_close(eval::run_graph(*copy, inputs)[0], eval::run_graph(g.graph(), inputs)[0]));
  }
}

TEST_F(Cleanup, OptimisesLoopBodies) {
  const Sketch g = growing_loop_graph();
  const auto copy = clone(g.graph());
  passes::optimize(*copy, kCompiled);
  EXPECT_THAT(to_text(*copy), Not(HasSubstr("Concat")));
  const std::vector inputs{tensor(DType::kInt64, {}, {9}), tensor(kFloat, {1}, {1}),
                           tensor(kFloat, {}, {7})};
  EXPECT_TRUE(is_close(eval::run_graph(*copy, inputs)[0], eval::run_graph(g.graph(), inputs)[0]));
}

TEST_F(Cleanup, HandlesLongAndWideGraphs) {
  Value* x = floats({1, 2});
  Value* chain = x;
  std::vector<Value*> parts;
  for (int i = 0; i < 1500; ++i) {
    chain = apply(Op::kTanh, {plus(chain, x)});
    parts.push_back(times(x, scalar(kFloat, i)));
  }
  optimized({chain, concat(parts, 0)}, kCompiled);
  EXPECT_TRUE(running<ir::Concat>().empty());
  EXPECT_LT(result->nodes.size(), parts.size());
}

TEST_F(Layout, StaysChannelsLastBetweenConvolutions) {
  Value* x = conv2d(floats({2, 3, 4, 4}), 4, 3);
  Value* gate = apply(Op::kSigmoid, {conv2d(reduce(x, {Kind::kMean, {2, 3}}), 4, 1)});
  x = concat({slice_axis(x, 1, 1, 2), times(x, gate)}, 1);
  x = pad(x, number(1), {{0, 0, 1, 0}, {0, 0, 0, 2}});
  x = gather(x, constant(tensor(DType::kInt64, {3}, {0, 2, 2})), 2);
  std::vector<Value*> position;
  for (int axis = 0; axis < 3; ++axis) position.push_back(iota(x->shape[axis], axis, 4));
  position.push_back(over(iota(12, 3, 4), size_scalar(2)));
  x = conv2d(fetch(x, position), 2, 3);
  EXPECT_EQ(optimized({x}), "Conv Reduce Conv Map Concat Pad Gather Map Conv");
  const auto convs = running<ir::Conv>();
  EXPECT_TRUE(convs.back()->inputs[0]->producer->is<ir::Map>());
  EXPECT_EQ(running<ir::Transpose>().size(), 2);
}

TEST_F(Layout, OnlyZeroPaddingJoinsAConvolution) {
  Value* x = floats({1, 2, 4, 4});
  const ir::Pad spatial{{0, 0, 1, 2}, {0, 0, 0, 1}};
  EXPECT_EQ(optimized({conv2d(pad(x, number(0), spatial), 3, 3)}), "Conv");
  EXPECT_EQ(optimized({conv2d(pad(x, number(1), spatial), 3, 3)}), "Pad Conv");
  EXPECT_EQ(optimized({conv2d(pad(x, number(0), {{0, 1, 0, 0}, {0, 0, 0, 0}}), 3, 3)}), "Pad Conv");
}

TEST_F(Layout, ANarrowImageTakesItsWindowIntoItsChannels) {
  Value* x = transpose(floats({2, 3, input_size("n"), 16}), {0, 2, 3, 1});
  given = {random_tensor(kFloat, {2, 3, 17, 16}, 1)};
  const auto folded = [&](std::int64_t size, std::int64_t stride, std::int64_t padding) {
    const ir::Window window{
        {size, size}, {stride, stride}, {1, 1}, {padding, padding}, {padding, 0}};
    Value* y = relu(conv(x, weights({4, size, size, 3}), {window}));
    EXPECT_EQ(optimized({y}, {.compiles_maps = true, .fold_narrow_convs = true}), "Map Conv");
    return running<ir::Conv>().at(0)->inputs[1]->shape;
  };
  EXPECT_EQ(folded(7, 2, 3), (Shape{4, 4, 1, 48}));
  EXPECT_EQ(folded(3, 2, 1), (Shape{4, 1, 1, 48}));
  EXPECT_EQ(folded(8, 8, 0), (Shape{4, 1, 1, 192}));
  EXPECT_EQ(folded(5, 1, 2), (Shape{4, 5, 1, 16}));
}

TEST_F(Layout, AMapWritesTheLayoutThatIsWanted) {
  EXPECT_EQ(optimized({transpose(relu(floats({3, 4})), {1, 0})}), "Map");
  EXPECT_TRUE(result->outputs[0]->producer->is<ir::Map>());
}

TEST_F(Fusion, ABottleneckIsItsConvolutions) {
  const auto layer = [&](Value* x, std::int64_t channels, std::int64_t size) {
    const std::vector<std::int64_t> shape{channels, 1, 1};
    Value* y = conv2d(x, channels, size);
    y = minus(y, weights(shape));
    y = over(y, apply(Op::kSqrt, {weights(shape, 0.5, 2)}));
    y = times(y, weights(shape));
    return plus(y, weights(shape));
  };
  Value* x = floats({input_size("n"), 4, 5, 5});
  Value* shortcut = layer(x, 8, 1);
  Value* y = relu(plus(shortcut, layer(relu(layer(relu(layer(x, 2, 1)), 2, 3)), 8, 1)));
  EXPECT_EQ(optimized({y}), "Conv Conv Conv Conv");
  EXPECT_EQ(to_text(running<ir::Conv>().back()->program), "max((result + in2) + in3, 0)");
}

TEST_F(Fusion, AnEpilogueReachesAcrossViews) {
  Value* y = transpose(reshape(linear(floats({2, 4}), 6), {2, 3, 2}), {1, 0, 2});
  y = plus(reshape(y, {6, 2}), weights({6, 2}));
  y = times(y, floats({1, 1}));
  EXPECT_EQ(optimized({times(y, apply(Op::kSigmoid, {y}))}), "MatMul");
}

TEST_F(Fusion, AValueUsedTwiceIsKept) {
  Value* y = linear(floats({3, 4}), 4);
  EXPECT_EQ(optimized({relu(y), y}), "MatMul Map");
  Value* shared = apply(Op::kExp, {floats({3, 4})});
  const std::vector readers{relu(shared), apply(Op::kNeg, {shared})};
  EXPECT_EQ(optimized(readers), "Map Map Map");
  EXPECT_EQ(optimized(readers, kCompiled), "Map Map");
}

TEST_F(Fusion, MapsShareOperandsAndInstructions) {
  Value* x = floats({2, 6});
  Value* y = reshape(plus(apply(Op::kExp, {x}), cast(iota(6, 1, 2), kFloat)), {2, 3, 2});
  EXPECT_EQ(optimized({times(y, y)}), "Map");
  EXPECT_EQ(to_text(running<ir::Map>()[0]->program), "t3 = exp(in0) + in1; t3 * t3");
}

TEST_F(Fusion, ACastStillRounds) {
  EXPECT_EQ(optimized({cast(cast(floats({9}), DType::kBfloat16), kFloat)}, {}, 0), "Map");
}

TEST_F(Fusion, SiblingLayersBecomeOneProduct) {
  Value* x = floats({input_size("n"), 4});
  Value* unbiased = matmul(x, weights({4, 2}));
  EXPECT_EQ(optimized({concat({linear(x, 3), unbiased, linear(x, 5)}, 1)}), "MatMul Concat");
}

TEST_F(Fusion, EmbeddingsAreOneCompiledMap) {
  const Dim length = input_size("length");
  Value* words = gather(weights({9, 4}), input(DType::kInt64, {2, length}), 0);
  Value* places = gather(weights({8, 4}), iota(length, 1, 2), 0);
  Value* x = concat({weights({2, 1, 4}), plus(words, places)}, 1);
  EXPECT_EQ(optimized({plus(words, places)}, kCompiled), "Map");
  EXPECT_EQ(optimized({x}, kCompiled), "Map Map");
}

TEST_F(Fusion, MovementBecomesCompiledMaps) {
  const Dim n = input_size("n");
  Value* x = floats({n, 4});
  Value* swapped = concat({apply(Op::kCos, {slice_axis(x, 1, 2, 2)}), slice_axis(x, 1, 0, 2)}, 1);
  EXPECT_EQ(optimized({times(swapped, x)}, kCompiled), "Map");
  EXPECT_EQ(optimized({pad(apply(Op::kExp, {x}), number(2), {{1, 0}, {n, 1}})}, kCompiled), "Map");
  EXPECT_EQ(optimized({sizes(DType::kInt64, {3}, {n, 4, n * 2})}, kCompiled), "Map");
}

TEST_F(Fusion, ABadIndexStillFails) {
  const Dim n = input_size("n");
  Value* indices = input(DType::kInt64, {1});
  Value* x = floats({n});
  given = {tensor(DType::kInt64, {1}, {-3}), random_tensor(kFloat, {3}, 1)};
  for (Value* data : {relu(x), iota(n), broadcast(number(1), {n})}) {
    optimized({gather(data, indices, 0)}, kCompiled);
    const std::vector outside{tensor(DType::kInt64, {1}, {3}), given[1]};
    EXPECT_THAT(error_of([&] { eval::run_graph(*result, outside); }), HasSubstr("out of range"));
  }
}

TEST_F(Fusion, FusedNodesRememberTheirOrigins) {
  set_origins({{0, "dense", "MatMul"}});
  Value* y = matmul(floats({2, 3}), weights({3, 3}));
  set_origins({{1, "act", "Relu"}});
  optimized({relu(y)});
  const std::vector<ir::Origin>& origins = running<ir::MatMul>().at(0)->origins;
  ASSERT_EQ(origins.size(), 2);
  EXPECT_EQ(origins[0].name, "dense");
}

TEST_F(Narrowing, FactorsAndActivationsNarrowButNotBiasesOrOutputs) {
  Value* hidden = relu(linear(floats({3, 8}), 8));
  Value* y = linear(normalize(plus(linear(hidden, 8), hidden), {1e-5F}), 4);
  for (const Precision precision : {Precision::kFp16, Precision::kBf16}) {
    const DType narrow = precision == Precision::kFp16 ? DType::kFloat16 : DType::kBfloat16;
    EXPECT_EQ(optimized({y}, {precision}, 2e-2), "Map MatMul MatMul Normalize MatMul");
    for (const ir::Node* node : running<ir::MatMul>()) {
      EXPECT_EQ(node->inputs[0]->dtype, narrow);
      EXPECT_EQ(node->inputs[1]->dtype, narrow);
      EXPECT_EQ(node->inputs[2]->dtype, kFloat);
    }
    EXPECT_EQ(running<ir::MatMul>()[1]->inputs[3]->dtype, narrow);
  }
}

TEST_F(Narrowing, AnOutputThatIsAlsoAFactorIsCopied) {
  Value* y = linear(floats({3, 4}), 4);
  EXPECT_EQ(optimized({y, linear(y, 2)}, {Precision::kFp16}, 2e-3), "Map MatMul Map MatMul");
}

TEST_F(Narrowing, AnglesAndSquaresStayWide) {
  Value* x = floats({3, 4});
  Value* angles = times(linear(x, 4), number(50));
  Value* waves = concat({apply(Op::kSin, {angles}), apply(Op::kCos, {angles})}, 1);
  optimized({linear(waves, 2)}, {Precision::kFp16}, 5e-2);
  EXPECT_EQ(running<ir::MatMul>()[0]->output()->dtype, kFloat);

  Value* large = times(linear(x, 4), number(2000));
  Value* norm = apply(Op::kSqrt, {reduce(times(large, large), {Kind::kSum, {1}})});
  optimized({linear(over(large, norm), 2)}, {Precision::kFp16}, 5e-3);
  EXPECT_EQ(running<ir::Reduce>()[0]->inputs[0]->dtype, kFloat);
}

TEST_F(Narrowing, RecurrentStatesStayWide) {
  Value* gates = reshape(linear(floats({5, 2, 3}), 16), {5, 2, 1, 16});
  const ir::Node& cell =
      recurrent({gates, weights({1, 16, 4}), floats({1, 2, 4}), floats({1, 2, 4})}, {});
  optimized({linear(cell.output(), 2), linear(cell.output(2), 2)}, {Precision::kFp16}, 5e-3);
  const ir::Node& narrowed = *running<ir::Recurrent>().at(0);
  for (const Value* value : {narrowed.inputs[0], narrowed.inputs[1], narrowed.output(0)}) {
    EXPECT_EQ(value->dtype, DType::kFloat16);
  }
  for (const Value* value : {narrowed.inputs[2], narrowed.output(1), narrowed.output(2)}) {
    EXPECT_EQ(value->dtype, kFloat);
  }
}

}  // namespace
}  // namespace ingot::test
