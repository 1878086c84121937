// Products of dequantised values.
#include "passes/fixture.h"

namespace ingot::test {
namespace {

const passes::Options kIntegers{.integer_products = true};

class Quantized : public PassTest {
 protected:
  Value* levels(DType dtype, std::vector<std::int64_t> shape, double least, double most) {
    return constant(random_tensor(dtype, std::move(shape), ++draws_, least, most));
  }
  Value* dequantize(Value* stored, Value* scale, Value* zero) {
    return times(minus(cast(stored, kFloat), cast(zero, kFloat)), scale);
  }
  Value* quantize(Value* x, double scale, int zero) {
    set_origins({{.op_type = "QuantizeLinear"}});
    return cast(plus(apply(Op::kRound, {over(x, number(scale))}), number(zero)), DType::kUint8);
  }
  Value* activation(Value* stored, double scale, int zero) {
    return dequantize(stored, number(scale), integer_scalar(stored->dtype, zero));
  }
  /// Scales are powers of two, so that no rounding tells the two forms apart.
  Value* layer(Value* x, DType dtype, double least_zero, double most_zero) {
    const double least = is_signed(dtype) ? -128 : 0;
    Value* w = dequantize(levels(dtype, {4, 4, 3, 3}, least, least + 255),
                          constant(tensor(kFloat, {4, 1, 1, 1}, {0x1p-8, 0x1p-9, 0x1p-7, 0x1p-8})),
                          reshape(levels(dtype, {4}, least_zero, most_zero), {4, 1, 1, 1}));
    const ir::Window window{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
    return transpose(conv(transpose(x, {0, 2, 3, 1}), transpose(w, {0, 2, 3, 1}), {window}),
                     {0, 3, 1, 2});
  }

 private:
  std::uint64_t draws_ = 100;
};

TEST_F(Quantized, AResidualBlockStaysInBytes) {
  Value* first = quantize(floats({2, 4, 5, 5}), 0x1p-7, 97);
  Value* second =
      quantize(relu(layer(activation(first, 0x1p-7, 97), DType::kInt8, 0, 0)), 0x1p-6, 0);
  Value* y = layer(activation(second, 0x1p-6, 0), DType::kUint8, 128, 128);
  y = quantize(plus(y, activation(first, 0x1p-7, 97)), 0x1p-5, 120);
  EXPECT_EQ(optimized({y}, kIntegers), "Map Pad Conv Conv");
  for (const ir::Node* node : running<ir::Conv>()) {
    EXPECT_EQ(node->inputs[1]->dtype, DType::kInt8);
    EXPECT_EQ(node->output()->dtype, DType::kUint8);
    EXPECT_THAT(to_text(node->program), ::testing::Not(::testing::HasSubstr("/")));
  }
}

TEST_F(Quantized, BothSidesOfASumPassOnBytes) {
  Value* x = activation(input(DType::kUint8, {1, 4, 3, 3}), 0x1p-7, 0);
  const auto branch = [&] {
    return activation(quantize(layer(x, DType::kInt8, 0, 0), 0.5, 9), 0.5, 9);
  };
  EXPECT_EQ(optimized({quantize(plus(branch(), branch()), 2, 100)}, kIntegers), "Conv Conv");
  for (const ir::Node* node : running<ir::Conv>()) EXPECT_EQ(node->output()->dtype, DType::kUint8);
}

TEST_F(Quantized, PoolingAndJoiningStayInBytes) {
  Value* x = activation(quantize(floats({1, 4, 4, 2}), 0.01, 97), 0.01, 97);
  const ir::Window window{{2, 2}, {2, 2}, {1, 1}, {1, 1}, {0, 0}};
  Value* pooled = activation(quantize(pool(x, {.window = window}), 0.01, 97), 0.01, 97);
  Value* joined = concat({reshape(pooled, {8}), reshape(x, {32})}, 0);
  EXPECT_EQ(optimized({quantize(joined, 0.01, 97)}, kIntegers, 0), "Map Pool Concat");
  EXPECT_EQ(running<ir::Pool>().at(0)->inputs[0]->dtype, DType::kUint8);
}

TEST_F(Quantized, AFloatLayerMayWriteBytes) {
  Value* y = quantize(normalize(floats({3, 8}), {1e-5F}), 0.02, 128);
  EXPECT_EQ(optimized({y}, kIntegers), "Normalize");
  EXPECT_EQ(optimized({y}), "Normalize Map");
}

TEST_F(Quantized, SiblingLayersBecomeOneProduct) {
  Value* x = activation(input(DType::kUint8, {3, 16}), 0x1p-7, 97);
  const auto project = [&](std::int64_t width) {
    Value* w = times(cast(levels(DType::kInt8, {16, width}, -127, 127), kFloat), weights({width}));
    return plus(matmul(x, w), weights({width}));
  };
  optimized({concat({project(4), project(6)}, 1)}, kIntegers);
  ASSERT_EQ(running<ir::MatMul>().size(), 1);
  EXPECT_EQ(running<ir::MatMul>()[0]->inputs[1]->dtype, DType::kInt8);
}

TEST_F(Quantized, Float8IsMultipliedAsStored) {
  constexpr DType kFloat8 = DType::kFloat8E4m3fn;
  Value* x = times(cast(cast(floats({3, 16}), kFloat8), kFloat), number(0.3));
  Value* w = times(cast(levels(kFloat8, {16, 5}, -9, 9), kFloat), weights({5}));
  EXPECT_EQ(optimized({matmul(x, w)}, {.float8_products = true}), "Map MatMul");
  for (int slot : {0, 1}) EXPECT_EQ(running<ir::MatMul>().at(0)->inputs[slot]->dtype, kFloat8);
}

TEST_F(Quantized, ANarrowConvolutionFoldsToRowsOfSixteenBytes) {
  Value* x = activation(quantize(floats({1, 4, 5, 5}), 0x1p-7, 97), 0x1p-7, 97);
  optimized({layer(x, DType::kInt8, 0, 0)},
            {.compiles_maps = true, .fold_narrow_convs = true, .integer_products = true}, 0);
  const Value* image = running<ir::Conv>().at(0)->inputs[0];
  EXPECT_EQ(image->dtype, DType::kUint8);
  EXPECT_EQ(image->shape.back(), 48);
}

TEST_F(Quantized, WeightsMayHaveZeroPoints) {
  Value* x = activation(quantize(floats({1, 4, 3, 3}), 0x1p-7, 97), 0x1p-7, 97);
  for (Value* y : {layer(x, DType::kInt8, -9, 9), layer(x, DType::kUint8, 0, 255)}) {
    optimized({y}, kIntegers, 0);
    for (const ir::Node* node : running<ir::Conv>())
      EXPECT_EQ(node->inputs[1]->dtype, DType::kInt8);
  }
}

TEST_F(Quantized, AnInputsScaleAndZeroMayComeWithTheRun) {
  Value* stored = cast(times(floats({input_size("n"), 6}), number(120)), DType::kInt8);
  Value* x = dequantize(stored, floats({}), cast(times(floats({}), number(99)), DType::kInt8));
  Value* w = dequantize(levels(DType::kInt8, {6, 5}, -128, 127), number(0.01),
                        levels(DType::kInt8, {}, 3, 3));
  optimized({matmul(x, w)}, kIntegers);
  EXPECT_EQ(running<ir::MatMul>().at(0)->inputs[0]->dtype, DType::kInt8);
}

TEST_F(Quantized, ScalesAlongTheSumsKeepTheProductInFloats) {
  Value* x = activation(input(DType::kUint8, {3, 6}), 0.5, 1);
  optimized({matmul(x, times(cast(levels(DType::kInt8, {6, 6}, -9, 9), kFloat), weights({6, 1})))},
            kIntegers);
  EXPECT_EQ(running<ir::MatMul>().at(0)->inputs[0]->dtype, kFloat);
}

TEST_F(Quantized, UnsignedWeightsAreSigned) {
  Value* x = cast(times(floats({3, 6}), number(255)), DType::kUint8);
  optimized({matmul(x, levels(DType::kUint8, {6, 5}, 0, 255))}, kIntegers);
  for (const ir::Node* node : running<ir::MatMul>())
    EXPECT_EQ(node->inputs[1]->dtype, DType::kInt8);
}

TEST_F(Quantized, WeightsStayInTheirBlocks) {
  const passes::Options kKeep{.keeps_quantized_weights = true};
  Value* x = floats({2, input_size("n"), 40});
  const auto block_size = [&](Value* w) {
    EXPECT_EQ(optimized({relu(matmul(x, w))}, kKeep), "QuantizedMatMul");
    return running<ir::QuantizedMatMul>().at(0)->as<ir::QuantizedMatMul>()->block_size;
  };
  Value* blocks = dequantize(levels(DType::kUint4, {5, 3, 16}, 0, 15), weights({5, 3, 1}),
                             levels(DType::kUint4, {5, 3, 1}, 0, 15));
  EXPECT_EQ(block_size(transpose(slice_axis(reshape(blocks, {5, 48}), 1, 0, 40), {1, 0})), 16);
  Value* stored = cast(levels(DType::kInt8, {40, 5}, -128, 127), kFloat);
  EXPECT_EQ(block_size(times(stored, reshape(broadcast(weights({2, 1, 5}), {2, 20, 5}), {40, 5}))),
            20);
  EXPECT_EQ(block_size(times(stored, weights({5}))), 40);
  Value* tiled = reshape(broadcast(weights({1, 20, 5}), {2, 20, 5}), {40, 5});
  EXPECT_EQ(optimized({matmul(x, times(stored, tiled))}, kKeep), "MatMul");
}

}  // namespace
}  // namespace ingot::test
