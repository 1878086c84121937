#include "cuda/cases.h"

#include <cmath>

#include "support/tensors.h"

namespace ingot::cuda {
namespace {

using ir::Op;
using ir::Value;
using Cell = ir::Recurrent::Cell;
using Sizes = std::vector<std::int64_t>;
using Draw = std::function<void(Sketch&)>;

constexpr DType kF16 = DType::kFloat16;
constexpr DType kBf16 = DType::kBfloat16;
constexpr DType kF32 = DType::kFloat32;

/// With a bias, an activation and a residual. Zero rows means `n`.
Draw dense(std::int64_t rows, std::int64_t k, std::int64_t columns) {
  return [=](Sketch& s) {
    const Dim m = rows > 0 ? Dim(rows) : s.n;
    Value* y = s.b.matmul(s.input({m, k}), s.weight({k, columns}, 2 / std::sqrt(k)));
    y = s.b.apply(Op::kGelu, {s.b.apply(Op::kAdd, {y, s.weight({columns})})});
    s.output(s.b.apply(Op::kAdd, {y, s.input({m, columns})}));
  };
}

/// The first normalisation feeds a product and a residual; the second has no mean or bias.
Draw feed_forward(std::int64_t width) {
  return [=](Sketch& s) {
    const auto project = [&](Value* x, std::int64_t columns) {
      const std::int64_t k = x->shape.back().value();
      return s.b.apply(
          Op::kAdd, {s.b.matmul(x, s.weight({k, columns}, 2 / std::sqrt(k))), s.weight({columns})});
    };
    const auto normalize = [&](Value* x, bool center) {
      return s.b.apply(Op::kMul, {s.b.normalize(x, {1e-3F, center}), s.weight({width})});
    };
    Value* x = s.b.apply(Op::kAdd, {project(s.input({2, s.n, 40}), width), s.b.scalar(s.dtype, 1)});
    x = s.b.apply(Op::kAdd, {normalize(x, true), s.weight({width})});
    x = s.b.apply(Op::kAdd, {project(s.b.apply(Op::kGelu, {project(x, 136)}), width), x});
    s.output(project(normalize(x, false), 50));
  };
}

void batched_products(Sketch& s) {
  Value* x = s.input({s.n, 3, 17, 24});
  s.output(s.b.matmul(x, s.b.transpose(s.input({s.n, 3, 9, 24}), {0, 1, 3, 2})));
  s.output(s.b.matmul(s.b.transpose(x, {0, 1, 3, 2}), s.input({1, 1, 17, 5})));
}

void integer_product(Sketch& s) {
  s.output(
      s.b.matmul(s.input(s.dtype, {s.n, 70}, -128, 127), s.input(s.dtype, {70, 19}, -128, 127)));
}

/// Requantised. Few bits are in the sums, so float8 products are exact too.
Draw byte_product(std::int64_t k, std::int64_t columns) {
  return [=](Sketch& s) {
    const bool is_whole = is_integer(s.dtype);
    const Tensor weights = convert(test::random_tensor(DType::kInt8, {k, columns}, 7,
                                                       is_whole ? -128 : -3, is_whole ? 127 : 3),
                                   is_whole ? DType::kInt8 : s.dtype);
    Value* x = s.input(is_whole ? s.dtype : DType::kInt8, {s.n, k}, 0,
                       is_whole ? 255 - 128 * is_signed(s.dtype) : 3);
    Value* y = s.b.cast(s.b.matmul(s.b.cast(x, s.dtype), s.b.constant(weights)), kF32);
    s.output(s.b.cast(s.b.apply(Op::kMul, {y, s.b.scalar(kF32, 1.0 / 1024)}), s.dtype));
  };
}

Draw quantized_product(DType stored, std::int64_t k, std::int64_t block) {
  return [=](Sketch& s) {
    constexpr std::int64_t kColumns = 70;
    const double count = stored == DType::kInt8 || stored == DType::kUint8 ? 256 : 16;
    const double least = is_signed(stored) ? -count / 2 : 0;
    const Sizes blocks = {kColumns, (k + block - 1) / block};
    const std::vector<Value*> inputs = {
        s.input({s.n, k}),
        s.b.constant(test::random_tensor(stored, {kColumns, k}, 1, least, least + count - 1)),
        s.weight(blocks), s.b.constant(test::random_tensor(kF32, blocks, 2, least, least + count))};
    Value* y = s.b.add(ir::QuantizedMatMul{block}, inputs, {{kF32, {s.n, kColumns}}}).output();
    s.output(s.b.apply(Op::kAdd, {y, s.weight({kColumns})}));
  };
}

void tiny_types(Sketch& s) {
  Value* x = s.b.apply(Op::kSinh, {s.b.cast(s.input(DType::kInt32, {s.n}, -6, 6), kF32)});
  x = s.b.apply(Op::kMul, {s.b.cast(s.b.cast(x, kBf16), kF32), s.input(kF32, {s.n}, -1, 1)});
  for (auto type = static_cast<int>(DType::kFloat8E4m3fn); type <= static_cast<int>(DType::kInt2);
       ++type) {
    Value* tiny =
        s.b.cast(static_cast<DType>(type) == DType::kFloat8E8m0fnu ? s.b.apply(Op::kAbs, {x}) : x,
                 static_cast<DType>(type));
    s.output(tiny);
    s.output(s.b.cast(tiny, kF32));
  }
}

/// `draw` gives a region's outputs, from inputs like `arguments`.
using DrawRegion = std::function<std::vector<Value*>(ir::Builder&, const std::vector<Value*>&)>;
std::shared_ptr<ir::Graph> region(ir::Builder& outer, const std::vector<Value*>& arguments,
                                  const DrawRegion& draw) {
  auto graph = std::make_shared<ir::Graph>(outer.graph().symbols);
  ir::Builder b(*graph);
  std::vector<Value*> inputs;
  inputs.reserve(arguments.size());
  for (const Value* argument : arguments) inputs.push_back(graph->add_input(argument->type()));
  graph->outputs = draw(b, inputs);
  return graph;
}

/// Multiplies on even trips only, swaps its two carried values, and stacks one of them. A second
/// loop then stops when its sum is large enough.
void loops(Sketch& s) {
  constexpr std::int64_t kTrips = 5;
  const auto step = [](ir::Builder& b, const std::vector<Value*>& in) -> std::vector<Value*> {
    const std::vector<Value*> captured = {in[3], in[4]};
    const auto multiply = region(b, captured, [](ir::Builder& b, const auto& in) {
      return std::vector{b.apply(Op::kTanh, {b.matmul(in[0], in[1])})};
    });
    const auto keep =
        region(b, captured, [](ir::Builder&, const auto& in) { return std::vector{in[0]}; });
    Value* odd =
        b.cast(b.apply(Op::kAnd, {in[0], b.integer_scalar(DType::kInt64, 1)}), DType::kBool);
    Value* next = b.add(ir::If{keep, multiply}, {odd, in[3], in[4]}, {in[3]->type()}).output();
    return {in[1], next, in[2], in[3]};
  };
  std::vector<Value*> in = {s.b.integer_scalar(DType::kInt64, kTrips),
                            s.b.integer_scalar(DType::kBool, 1), s.input({s.n, 48}),
                            s.input({s.n, 48}), s.weight({48, 48}, 0.3)};
  const ir::Type rows = in[2]->type();
  const ir::Node& first =
      s.b.add(ir::Loop{region(s.b, in, step), 2}, in, {rows, rows, {s.dtype, {kTrips, s.n, 48}}});
  for (const auto& value : first.outputs) s.output(value.get());

  const auto grow = [](ir::Builder& b, const std::vector<Value*>& in) {
    Value* sum = b.apply(Op::kAdd, {in[2], in[0]});
    return std::vector{b.apply(Op::kLess, {sum, in[3]}), sum};
  };
  Value* count = s.b.size_scalar(s.n);
  in = {s.b.integer_scalar(DType::kInt64, 1 << 30), s.b.apply(Op::kLess, {in[0], count}), in[0],
        count};
  s.output(s.b.add(ir::Loop{region(s.b, in, grow), 1}, in, {count->type()}).output());
}

Shape image_shape(Sketch& s, const Sizes& spatial, std::int64_t channels) {
  Shape shape = {s.n};
  shape.insert(shape.end(), spatial.begin(), spatial.end());
  shape.emplace_back(channels);
  return shape;
}

Value* filter(Sketch& s, const ir::Window& window, std::int64_t channels, std::int64_t outputs) {
  Sizes shape = window.size;
  shape.insert(shape.begin(), outputs);
  shape.push_back(channels);
  return s.weight(shape, 0.2);
}

Draw conv(const Sizes& spatial, std::int64_t channels, std::int64_t outputs,
          const ir::Window& window, std::int64_t groups = 1) {
  return [=](Sketch& s) {
    Value* y = s.b.conv(s.input(image_shape(s, spatial, channels)),
                        filter(s, window, channels / groups, outputs), {window, groups});
    y = s.b.apply(Op::kAdd, {s.b.apply(Op::kAdd, {y, s.weight({outputs})}), s.input(y->shape)});
    s.output(s.b.apply(Op::kMax, {y, s.b.scalar(s.dtype, 0)}));
  };
}

ir::Window square(std::int64_t size, std::int64_t stride) {
  return {{size, size}, {stride, stride}, {1, 1}, {size / 2, size / 2}, {size / 2, size / 2}};
}

void fixed_conv(Sketch& s) {
  s.output(s.b.conv(s.input({2, 9, 7, 32}), filter(s, square(3, 1), 32, 64), {square(3, 1)}));
}

void byte_conv(Sketch& s) {
  Value* weights = s.b.constant(test::random_tensor(DType::kInt8, {40, 3, 3, 48}, 7, -128, 127));
  s.output(s.b.conv(s.input(s.dtype, {s.n, 9, 7, 48}, 0, 255), weights, {square(3, 2)}));
}

/// Ties, both ends of each range and far beyond them, at even and odd zero points.
void quantizers(Sketch& s) {
  Value* halves = s.b.cast(s.input(DType::kInt8, {s.n}, -128, 127), kF32);
  for (const auto& [dtype, scale, zero] : {std::tuple{DType::kUint8, 2.0, 3},
                                           {DType::kUint8, 0.4, 128},
                                           {DType::kInt8, 2.0, -101},
                                           {DType::kInt8, 1e-5, 0}}) {
    Value* steps = s.b.apply(Op::kRound, {s.b.apply(Op::kDiv, {halves, s.b.scalar(kF32, scale)})});
    s.output(s.b.cast(s.b.apply(Op::kAdd, {steps, s.b.scalar(kF32, zero)}), dtype));
  }
}

void transposed_conv(Sketch& s) {
  const ir::Window window{{3, 4}, {2, 3}, {2, 1}, {1, 0}, {0, 2}};
  s.output(
      s.b.conv_transpose(s.input({s.n, 5, 6, 8}), filter(s, window, 4, 6), {window, 2}, {12, 17}));
}

/// The passes turn both into ordinary convolutions.
void upsampling_convs(Sketch& s) {
  const ir::Window plane{{4, 3}, {2, 2}, {1, 1}, {1, 0}, {1, 1}};
  s.output(
      s.b.conv_transpose(s.input({2, s.n, 6, 8}), filter(s, plane, 8, 6), {plane}, {2 * s.n, 13}));
  const ir::Window line{{16}, {8}, {1}, {4}, {4}};
  s.output(s.b.conv_transpose(s.input({1, s.n, 16}), filter(s, line, 16, 5), {line}, {8 * s.n}));
}

void pools(Sketch& s) {
  Value* x = s.input({s.n, 10, 13, 24});
  for (const auto kind :
       {ir::Pool::Kind::kMax, ir::Pool::Kind::kMean, ir::Pool::Kind::kMeanWithPadding}) {
    s.output(s.b.pool(x, {kind, square(3, 2)}, true));
  }
}

void reductions(Sketch& s) {
  using Kind = ir::Reduce::Kind;
  Value* x = s.input({s.n, 7, 33, 40});
  s.output(s.b.reduce(x, {Kind::kMean, {1, 2}}));
  s.output(s.b.reduce(x, {Kind::kSum, {0, 1, 2, 3}}));
  s.output(s.b.reduce(x, {Kind::kMin, {3}}));
  s.output(s.b.reduce(x, {Kind::kProduct, {1}}));
  Value* ties = s.input(DType::kInt32, {s.n, 300}, -3, 3);
  s.output(s.b.reduce(ties, {Kind::kArgMax, {1}, true}));
  s.output(s.b.reduce(ties, {Kind::kArgMin, {1}}));
  s.output(s.b.reduce(ties, {Kind::kMax, {0}}));
}

Draw rows(std::int64_t columns) {
  return [=](Sketch& s) {
    Value* x = s.input(s.dtype, {s.n, columns}, 2, 9);
    Value* scaled = s.b.apply(Op::kMul, {s.b.normalize(x, {1e-5F, true}), s.weight({columns})});
    s.output(s.b.apply(Op::kAdd, {scaled, s.weight({columns})}));
    s.output(s.b.normalize(x, {1e-5F, false}));
    s.output(s.b.softmax(x, true));
    s.output(s.b.softmax(s.b.transpose(x, {1, 0})));
  };
}

/// Queries, keys and values are slices of one tensor, as after a merged product.
Draw attention(std::int64_t depth, bool masked, bool causal, std::int64_t groups = 4) {
  return [=](Sketch& s) {
    Value* all =
        s.b.transpose(s.input(s.dtype, {2, s.n, 4 + 2 * groups, depth}, -2, 2), {0, 2, 1, 3});
    Value* bias = masked ? s.input(kF32, {2, 1, 1, s.n}, -5, 5) : nullptr;
    s.output(s.b.attention(s.b.slice_axis(all, 1, 0, 4), s.b.slice_axis(all, 1, 4, groups),
                           s.b.slice_axis(all, 1, 4 + groups, groups), bias,
                           {.scale = 0.2F, .causal = causal}));
  };
}

Draw recurrent(ir::Recurrent kind, std::int64_t hidden, std::int64_t directions, bool ragged,
               bool has_peepholes = false) {
  return [=](Sketch& s) {
    constexpr std::int64_t kSteps = 11;
    const std::int64_t gates = kind.cell == Cell::kLstm ? 4 : kind.cell == Cell::kGru ? 3 : 1;
    std::vector<Value*> inputs = {
        s.input({kSteps, s.n, directions, gates * hidden}),
        s.weight({directions, gates * hidden, hidden}, 1 / std::sqrt(hidden)),
        s.input({directions, s.n, hidden}), nullptr};
    if (kind.cell == Cell::kLstm) inputs[3] = s.input({directions, s.n, hidden});
    if (kind.cell == Cell::kGru) inputs[3] = s.weight({directions, hidden});
    if (ragged) inputs.push_back(s.input(DType::kInt32, {s.n}, 0, kSteps));
    if (has_peepholes) inputs.push_back(s.weight({directions, 3 * hidden}));
    for (const auto& value : s.b.recurrent(inputs, kind).outputs) s.output(value.get());
  };
}

/// For two directions: the kinds of activation in turn, from `first_kind`.
ir::Recurrent with_activations(ir::Recurrent options, int first_kind) {
  for (int i = 0; i < 2 * std::ssize(usual_activations(options.cell)); ++i) {
    options.activations.push_back(
        {static_cast<ir::Activation::Kind>(first_kind + i), 0.3F, 0.6F, 0.9F});
  }
  return options;
}

void float_functions(Sketch& s) {
  Value* x = s.input(s.dtype, {s.n, 36}, 0.1, 0.9);
  Value* y = s.input(s.dtype, {36}, -3, 3);
  std::vector<Value*> results;
  for (auto op = static_cast<int>(Op::kFloor); op <= static_cast<int>(Op::kGelu); ++op) {
    const bool needs_one_or_more = static_cast<Op>(op) == Op::kAcosh;
    results.push_back(
        s.b.apply(static_cast<Op>(op), {needs_one_or_more ? s.b.apply(Op::kExp, {x}) : x}));
  }
  for (const Op op : {Op::kSub, Op::kDiv, Op::kPow, Op::kMin, Op::kMax, Op::kMod, Op::kRem}) {
    results.push_back(s.b.apply(op, {x, y}));
  }
  for (Value* result : results) s.output(result);
}

void integer_functions(Sketch& s) {
  Value* x = s.input(s.dtype, {s.n, 35}, -120, 120);
  Value* y = s.input(s.dtype, {s.n, 1}, -3, 9);
  std::vector<Value*> results;
  for (auto op = static_cast<int>(Op::kAdd); op <= static_cast<int>(Op::kShiftRight); ++op) {
    if (static_cast<Op>(op) != Op::kPow) results.push_back(s.b.apply(static_cast<Op>(op), {x, y}));
  }
  for (const Op op : {Op::kNeg, Op::kAbs, Op::kSign, Op::kNot})
    results.push_back(s.b.apply(op, {x}));
  results.push_back(s.b.apply(Op::kSelect, {s.b.apply(Op::kLess, {x, y}), x, y}));
  results.push_back(s.b.cast(s.input(kF32, {s.n, 35}, -300, 300), s.dtype));
  s.output(s.b.concat(results, 0));
}

void ordered(Sketch& s) {
  Value* x = s.input(s.dtype, {s.n, 1500}, -90, 90);
  s.output(s.b.cumsum(x));
  for (const auto& value : s.b.top_k(x, 70, s.dtype == kF32).outputs) s.output(value.get());
  Value* updates = s.input(s.dtype, {s.n, 2500}, -9, 9);
  Value* columns = s.input(DType::kInt64, {s.n, 2500}, 0, 1499);
  for (const auto combine : {ir::Combine::kReplace, ir::Combine::kSum}) {
    s.output(s.b.scatter(x, updates, {s.b.iota(s.n, 0, 2), columns}, combine));
  }
}

void movement(Sketch& s) {
  Value* x = s.input({s.n, 6, 16});
  s.output(s.b.gather(s.weight({50, 16}), s.input(DType::kInt64, {s.n, 3}, -50, 49), 0));
  s.output(s.b.pad(x, s.b.scalar(s.dtype, 2), {{0, 1, 3}, {1, 0, 2}}));
  s.output(s.b.concat({x, s.b.slice_axis(x, 1, 5, 3, -2)}, 1));
  s.output(s.b.transpose(x, {2, 0, 1}));
  s.output(s.b.reshape(s.b.size_scalar(s.n * 3), {}));
}

}  // namespace

Sketch::Sketch(DType dtype) : dtype(dtype), n(graph.symbols->add("n")) {}

Value* Sketch::input(DType type, const Shape& shape, double least, double most) {
  if (!is_constant(shape)) graph.input_symbols = {*n.as_symbol()};
  ranges_.emplace_back(least, most);
  return graph.add_input({type, shape});
}

Value* Sketch::weight(const Sizes& shape, double scale) {
  return b.constant(test::random_tensor(dtype, shape, ++seed_, -scale, scale));
}

std::vector<Tensor> Sketch::random_inputs(std::int64_t n_value) const {
  std::vector<Tensor> tensors;
  for (std::size_t i = 0; i < ranges_.size(); ++i) {
    const Value& value = *graph.inputs[i];
    tensors.push_back(test::random_tensor(value.dtype, evaluate(value.shape, {n_value}),
                                          i + n_value, ranges_[i].first, ranges_[i].second));
  }
  return tensors;
}

double Case::tolerance() const {
  if (dtype == kBf16 || precision == Precision::kBf16) return 1.6e-2;
  return dtype == kF16 || precision != Precision::kFp32 ? 2e-3 : 1e-5;
}

const std::vector<Case>& cases() {
  const ir::Window uneven{{2, 3}, {2, 1}, {1, 2}, {0, 3}, {1, 1}};
  const ir::Window line{{5}, {2}, {1}, {2}, {2}};
  const ir::Window cube{{2, 3, 3}, {1, 2, 1}, {1, 1, 1}, {0, 1, 1}, {1, 1, 1}};
  static const std::vector<Case> all = {
      {"small_product", kF16, dense(0, 1544, 200), {70, 1, 300, 0}},
      {"one_row_product", kF16, dense(1, 520, 1001)},
      {"large_product", kF16, dense(0, 200, 760), {12001, 5}},
      // With SIMULATED_MULTIPROCESSORS=4, these three reach the tilings of the large ones.
      {"medium_product", kF16, dense(0, 456, 760), {530}},
      {"medium_conv", kF16, conv({21, 19}, 16, 128, square(3, 1)), {3}},
      {"medium_int8_product", DType::kInt8, byte_product(144, 96), {1100}},
      {"narrow_product", kF16, dense(0, 24, 16), {60000, 129}},
      {"feed_forward", kF16, feed_forward(160), {35}},

      {"bf16_product", kBf16, dense(33, 128, 96)},
      {"tf32_product", kF32, dense(0, 100, 72), {65, 3}, Precision::kTf32},
      {"narrowed_product", kF32, dense(0, 64, 64), {65, 3}, Precision::kFp16},
      {"fp32_product", kF32, dense(0, 67, 45), {130, 1, 0}},
      {"split_fp32_product", kF32, dense(0, 1100, 136), {70}},
      {"medium_fp32_product", kF32, dense(0, 200, 384), {300}},
      {"split_fp32_conv", kF32, conv({8, 9}, 36, 40, square(3, 2)), {2}},
      {"fp64_product", DType::kFloat64, dense(9, 21, 5)},
      {"batched_products", kF32, batched_products, {2, 1, 5}},
      {"integer_product", DType::kInt8, integer_product, {37}},
      {"int8_product", DType::kInt8, byte_product(1040, 72), {70, 1}},
      {"uint8_product", DType::kUint8, byte_product(48, 200), {3, 700}},
      {"float8_product", DType::kFloat8E4m3fn, byte_product(400, 40), {20}},
      {"int4_weights", kF32, quantized_product(DType::kInt4, 1376, 64), {1, 37}},
      {"uint8_weights", kF32, quantized_product(DType::kUint8, 96, 4096), {20, 3}},
      {"odd_uint4_weights", kF32, quantized_product(DType::kUint4, 50, 16), {5}},
      {"quantizers", kF32, quantizers, {700}},
      {"byte_conv", DType::kUint8, byte_conv, {2}},
      {"small_conv", kF16, conv({7, 7}, 136, 72, square(3, 1)), {1, 3}},
      {"large_conv", kF16, conv({41, 39}, 16, 128, square(3, 1)), {24, 1}},
      {"strided_pointwise_conv", kF16, conv({13, 14}, 64, 40, square(1, 2)), {2, 5}},
      {"uneven_conv", kF16, conv({9, 12}, 24, 36, uneven), {3, 1}},
      {"stem_conv", kF32, conv({30, 31}, 3, 32, square(7, 2)), {2, 1}, Precision::kFp16},
      {"line_conv", kBf16, conv({50}, 16, 24, line), {2, 1}},
      {"fixed_conv", kF16, fixed_conv},
      {"tf32_conv", kF32, conv({8, 9}, 20, 24, square(3, 2)), {2, 1}, Precision::kTf32},
      {"grouped_conv", kF32, conv({8, 9}, 12, 18, square(3, 2), 3), {2, 1}},
      {"banded_conv", kF16, conv({6, 7}, 144, 144, square(3, 2), 6), {2, 1}},
      {"thin_banded_conv", kBf16, conv({5, 6}, 136, 170, square(1, 1), 34), {3}},
      {"wide_banded_conv", kF16, conv({9}, 48, 256, line, 2), {2}},
      {"large_banded_conv", kF16, conv({41, 39}, 128, 128, square(3, 1), 32), {6}},
      {"cube_conv", kF32, conv({3, 6, 5}, 3, 4, cube), {2}},
      {"depthwise_conv", kF16, conv({15, 14}, 24, 24, square(3, 2), 24), {1, 4}},
      {"wide_depthwise_conv", kF32, conv({9, 8}, 6, 6, square(7, 1), 6), {2}},
      {"large_depthwise_conv", kF16, conv({30, 33}, 40, 40, square(7, 1), 40), {2, 1}},
      {"strided_depthwise_conv", kF32, conv({61, 50}, 72, 72, square(5, 2), 72), {2}},
      {"transposed_conv", kF32, transposed_conv, {2}},
      {"upsampling_convs", kF32, upsampling_convs, {5, 1}, Precision::kFp16},
      {"pools", kF16, pools, {2, 1}},
      {"reductions", kF32, reductions, {3, 1}},
      {"rows", kF16, rows(768), {5, 130}},
      {"odd_rows", kF32, rows(77), {300, 1}},
      {"long_rows", kF32, rows(70000), {2}},
      {"masked_attention", kF16, attention(64, true, false), {128, 1, 77, 300}},
      {"causal_attention", kBf16, attention(40, false, true, 2), {197, 16}},
      {"deep_attention", kF16, attention(80, false, false), {70, 33}},
      {"small_attention", kF16, attention(16, true, true, 1), {35}},
      {"fp32_attention", kF32, attention(40, true, true, 2), {70, 1}},
      {"plain_attention", kF32, attention(21, true, true, 1), {45, 1}},
      {"lstm", kF16, recurrent({Cell::kLstm}, 256, 2, false), {1, 9}},
      {"gru", kF16, recurrent({Cell::kGru}, 512, 1, false), {10, 3}},
      {"ragged_gru", kF16, recurrent({Cell::kGru, true}, 50, 1, true), {7}},
      {"ragged_lstm", kF32, recurrent({Cell::kLstm}, 37, 2, true), {5}},
      {"gru_reset_first", kF32, recurrent({Cell::kGru, false, false}, 70, 2, false), {3}},
      {"tanh_cell", kBf16, recurrent({Cell::kTanh}, 96, 1, true), {4}},
      {"peephole_lstm", kF16, recurrent({.couples_gates = true}, 40, 2, true, true), {3}},
      {"unusual_lstm", kF32, recurrent(with_activations({Cell::kLstm}, 1), 9, 2, true, true), {3}},
      {"unusual_gru",
       kF32,
       recurrent(with_activations({Cell::kGru, false, false}, 7), 9, 2, false),
       {3}},
      {"relu_cell", kF32, recurrent({Cell::kRelu}, 5, 1, false), {2}},
      {"float_functions", kF32, float_functions, {9}},
      {"int8_functions", DType::kInt8, integer_functions, {40}},
      {"int64_functions", DType::kInt64, integer_functions, {40}},
      {"ordered_floats", kF32, ordered, {3, 1}},
      {"ordered_integers", DType::kInt64, ordered, {3}},
      {"tiny_types", kF32, tiny_types, {3000}},
      {"loops", kF32, loops, {3, 700, 0}},
      {"narrow_loops", kF16, loops, {40}},
      {"movement", kF16, movement, {5000, 1, 0}},
  };
  return all;
}

}  // namespace ingot::cuda
