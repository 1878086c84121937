// What stays in float32 in a float16 graph, and what happens to an overflow.
#include "passes/precision.h"

#include "passes/fixture.h"

namespace ingot::test {
namespace {

using passes::Width;

class Float16 : public PassTest {
 protected:
  passes::Options options() const {
    return {.precision = Precision::kFp16, .compiles_maps = true, .narrowing = &policy};
  }
  Value* layer(const std::string& name, Value* x, double gain) {
    set_origins({{++layers_, name, "MatMul"}});
    return matmul(x, weights({8, 8}, gain / 2, gain));
  }
  /// Its middle reaches about a million.
  Value* loud_network() {
    given = {random_tensor(kFloat, {2, 8}, 1, 0.5, 1)};
    return layer("down", layer("up", layer("first", floats({2, 8}), 1), 3e4), 1e-4);
  }
  std::vector<DType> factor_types() const {
    std::vector<DType> types;
    for (const ir::Node* node : running<ir::MatMul>()) types.push_back(node->inputs[0]->dtype);
    return types;
  }

  passes::NarrowingPolicy policy;

 private:
  int layers_ = 0;
};

TEST_F(Float16, AnOverflowThatReachesAnOutputIsAnError) {
  Value* y = loud_network();
  for (Value* output : {y, reduce(y, {.kind = Kind::kArgMax, .axes = {1}}), softmax(y)}) {
    EXPECT_THAT([&] { optimized({output}, options()); },
                ::testing::ThrowsMessage<Error>(::testing::HasSubstr("--samples")));
  }
}

TEST_F(Float16, ObservedLayersCureAnOverflow) {
  Value* y = loud_network();
  std::map<std::string, Width> cures;
  policy.observe = [&](const ir::Origin& layer, Width cure, double largest) {
    if (largest > 65504) cures[layer.name] = std::max(cures[layer.name], cure);
  };
  optimized({y}, options());
  EXPECT_EQ(cures, (decltype(cures){{"up", Width::kWideResult}, {"down", Width::kWide}}));
  policy = {.width_of = [&](const ir::Origin& layer) { return cures[layer.name]; }};
  optimized({y}, options(), 1e-2);
  EXPECT_EQ(factor_types(), (std::vector{DType::kFloat16, DType::kFloat16, kFloat}));
}

TEST_F(Float16, AMaskMayStillMakeAnOutputInfinite) {
  Value* mask = constant(tensor(kFloat, {2, 1}, {0, -std::numeric_limits<double>::infinity()}));
  EXPECT_EQ(optimized({plus(layer("only", floats({2, 8}), 1), mask)}, options(), 1e-2),
            "Map MatMul");
}

TEST_F(Float16, PositionsReachTheirSinesInFloat32) {
  given = {tensor(DType::kInt64, {2, 1}, {4097, 30001})};
  Value* angles = matmul(cast(input(DType::kInt64, {2, 1}), kFloat), weights({1, 4}));
  Value* sines = apply(Op::kSin, {concat({angles, angles}, 1)});
  optimized({layer("mix", sines, 1)}, options(), 1e-2);
  EXPECT_EQ(factor_types(), (std::vector{kFloat, DType::kFloat16}));
}

TEST_F(Float16, ASpectrumReachesItsLogarithmInFloat32) {
  Value* spectrum = layer("transform", floats({2, 8}), 900);
  Value* bands = layer("filters", times(spectrum, spectrum), 1);
  optimized({layer("first", apply(Op::kLog, {bands}), 1)}, options(), 1e-2);
  EXPECT_EQ(factor_types(), (std::vector{kFloat, kFloat, DType::kFloat16}));
}

TEST_F(Float16, AQuantizerAllowsFloat16ButNotBeforeALogarithm) {
  passes::Options integers = options();
  integers.integer_products = true;
  for (const bool takes_logarithm : {true, false}) {
    Value* x = layer("transform", floats({2, 8}), 1);
    x = layer("filters", times(x, x), 1);
    if (takes_logarithm) x = apply(Op::kLog, {x});
    x = cast(apply(Op::kRound, {times(x, number(5))}), DType::kInt8);
    optimized({cast(matmul(x, cast(weights({8, 8}, 1, 9), DType::kInt8)), kFloat)}, integers, 0.05);
    EXPECT_EQ(factor_types()[0], takes_logarithm ? kFloat : DType::kFloat16);
  }
}

TEST_F(Float16, AStreamsStateDoesNotDrift) {
  Value* sum = plus(floats({2, 8}), layer("step", floats({2, 8}), 1e-4));
  Value* state = times(sum, number(0.9999));
  optimized({state, plus(layer("read", sum, 1e-4), floats({2, 8}))}, options(), 1e-6);
  EXPECT_EQ(running<ir::MatMul>().at(0)->output()->dtype, kFloat);
}

}  // namespace
}  // namespace ingot::test
