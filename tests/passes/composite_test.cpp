// Composites, in each exporter's spelling, and the near misses that must be left alone.
#include "passes/fixture.h"

namespace ingot::test {
namespace {

using ::testing::HasSubstr;

class Composites : public PassTest {
 protected:
  Value* mean(Value* x, std::vector<int> axes) { return reduce(x, {Kind::kMean, std::move(axes)}); }
  Value* square(Value* x) { return apply(Op::kPow, {x, number(2)}); }
  Value* root(Value* variance) { return apply(Op::kSqrt, {plus(variance, number(1e-5))}); }
  Value* layer_norm(Value* x, const std::vector<int>& axes) {
    Value* deviation = minus(x, mean(x, axes));
    return over(deviation, root(mean(square(deviation), axes)));
  }
  Value* gate(Value* x, double divisor = 1.4142135381698608) {
    return plus(apply(Op::kErf, {over(x, number(divisor))}), number(1));
  }
};

TEST_F(Composites, LayerNorm) {
  Value* x = floats({input_size("n"), 4, 6});
  EXPECT_EQ(optimized({plus(times(layer_norm(x, {2}), weights({6})), weights({6}))}), "Normalize");
  EXPECT_TRUE(running<ir::Normalize>()[0]->as<ir::Normalize>()->center);
  EXPECT_EQ(optimized({layer_norm(x, {1, 2})}), "Normalize");
  Value* variance = minus(mean(square(x), {2}), square(mean(x, {2})));
  EXPECT_EQ(optimized({over(minus(x, mean(x, {2})), root(variance))}), "Normalize");
}

TEST_F(Composites, LayerNormOverTheChannelsOfAnImage) {
  EXPECT_EQ(optimized({layer_norm(conv2d(floats({2, 3, 4, 5}), 6, 1), {1})}), "Conv Normalize");
  EXPECT_EQ(running<ir::Transpose>().size(), 2);
}

TEST_F(Composites, RmsNorm) {
  Value* x = floats({4, 4});
  Value* y = times(x, over(number(1), root(mean(square(x), {1}))));
  EXPECT_EQ(optimized({times(weights({4}), y)}), "Normalize");
  EXPECT_FALSE(running<ir::Normalize>()[0]->as<ir::Normalize>()->center);
  Value* misplaced = reshape(root(mean(square(x), {1})), {1, 4});
  EXPECT_THAT(optimized({over(x, misplaced)}), Not(HasSubstr("Normalize")));
}

TEST_F(Composites, Softmax) {
  Value* x = floats({3, 4, 5});
  Value* powers = apply(Op::kExp, {minus(x, reduce(x, {Kind::kMax, {1}}))});
  EXPECT_EQ(optimized({over(powers, reduce(powers, {Kind::kSum, {1}}))}), "Softmax");
  EXPECT_THAT(optimized({over(powers, reduce(powers, {Kind::kSum, {2}}))}),
              Not(HasSubstr("Softmax")));
}

TEST_F(Composites, Gelu) {
  Value* x = times(floats({7}), floats({7}));
  Value* half = number(0.5);
  for (Value* y : {times(times(x, gate(x)), half), times(times(x, half), gate(x)),
                   times(x, times(half, gate(x)))}) {
    optimized({y});
    EXPECT_EQ(to_text(running<ir::Map>().at(0)->program), "gelu(in0 * in1)");
  }
  optimized({times(times(x, gate(x, 1.4)), half)});
  EXPECT_THAT(to_text(*result), Not(HasSubstr("gelu")));
}

class Attentions : public Composites {
 protected:
  Value* flip(Value* x) {
    return x->rank() == 4 ? transpose(x, {0, 1, 3, 2}) : transpose(x, {0, 2, 1});
  }
  Value* scores() { return matmul(q, flip(k)); }
  Value* attend(Value* logits) { return matmul(softmax(logits), v); }
  const ir::Node& fused() const { return *running<ir::Attention>().at(0); }

