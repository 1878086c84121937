// Random tensors. The host draws one key for each run, and the device hashes it with each position.
#include <atomic>
#include <bit>
#include <numbers>
#include <random>

#include "base/elements.h"
#include "onnx/operators.h"

namespace ingot::onnx {
namespace {

constexpr int kFieldBits = 24;

Expr word(const Call& call, std::uint64_t bits) {
  return call.wrap(call.builder().integer_scalar(DType::kInt64, static_cast<std::int64_t>(bits)));
}

Expr bits_from(const Call& call, Expr x, int first, int count) {
  return apply(Op::kShiftRight, x, first) & word(call, (std::uint64_t{1} << count) - 1);
}

/// The finaliser of SplitMix64.
Expr scramble(const Call& call, Expr x) {
  const auto fold = [&](Expr y, int shift) {
    return apply(Op::kXor, y, bits_from(call, y, shift, 64 - shift));
  };
  return fold(
      fold(fold(x, 30) * word(call, 0xBF58476D1CE4E5B9), 27) * word(call, 0x94D049BB133111EB), 31);
}

/// With a seed, an engine's runs give the same series each time that it is built.
Expr random_words(const Call& call, const Shape& shape) {
  const std::int64_t seed =
      call.has("seed") ? std::bit_cast<std::uint32_t>(call.real("seed")) : std::random_device()();
  const auto draws = std::make_shared<std::atomic<std::int64_t>>(seed << 30);
  const auto draw = [draws](std::span<const Tensor>, const SymbolValues&) {
    const std::int64_t key = draws->fetch_add(1);
    return std::vector{tensor_of_integers(DType::kInt64, {}, {&key, 1})};
  };
  const Expr key = call.on_host({"RandomKey", draw, false}, {}, {{DType::kInt64, {}}})[0];
  const Expr steps = call.iota(element_count(shape)) * word(call, 0x9E3779B97F4A7C15);
  return reshape(scramble(call, scramble(call, key) + steps), shape);
}

/// In [0, 1). A word has two independent fields.
Expr fraction(const Call& call, Expr words, int field = 0) {
  return cast(bits_from(call, words, 32 * field, kFieldBits), DType::kFloat32) *
         (1.0 / (1 << kFieldBits));
}

ir::Type result_type(const Call& call) {
  if (call.input_count() > 0) {
    return {call.dtype("dtype", call.input(0).dtype()), call.input(0).shape()};
  }
  Shape shape = to_shape(call.integers("shape"));
  for (Dim& size : shape) size = call.not_negative(size, "a size");
  return {call.dtype("dtype", DType::kFloat32), shape};
}

Outputs uniform(Call& call) {
  const ir::Type type = result_type(call);
  const double low = call.real("low", 0);
  return cast(fraction(call, random_words(call, type.shape)) * (call.real("high", 1) - low) + low,
              type.dtype);
}

/// By Box and Muller's transform.
Outputs normal(Call& call) {
  const ir::Type type = result_type(call);
  const Expr words = random_words(call, type.shape);
  const Expr radius = apply(Op::kSqrt, -2 * apply(Op::kLog, 1 - fraction(call, words, 0)));
  const Expr x = radius * apply(Op::kCos, fraction(call, words, 1) * (2 * std::numbers::pi));
  return cast(x * call.real("scale", 1) + call.real("mean", 0), type.dtype);
}

Outputs bernoulli(Call& call) {
  const Expr chance = cast(call.floats(0), DType::kFloat32);
  return cast(fraction(call, random_words(call, chance.shape())) < chance, result_type(call).dtype);
}

/// The largest of the logits plus Gumbel noise is a fair draw.
Outputs multinomial(Call& call) {
  const Expr logits = cast(call.floats(0), DType::kFloat32);
  check_length("the input's shape", logits.rank(), 2);
  const Dim count = call.not_negative(call.integer("sample_size", 1), "sample_size");
  const Expr even = fraction(call, random_words(call, {logits.dim(0), count, logits.dim(1)}));
  const Expr noisy = unsqueeze(logits, 1) - apply(Op::kLog, -apply(Op::kLog, maximum(even, 1e-9)));
  return cast(squeeze(reduce(noisy, ir::Reduce::Kind::kArgMax, {2}), {2}),
              call.dtype("dtype", DType::kInt32));
}

constexpr Operator kOperators[] = {
    {"Bernoulli", 15, 1, "dtype seed", bernoulli},
    {"Multinomial", 7, 1, "dtype sample_size seed", multinomial},
    {"RandomNormal", 1, 0, "dtype mean scale seed shape", normal},
    {"RandomNormalLike", 1, 1, "dtype mean scale seed", normal},
    {"RandomUniform", 1, 0, "dtype high low seed shape", uniform},
    {"RandomUniformLike", 1, 1, "dtype high low seed", uniform},
};

}  // namespace

Family random_operators() { return {"Random numbers", kOperators}; }

}  // namespace ingot::onnx
