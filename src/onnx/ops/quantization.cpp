// Quantised operators: real = (stored - zero point) * scale.

#include "base/elements.h"
#include "base/narrow_float.h"
#include "onnx/operators.h"
#include "onnx/ops/windows.h"

namespace ingot::onnx {
namespace {

using Kind = ir::Reduce::Kind;
using Optional = std::optional<Expr>;

constexpr DType kReal = DType::kFloat32;
constexpr DType kSum = DType::kInt32;

Optional optional_input(const Call& call, int index) {
  return call.has_input(index) ? Optional(call.input(index)) : std::nullopt;
}

bool is_single(Expr x) { return element_count(x.shape()) == 1; }

/// One value, or a list that lies along an axis. Anything else already broadcasts.
Expr along(Expr parameter, int axis, int rank) {
  if (is_single(parameter)) return reshape(parameter, {});
  return parameter.rank() == 1 ? along_axis(parameter, to_axis(axis, rank), rank) : parameter;
}

/// Repeats each position along the axis `block` times, up to `length`.
Expr repeat_blocks(Expr x, int axis, const Dim& block, const Dim& length) {
  const Shape repeated = join({x.dims(0, axis + 1), {block}, x.dims(axis + 1, x.rank())});
  return slice(flatten(broadcast(unsqueeze(x, axis + 1), repeated), axis, axis + 2), axis, 0,
               length);
}

/// A scale or zero point of QuantizeLinear or DequantizeLinear: per tensor, axis or block.
Expr parameter_for(const Call& call, int index, Expr x) {
  const Expr given = call.input(index);
  if (is_single(given)) return reshape(given, {});
  const int axis = to_axis(call.integer("axis", 1), x.rank());
  const std::int64_t block = call.integer("block_size", 0);
  const char* what = index == 1 ? "the scale" : "the zero point";
  if (block <= 0) {
    require_shape(given, {x.dim(axis)}, what);
    return along_axis(given, axis, x.rank());
  }
  Shape blocks = x.shape();
  blocks[axis] = ceil_div(x.dim(axis), block);
  require_shape(given, blocks, what);
  return repeat_blocks(given, axis, block, x.dim(axis));
}

/// `steps` is the real value over the scale.
Expr to_stored(Expr steps, const Optional& zero_point, DType dtype, bool saturate = true) {
  steps = widened(steps);
  if (is_integer(dtype)) steps = apply(Op::kRound, steps);
  if (zero_point) steps = steps + cast(*zero_point, steps.dtype());
  // A cast to an integer saturates by itself.
  if (is_float(dtype) && saturate)
    steps = clamp(steps, -largest_finite(dtype), largest_finite(dtype));
  return cast(steps, dtype);
}

Expr to_real(Expr stored, Expr scale, const Optional& zero_point) {
  const Expr x = cast(stored, kReal);
  return (zero_point ? x - cast(*zero_point, kReal) : x) * cast(scale, kReal);
}

Optional zero_point_for(const Call& call, Expr x) {
  return call.has_input(2) ? Optional(parameter_for(call, 2, x)) : std::nullopt;
}

DType chosen_type(const Call& call, std::string_view name, DType fallback) {
  return call.integer(name, 0) == 0 ? fallback : call.dtype(name);
}

Outputs quantize_linear(Call& call) {
  const Expr x = call.input(0);
  const Expr scale = parameter_for(call, 1, x);
  const bool divides_in_own_type = is_float(scale.dtype()) && size_of(scale.dtype()) > 1;
  const DType precision =
      chosen_type(call, "precision", divides_in_own_type ? scale.dtype() : kReal);
  const DType dtype =
      call.has_input(2) ? call.input(2).dtype() : chosen_type(call, "output_dtype", DType::kUint8);
  return to_stored(cast(x, precision) / cast(scale, precision), zero_point_for(call, x), dtype,
                   call.flag("saturate", true));
}

Outputs dequantize_linear(Call& call) {
  const Expr x = call.input(0);
  const DType scale_type = call.floats(1).dtype();
  return cast(to_real(x, parameter_for(call, 1, x), zero_point_for(call, x)),
              chosen_type(call, "output_dtype", size_of(scale_type) > 1 ? scale_type : kReal));
}

/// The stored values, their scale and their zero point.
std::vector<Expr> quantize_dynamically(Expr x) {
  const std::vector<int> axes = axis_range(0, x.rank());
  const Expr least = minimum(reshape(reduce(x, Kind::kMin, axes), {}), 0);
  const Expr span = maximum(reshape(reduce(x, Kind::kMax, axes), {}), 0) - least;
  const Expr scale = where(equals(span, 0), 1, span / 255);
  const Expr zero_point = to_stored(-least / scale, std::nullopt, DType::kUint8);
  return {to_stored(x / scale, zero_point, DType::kUint8), scale, zero_point};
}

Outputs dynamic_quantize_linear(Call& call) { return quantize_dynamically(call.floats(0)); }

/// (a - a_zero) (b - b_zero), as the product of the stored bytes and corrections that are cheap.
Expr integer_product(Expr a, const Optional& a_zero, Expr b, const Optional& b_zero) {
  if (a.rank() == 1 || b.rank() == 1 || is_float(a.dtype()) || is_float(b.dtype())) {
    const DType wide = is_float(a.dtype()) || is_float(b.dtype()) ? kReal : kSum;
    const auto centered = [&](Expr x, const Optional& zero, int axis) {
      return zero ? cast(x, wide) - cast(along(*zero, axis, x.rank()), wide) : cast(x, wide);
    };
    return matmul(centered(a, a_zero, -2), centered(b, b_zero, -1));
  }
  Expr sums = cast(matmul(a, b), kSum);
  Expr column_sums = reduce(cast(b, kSum), Kind::kSum, {b.rank() - 2});
  if (b_zero) {
    const Expr zero = cast(along(*b_zero, -1, b.rank()), kSum);
    sums = sums - reduce(cast(a, kSum), Kind::kSum, {a.rank() - 1}) * zero;
    column_sums = column_sums - zero * a.dim(a.rank() - 1);
  }
  return a_zero ? sums - cast(along(*a_zero, -2, a.rank()), kSum) * column_sums : sums;
}

Outputs matmul_integer(Call& call) {
  return integer_product(call.input(0), optional_input(call, 2), call.input(1),
                         optional_input(call, 3));
}

Expr product_scale(Expr a_scale, Expr b_scale, int rank) {
  return cast(along(a_scale, -2, rank), kReal) * cast(along(b_scale, -1, rank), kReal);
}

/// By the output's scale, which is input `first`, and its zero point, which is the next.
Expr requantize(const Call& call, Expr sums, Expr scale, int first) {
  const Expr factor = scale / cast(as_scalar(call.floats(first), "the output's scale"), kReal);
  const Expr zero_point = as_scalar(call.input(first + 1), "the output's zero point");
  return to_stored(cast(sums, kReal) * factor, zero_point, zero_point.dtype());
}

Outputs qlinear_matmul(Call& call) {
  const Expr sums = integer_product(call.input(0), call.input(2), call.input(3), call.input(5));
  return requantize(call, sums, product_scale(call.floats(1), call.floats(4), sums.rank()), 6);
}

Outputs qgemm(Call& call) {
  const auto matrix = [&](int index, std::string_view transposed) {
    check_length("a factor's shape", call.input(index).rank(), 2);
    return call.flag(transposed) ? transpose(call.input(index), {1, 0}) : call.input(index);
  };
  Expr sums =
      integer_product(matrix(0, "transA"), call.input(2), matrix(3, "transB"), call.input(5));
  if (call.has_input(6)) sums = sums + fitting(call.input(6), sums);
  const Expr scale = product_scale(call.floats(1), call.floats(4), 2) * call.real("alpha", 1);
  return call.has_input(7) ? requantize(call, sums, scale, 7) : cast(sums, kReal) * scale;
}

Expr real_product(Expr sums, Expr a_scale, Expr b_scale, const Optional& bias) {
  const Expr y = cast(sums, kReal) * product_scale(a_scale, b_scale, sums.rank());
  return cast(bias ? y + cast(*bias, kReal) : y, a_scale.dtype());
}

Outputs matmul_integer_to_float(Call& call) {
  const Expr sums = integer_product(call.input(0), optional_input(call, 4), call.input(1),
                                    optional_input(call, 5));
  return real_product(sums, call.floats(2), call.floats(3), optional_input(call, 6));
}

Outputs dynamic_quantize_matmul(Call& call) {
  const std::vector<Expr> a = quantize_dynamically(call.floats(0));
  const Expr sums = integer_product(a[0], a[2], call.input(1), optional_input(call, 3));
  return real_product(sums, a[1], call.floats(2), optional_input(call, 4));
}

/// Channels last. The padding stands for real zeros, so it holds the input's zero point.
Expr integer_conv(const Call& call, const Optional& x_zero, Expr given, const Optional& w_zero) {
  ir::Conv settings{sliding_window(call, kernel_shape(call, given)), call.integer("group", 1)};
  ir::Window& window = settings.window;
  Expr x = channels_last(call.input(0));
  const Expr weights = channels_last(given);
  const auto conv = [&](Expr w) {
    return cast(x.wrap(x.builder().conv(x.value(), w.value(), settings)), kSum);
  };
  if (x_zero) {
    const ir::Pad amounts{join({{0}, window.pad_before, {0}}), join({{0}, window.pad_after, {0}})};
    x = x.wrap(x.builder().pad(x.value(), as_scalar(*x_zero, "the zero point").value(), amounts));
    window.pad_before = window.pad_after = Shape(window.size.size(), 0);
  }
  Expr sums = conv(weights);
  Expr centered = flatten(cast(weights, kSum), 1, weights.rank());
  if (w_zero) {
    const Shape filter = weights.dims(1, weights.rank());
    const Expr totals =
        conv(broadcast(call.scalar(given.dtype(), 1), join({{settings.groups}, filter})));
    const Dim& outputs = weights.dim(0);
    const Expr zero = cast(flatten(*w_zero, 0, w_zero->rank()), kSum);
    sums = sums -
           repeat_blocks(totals, x.rank() - 1, floor_div(outputs, settings.groups), outputs) * zero;
    centered = centered - unsqueeze(zero, 1);
  }
  if (!x_zero) return sums;
  return sums - cast(reshape(*x_zero, {}), kSum) * squeeze(reduce(centered, Kind::kSum, {1}), {1});
}

Outputs conv_integer(Call& call) {
  return channels_first(
      integer_conv(call, optional_input(call, 2), call.input(1, 3), optional_input(call, 3)));
}

Outputs qlinear_conv(Call& call) {
  Expr sums = integer_conv(call, call.input(2), call.input(3, 3), call.input(5));
  if (call.has_input(8)) sums = sums + fitting(call.input(8), sums);
  const Expr scale =
      product_scale(as_scalar(call.floats(1), "the scale"), call.floats(4), sums.rank());
  return channels_first(requantize(call, sums, scale, 6));
}

/// The input at `first`, which its scale and optional zero point follow.
Expr real_input(const Call& call, int first) {
  const Optional zero = optional_input(call, first + 2);
  return to_real(call.input(first), as_scalar(call.floats(first + 1), "a scale"),
                 zero ? Optional(as_scalar(*zero, "a zero point")) : std::nullopt);
}

/// By the scale that is input `first`, and the optional zero point after it.
Expr stored_output(const Call& call, Expr y, int first, DType dtype) {
  const Optional zero = optional_input(call, first + 1);
  return to_stored(y / as_scalar(call.floats(first), "a scale"),
                   zero ? Optional(as_scalar(*zero, "a zero point")) : std::nullopt, dtype);
}

template <Op Operation>
Outputs qlinear_binary(Call& call) {
  const Expr y = apply(Operation, real_input(call, 0), real_input(call, 3));
  return stored_output(call, y, 6, call.input(0).dtype());
}

template <Expr (*Function)(const Call&, Expr)>
Outputs qlinear_unary(Call& call) {
  return stored_output(call, Function(call, real_input(call, 0)), 3, call.input(0).dtype());
}

Expr sigmoid(const Call&, Expr x) { return apply(Op::kSigmoid, x); }

Expr leaky_relu(const Call& call, Expr x) { return where(x < 0, x * call.real("alpha", 0.01F), x); }

Expr softmax(const Call& call, Expr x) {
  const int axis = to_axis(call.integer("axis", -1), x.rank());
  const auto rows = [](Expr y) { return y.wrap(y.builder().softmax(y.value())); };
  if (call.integer("opset") < 13) return reshape(rows(flatten(x, axis, x.rank())), x.shape());
  return move_axis(rows(move_axis(x, axis, x.rank() - 1)), x.rank() - 1, axis);
}

Expr global_average_pool(const Call& call, Expr x) {
  const int first = call.flag("channels_last") ? 1 : 2;
  return reduce(x, Kind::kMean, axis_range(first, first + x.rank() - 2));
}

Expr average_pool(const Call& call, Expr x) {
  if (call.flag("channels_last"))
    fail(ErrorCode::kUnsupportedNodeAttr, "channels_last is not supported");
  return average_pool_of(call, x);
}

Outputs qlinear_concat(Call& call) {
  std::vector<Expr> parts = {real_input(call, 2)};
  for (int first = 5; first < call.input_count(); first += 3)
    parts.push_back(real_input(call, first));
  const Expr y = concat(parts, to_axis(call.integer("axis"), parts[0].rank()));
  return stored_output(call, y, 0, call.input(2).dtype());
}

Outputs qlinear_where(Call& call) {
  return stored_output(call, where(call.bools(0), real_input(call, 1), real_input(call, 4)), 7,
                       call.input(1).dtype());
}

/// Each byte of the last axis becomes its fields of `bits`, the lowest first.
Expr unpack_bytes(const Call& call, Expr bytes, std::int64_t bits) {
  if (bits == 8) return bytes;
  if (bytes.dtype() != DType::kUint8) {
    fail(ErrorCode::kUnsupportedNodeDatatype, "its packed values are {}; expected uint8",
         name_of(bytes.dtype()));
  }
  // A Map over a language model's weights would take seconds to evaluate.
  const auto unpack = [bits](std::span<const Tensor> inputs, const SymbolValues&) {
    std::vector<std::int64_t> shape = inputs[0].shape();
    shape.back() *= 8 / bits;
    const Tensor fields = uninitialized(DType::kUint4, shape);
    std::uint8_t* field = elements<std::uint8_t>(fields).data();
    for (const std::uint8_t byte : elements<std::uint8_t>(inputs[0])) {
      if (bits == 4) {
        *field++ = byte & 15;
        *field++ = byte >> 4;
      } else {
        for (int shift = 0; shift < 8; shift += 2) *field++ = byte >> shift & 3;
      }
    }
    return std::vector{fields};
  };
  Shape shape = bytes.shape();
  shape.back() = shape.back() * (8 / bits);
  return call.on_host({fmt::format("Unpack{}", bits), unpack}, {bytes},
                      {{DType::kUint4, shape}})[0];
}

Outputs matmul_nbits(Call& call) {
  const std::int64_t bits = call.integer("bits", 4);
  const std::int64_t block = call.integer("block_size");
  if ((bits != 2 && bits != 4 && bits != 8) || block < 8 || block % 8 != 0 || call.has_input(4)) {
    fail(ErrorCode::kUnsupportedNodeAttr,
         "it has {} bits in blocks of {}; expected 2, 4 or 8, a multiple of 8, and no g_idx", bits,
         block);
  }
  const Dim depth = call.not_negative(call.integer("K"), "K");
  const Dim columns = call.not_negative(call.integer("N"), "N");
  const Dim blocks = ceil_div(depth, block);
  const Expr stored =
      unpack_bytes(call, reshape(call.input(1), {columns, blocks, block / 8 * bits}), bits);
  Expr zero = call.scalar(kReal, 1 << (bits - 1));
  if (call.has_input(3) && is_float(call.input(3).dtype())) {
    zero = reshape(call.input(3), {columns, blocks, 1});
  } else if (call.has_input(3)) {
    const Expr packed = reshape(call.input(3), {columns, ceil_div(blocks * bits, 8)});
    zero = unsqueeze(slice(unpack_bytes(call, packed, bits), 1, 0, blocks), 2);
  }
  const Expr a = call.floats(0);
  const Expr real = to_real(stored, reshape(call.floats(2), {columns, blocks, 1}), zero);
  const Expr y =
      matmul(a, transpose(slice(flatten(cast(real, a.dtype()), 1, 3), 1, 0, depth), {1, 0}));
  return call.has_input(5) ? y + fitting(call.floats(5), y) : y;
}

constexpr std::string_view kConv = "auto_pad dilations group kernel_shape pads strides";

constexpr Operator kOperators[] = {
    {"ConvInteger", 10, 4, kConv, conv_integer},
    {"DequantizeLinear", 10, 3, "axis block_size output_dtype", dequantize_linear},
    {"DynamicQuantizeLinear", 11, 1, "", dynamic_quantize_linear},
    {"MatMulInteger", 10, 4, "", matmul_integer},
    {"QLinearConv", 10, 9, kConv, qlinear_conv},
    {"QLinearMatMul", 10, 8, "", qlinear_matmul},
    {"QuantizeLinear", 10, 3, "axis block_size output_dtype precision saturate", quantize_linear},
    {"com.microsoft:DequantizeLinear", 1, 3, "axis", dequantize_linear},
    {"com.microsoft:DynamicQuantizeMatMul", 1, 5, "", dynamic_quantize_matmul},
    {"com.microsoft:MatMulIntegerToFloat", 1, 7, "", matmul_integer_to_float},
    {"com.microsoft:MatMulNBits", 1, 6, "K N accuracy_level bits block_size", matmul_nbits,
     "No `g_idx`."},
    {"com.microsoft:QGemm", 1, 9, "alpha transA transB", qgemm},
    {"com.microsoft:QLinearAdd", 1, 8, "", qlinear_binary<Op::kAdd>},
    {"com.microsoft:QLinearAveragePool", 1, 5,
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides",
     qlinear_unary<average_pool>, "No `channels_last`."},
    {"com.microsoft:QLinearConcat", 1, Operator::kAnyCount, "axis", qlinear_concat},
    {"com.microsoft:QLinearGlobalAveragePool", 1, 5, "channels_last",
     qlinear_unary<global_average_pool>},
    {"com.microsoft:QLinearLeakyRelu", 1, 5, "alpha", qlinear_unary<leaky_relu>},
    {"com.microsoft:QLinearMul", 1, 8, "", qlinear_binary<Op::kMul>},
    {"com.microsoft:QLinearSigmoid", 1, 5, "", qlinear_unary<sigmoid>},
    {"com.microsoft:QLinearSoftmax", 1, 5, "axis opset", qlinear_unary<softmax>},
    {"com.microsoft:QLinearWhere", 1, 9, "", qlinear_where},
    {"com.microsoft:QuantizeLinear", 1, 3, "axis", quantize_linear},
};

}  // namespace

Family quantization_operators() { return {"Quantisation", kOperators}; }

}  // namespace ingot::onnx