  const Dim batch = input_size("batch");
  const Dim length = input_size("length");
  Value* q = floats({batch, 2, length, 4});
  Value* k = floats({batch, 2, 5, 4});
  Value* v = floats({batch, 2, 5, 6});
};

TEST_F(Attentions, ScalesMayBeAnywhere) {
  Value* size = cast(sizes(DType::kInt64, {1}, {4}), kFloat);
  Value* scale = apply(Op::kSqrt, {over(number(1), apply(Op::kSqrt, {size}))});
  for (Value* logits : {over(scores(), number(2)), matmul(times(q, number(0.5)), flip(k)),
                        matmul(times(q, scale), times(flip(k), scale))}) {
    EXPECT_EQ(optimized({attend(logits)}), "Attention");
    EXPECT_FLOAT_EQ(fused().as<ir::Attention>()->scale, 0.5F);
  }
}

TEST_F(Attentions, KeysMayBeTransposedThroughReshapes) {
  Value* keys = reshape(flip(reshape(k, {batch * 2, 5, 4})), {batch, 2, 4, 5});
  EXPECT_EQ(optimized({attend(matmul(q, keys))}), "Attention");
  EXPECT_EQ(fused().inputs[1], result->inputs[1].get());
}

TEST_F(Attentions, HeadsMayBeFoldedIntoTheBatch) {
  const auto fold = [&](Value* x) { return reshape(x, {batch * 2, x->shape[2], x->shape[3]}); };
  Value* logits = reshape(matmul(fold(q), flip(fold(k))), {batch, 2, length, 5});
  logits = fold(plus(logits, floats({batch, 1, 1, 5})));
  EXPECT_EQ(optimized({matmul(softmax(logits), fold(v))}), "Attention");
  EXPECT_EQ(fused().inputs[3]->shape, (Shape{batch, 1, 1, 5}));
}

TEST_F(Attentions, QueriesMayShareKeyHeads) {
  const auto repeat = [&](Value* x) {
    const Dim width = x->shape[3];
    Value* spread = broadcast(reshape(x, {batch, 2, 1, 5, width}), {batch, 2, 3, 5, width});
    return reshape(spread, {batch, 6, 5, width});
  };
  Value* logits = matmul(floats({batch, 6, length, 4}), flip(repeat(k)));
  EXPECT_EQ(optimized({matmul(softmax(logits), repeat(v))}), "Attention");
  EXPECT_EQ(fused().inputs[1]->shape[1], 2);
}

TEST_F(Attentions, FullyMaskedRowsKeepTheirMeaning) {
  Value* keep = apply(Op::kLess, {iota(5, 3, 4), iota(length, 2, 4)});
  const auto masked = [&](double fill) {
    return apply(Op::kSelect, {keep, scores(), number(fill)});
  };
  for (const double fill : {-1e4, -3.4e38}) {
    EXPECT_EQ(optimized({attend(masked(fill))}), "Map Attention");
  }
  Value* shares = softmax(masked(-std::numeric_limits<double>::infinity()));
  shares = apply(Op::kSelect, {apply(Op::kIsNan, {shares}), number(0), shares});
  EXPECT_EQ(optimized({matmul(shares, v)}), "Map Attention");
  EXPECT_TRUE(fused().as<ir::Attention>()->zero_masked_rows);
  EXPECT_THAT(optimized({attend(masked(-5))}), Not(HasSubstr("Attention")));
}

TEST_F(Attentions, WeightsThatAreWantedAreKept) {
  Value* shares = softmax(scores());
  EXPECT_EQ(optimized({matmul(shares, v), shares}), "MatMul Softmax MatMul");
}

TEST_F(Attentions, AnEncoderLayerIsSevenNodesAndLayersShareTheirMask) {
  Value* x = floats({batch, length, 8});
  Value* keep = broadcast(input(DType::kBool, {batch, 1, 1, length}), {batch, 1, length, length});
  const auto heads = [&] {
    return transpose(reshape(linear(x, 8), {batch, length, 2, 4}), {0, 2, 1, 3});
  };
  const auto norm = [&](Value* y) {
    return plus(times(layer_norm(y, {2}), weights({8})), weights({8}));
  };
  for (int layer = 0; layer < 2; ++layer) {
    Value* logits = over(matmul(heads(), flip(heads())), number(2));
    logits = plus(logits, apply(Op::kSelect, {keep, number(0), number(-3.4e38)}));
    Value* context = transpose(matmul(softmax(logits), heads()), {0, 2, 1, 3});
    x = norm(plus(linear(reshape(context, x->shape), 8), x));
    Value* up = linear(x, 16);
    x = norm(plus(linear(times(times(up, gate(up)), number(0.5)), 8), x));
  }
  const std::string rest = "Attention MatMul Normalize MatMul MatMul Normalize";
  EXPECT_EQ(optimized({x}), "MatMul Map " + rest + " MatMul " + rest);
  EXPECT_EQ(fused().inputs[3]->shape, (Shape{batch, 1, 1, length}));
  optimized({x}, {Precision::kFp16, true}, 5e-3);
  EXPECT_EQ(fused().inputs[0]->dtype, DType::kFloat16);
  EXPECT_EQ(fused().inputs[3]->dtype, kFloat);
}

}  // namespace
}  // namespace ingot::test
