#include <gmock/gmock.h>

#include "support/graphs.h"
#include "support/tensors.h"

namespace ingot::ir {
namespace {

using test::error_of;
using test::Sketch;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

constexpr DType kFloat = DType::kFloat32;

template <class T>
std::vector<const T*> all(const Sketch& g) {
  std::vector<const T*> found;
  for (const Node& node : g.graph().nodes) {
    if (node.is<T>()) found.push_back(node.as<T>());
  }
  return found;
}

TEST(Graph, KeepsUsersRight) {
  Sketch g;
  Value* x = g.input(kFloat, {2});
  Value* negated = g.apply(Op::kNeg, {x});
  Value* square = g.apply(Op::kMul, {negated, negated});
  g.graph().outputs = {square, negated};
  EXPECT_THAT(error_of([&] { g.graph().erase(negated->producer->position); }), HasSubstr("in use"));
  g.graph().replace_uses(negated, x);
  g.graph().erase(negated->producer->position);
  EXPECT_THAT(x->users, UnorderedElementsAre(square->producer, square->producer));
  EXPECT_EQ(g.graph().outputs[1], x);
  verify(g.graph());
}

TEST(Graph, PrintsANodeALine) {
  Sketch g;
  Value* x = g.input(kFloat, {g.input_size("n"), 3});
  g.graph().outputs = {g.apply(Op::kTanh, {g.transpose(x, {1, 0})})};
  EXPECT_EQ(to_text(g.graph()),
            "input %0: float32[n, 3] \n"
            "%1: float32[3, n] = Transpose(%0) [1, 0]\n"
            "%2: float32[3, n] = Map(%1) { tanh(in0) }\n"
            "return %2\n");
}

TEST(Graph, ClonesOwnTheirRegions) {
  const Sketch g = test::growing_loop_graph();
  const auto copy = clone(g.graph());
  verify(*copy);
  EXPECT_EQ(to_text(*copy), to_text(g.graph()));
  EXPECT_NE(regions_of(copy->nodes.back()), regions_of(g.graph().nodes.back()));
}

TEST(Verifier, RefusesBrokenContracts) {
  const auto fault = [](Primitive primitive, Type type, Program program = {}) {
    Sketch g;
    g.add(std::move(primitive), {g.input(kFloat, {2, 3})}, {std::move(type)}, std::move(program));
    return error_of([&] { verify(g.graph()); });
  };
  EXPECT_THAT(fault(Reshape{}, {kFloat, {7}}), HasSubstr("as many elements"));
  EXPECT_THAT(fault(Transpose{{0, 0}}, {kFloat, {2, 2}}), HasSubstr("a permutation"));
  EXPECT_THAT(fault(Slice{{0, 2}, {1, 1}}, {kFloat, {2, 2}}), HasSubstr("inside the input"));
  EXPECT_THAT(fault(Map{}, {kFloat, {2, 4}}, {{.op = Op::kLoad}}), HasSubstr("broadcast"));
  EXPECT_THAT(fault(Map{}, {kFloat, {2, 3}}, {{.op = Op::kLoad, .slot = 1}}),
              HasSubstr("operands"));
  EXPECT_THAT(fault(Map{}, {kFloat, {2, 3}}, {{.op = Op::kNeg, .args = {0}}}), HasSubstr("before"));
}

TEST(Verifier, RefusesUseBeforeDefinition) {
  Sketch g;
  g.iota(g.read_sizes(g.input(DType::kInt64, {1}), {})[0]);
  g.graph().nodes.reverse();
  EXPECT_THAT(error_of([&] { verify(g.graph()); }), HasSubstr("already known"));

  Sketch h;
  h.apply(Op::kNeg, {h.scalar(kFloat, 1)});
  h.graph().nodes.reverse();
  EXPECT_THAT(error_of([&] { verify(h.graph()); }), HasSubstr("before it is made"));
}

TEST(Builder, DropsViewsThatChangeNothing) {
  Sketch g;
  const Dim n = g.input_size("n");
  Value* x = g.input(kFloat, {n, 3});
  EXPECT_EQ(g.broadcast(g.slice_axis(g.transpose(g.reshape(x, {n, 3}), {0, 1}), 0, 0, n), {n, 3}),
            x);
  EXPECT_TRUE(g.graph().nodes.empty());
}

TEST(Builder, LetsEitherOfTwoSymbolsBeOne) {
  Sketch g;
  Value* a = g.input(kFloat, {g.input_size("a")});
  Value* b = g.input(kFloat, {g.input_size("b")});
  const Dim size = g.apply(Op::kAdd, {a, b})->shape[0];
  EXPECT_EQ(all<Broadcast>(g).size(), 2);
  const Require& require = *all<Require>(g).at(0);
  for (const SymbolValues& sizes : {SymbolValues{1, 4}, {4, 1}, {4, 4}}) {
    EXPECT_EQ(size.evaluate(sizes), 4);
    EXPECT_NE(require.condition.evaluate(sizes), 0);
  }
  EXPECT_EQ(require.condition.evaluate({3, 4}), 0);
  EXPECT_THAT(failure_text(require, {3, 4}), HasSubstr("but are 3 and 4"));
}

TEST(Builder, EquatesSizesThatAreOneTogether) {
  Sketch g;
  const Dim length = g.input_size("length");
  Value* positions = g.slice_axis(g.input(kFloat, {512}), 0, 0, min(length, 512));
  EXPECT_EQ(g.apply(Op::kAdd, {positions, g.input(kFloat, {length})})->shape, Shape{length});
  EXPECT_TRUE(all<Broadcast>(g).empty());
  EXPECT_EQ(all<Require>(g).at(0)->condition.evaluate({513}), 0);
}

TEST(Builder, InfersProductsAndWindows) {
  Sketch g;
  const auto x = [&](Shape shape) { return g.input(kFloat, std::move(shape)); };
  EXPECT_EQ(g.matmul(x({3}), x({3}))->shape, Shape{});
  EXPECT_EQ(g.matmul(x({3}), x({5, 3, 2}))->shape, (Shape{5, 2}));
  EXPECT_EQ(g.matmul(x({7, 1, 4, 3}), x({5, 3, 2}))->shape, (Shape{7, 5, 4, 2}));
  const Window window{{3}, {2}, {1}, {1}, {1}};
  const Dim n = g.input_size("n");
  EXPECT_EQ(g.conv(x({1, n, 4}), x({6, 3, 2}), {window, 2})->shape, (Shape{1, ceil_div(n, 2), 6}));
  EXPECT_EQ(g.pool(x({1, 6, 4}), {.window = window}, true)->shape, (Shape{1, 4, 4}));
  // The last window would start in the padding.
  EXPECT_EQ(g.pool(x({1, 5, 4}), {.window = {{2}, {2}, {1}, {1}, {1}}}, true)->shape[1], 3);
  verify(g.graph());
}

TEST(Builder, SaysWhatWasGivenAndExpected) {
  Sketch g;
  Value* x = g.input(kFloat, {2, 3});
  Value* integers = g.input(DType::kInt32, {2, 3});
  EXPECT_THAT(error_of([&] { g.matmul(x, x); }), HasSubstr("must be equal, but are 3 and 2"));
  EXPECT_THAT(error_of([&] { g.reshape(x, {4}); }), HasSubstr("[2, 3] and [4]"));
  EXPECT_THAT(error_of([&] { g.broadcast(x, {4, 3}); }), HasSubstr("2 is neither 1 nor 4"));
  EXPECT_THAT(error_of([&] { g.apply(Op::kAdd, {x, g.input(kFloat, {2})}); }),
              HasSubstr("equal or 1 to broadcast, but are 3 and 2"));
  EXPECT_THAT(error_of([&] { g.apply(Op::kAdd, {x, integers}); }), HasSubstr("float32 and int32"));
  EXPECT_THAT(error_of([&] { g.gather(x, integers, 2); }), HasSubstr("axis 2"));
}

}  // namespace
}  // namespace ingot::ir
