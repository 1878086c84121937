// Operators on the bits of packed values.
#include <bit>
#include <cstring>

#include "base/elements.h"
#include "onnx/operators.h"
#include "onnx/raw_data.h"

namespace ingot::onnx {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidNode;
constexpr DType kWord = DType::kUint64;
constexpr DType kReal = DType::kFloat32;

int stored_bits(DType dtype) { return dtype == DType::kBool ? 8 : bit_width(dtype); }

Expr reinterpret(const Call& call, Expr x, DType to) {
  if (to == DType::kString || stored_bits(to) != stored_bits(x.dtype())) {
    fail(kInvalid, "{} and {} must be numbers of one width", name_of(x.dtype()), name_of(to));
  }
  if (!is_float(to) && !is_float(x.dtype())) return cast(x, to);
  const auto compute = [to](std::span<const Tensor> in, const SymbolValues&) {
    const std::string raw = to_raw_data(in[0]);
    const Tensor result(to, in[0].shape());
    if (!raw.empty()) std::memcpy(bytes_of(result), raw.data(), raw.size());
    unpack_in_place(result);
    return std::vector{result};
  };
  return call.on_host({"BitCast", compute}, {x}, {{to, x.shape()}})[0];
}

Outputs bit_cast(Call& call) { return reinterpret(call, call.input(0), call.dtype("to")); }

/// Each `group` digits in base `radix` make a code of `width` bits.
struct Coding {
  explicit Coding(const Call& call) {
    const std::int64_t bits = call.integer("bits", 0);
    radix = call.has("bits") ? (bits >= 1 && bits <= 8 ? 1 << bits : 0) : call.integer("radix");
    group = call.has("bits") ? 1 : call.integer("group_size");
    if (radix < 2 || radix > 256 || group < 1) {
      fail(kInvalid, "expected 1 to 8 bits, or a radix of 2 to 256 and a positive group_size");
    }
    Dim codes = 1;
    for (std::int64_t i = 0; i < group; ++i) codes = codes * radix;
    width =
        static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(codes.value() - 1)));
  }

  std::int64_t radix;
  std::int64_t group;
  std::int64_t width;
};

/// Sees the last axis as a stream of fields of `from` bits, and cuts it into `count` of `to` bits.
Expr regroup_bits(const Call& call, Expr fields, std::int64_t from, std::int64_t to,
                  const Dim& count) {
  const int last = fields.rank() - 1;
  const Expr first_bit = call.iota(count, last, fields.rank()) * Dim(to);
  std::vector<Expr> at = positions(fields);
  Expr bits = call.scalar(kWord, 0);
  for (std::int64_t part = 0; part <= (to + from - 2) / from; ++part) {
    at[last] = first_bit / Dim(from) + Dim(part);
    const Expr field = cast(fetch(fields, at, Op::kFetchOrZero), kWord);
    const Expr shift = cast(apply(Op::kAbs, at[last] * Dim(from) - first_bit), kWord);
    bits = bits | apply(part == 0 ? Op::kShiftRight : Op::kShiftLeft, field, shift);
  }
  return bits & !apply(Op::kShiftLeft, !call.scalar(kWord, 0), Dim(to));
}

Outputs pack(Call& call) {
  const Coding coding(call);
  const int axis = to_axis(call.integer("axis", -1), call.input(0).rank());
  const int last = call.input(0).rank() - 1;
  const Expr digits = move_axis(call.indices(0), axis, last);
  const Dim count = ceil_div(digits.dim(last), coding.group);
  std::vector<Expr> at = positions(digits);
  Expr codes = call.size_scalar(0);
  for (std::int64_t digit = coding.group - 1; digit >= 0; --digit) {
    at[last] = call.iota(count, last, last + 1) * Dim(coding.group) + Dim(digit);
    codes = codes * Dim(coding.radix) + fetch(digits, at, Op::kFetchOrZero);
  }
  const DType dtype = call.dtype("output_type", DType::kUint8);
  const Dim words = ceil_div(count * coding.width, bit_width(dtype));
  return move_axis(cast(regroup_bits(call, codes, coding.width, bit_width(dtype), words), dtype),
                   last, axis);
}

Outputs unpack(Call& call) {
  const Coding coding(call);
  const int axis = to_axis(call.integer("axis", -1), call.input(0).rank());
  const int last = call.input(0).rank() - 1;
  const Expr words = move_axis(call.input(0), axis, last);
  const Dim length = call.not_negative(call.size(call.indices(1), "count"), "count");
  const Dim count = ceil_div(length, coding.group);
  const int word_bits = bit_width(words.dtype());
  call.builder().require_equal(words.dim(last), ceil_div(count * coding.width, word_bits),
                               "the packed words and those that the count needs");
  const Expr codes = regroup_bits(call, words, word_bits, coding.width, count);
  const Expr powers = apply(Op::kPow, Dim(coding.radix), call.iota(coding.group));
  const Expr digits = cast(unsqueeze(codes, last + 1), DType::kInt64) / powers % Dim(coding.radix);
  return move_axis(cast(slice(flatten(digits, last, last + 2), last, 0, length), DType::kUint8),
                   last, axis);
}

/// A block of GGUF weights in each row.
class Blocks {
 public:
  Blocks(const Call& call, const Dim& weights, int per_block, int bytes)
      : call_(call), bytes_(call.input(0)) {
    call.builder().require(equal(floor_mod(weights, per_block), 0),
                           "{} weights do not fill blocks of {}", {weights, per_block});
    require_shape(bytes_, {floor_div(weights, per_block) * bytes}, "the packed input");
    bytes_ = reshape(bytes_, {floor_div(weights, per_block), bytes});
  }

  Expr bytes(int first, int count) const { return slice(bytes_, 1, first, count); }

  Expr half(int first) const {
    const auto byte = [&](int offset) { return cast(bytes(first + offset, 1), DType::kUint16); };
    return cast(reinterpret(call_, byte(1) * 256 + byte(0), DType::kFloat16), kReal);
  }

  /// Each run of bytes gives all of its lowest fields, then all of the next.
  Expr fields(int first, int count, int bits, int run) const {
    const Expr runs = reshape(bytes(first, count), {bytes_.dim(0), count / run, 1, run});
    const Expr shifts = cast(call_.iota(8 / bits, 2, 4) * bits, DType::kUint8);
    return flatten(apply(Op::kAnd, apply(Op::kShiftRight, runs, shifts), (1 << bits) - 1), 1, 4);
  }

 private:
  const Call& call_;
  Expr bytes_;
};

/// Blocks of 32 with a scale, and with an offset or else around the middle.
Expr plain_blocks(const Call& call, const Dim& count, int bits, bool has_offset) {
  const int head = has_offset ? 4 : 2;
  const Blocks blocks(call, count, 32, head + 4 * bits);
  if (bits == 8) return blocks.half(0) * cast(cast(blocks.bytes(2, 32), DType::kInt8), kReal);
  Expr steps = blocks.fields(head + 4 * (bits - 4), 16, 4, 16);
  if (bits == 5) steps = steps + blocks.fields(head, 4, 1, 1) * 16;
  if (has_offset) return blocks.half(0) * cast(steps, kReal) + blocks.half(2);
  return blocks.half(0) * (cast(steps, kReal) - (1 << (bits - 1)));
}

/// Blocks of 256, in which each 32 have a 6-bit scale and offset.
Expr nested_blocks(const Call& call, const Dim& count, int bits) {
  const Blocks blocks(call, count, 256, 16 + 32 * bits);
  const auto factors = [&](int which) {
    const Expr early = blocks.bytes(4 + 4 * which, 4);
    const Expr late = slice(blocks.fields(12, 4, 4, 4), 1, 4 * which, 4) + early / 64 * 16;
    return unsqueeze(blocks.half(2 * which) * cast(concat({early % 64, late}, 1), kReal), 2);
  };
  Expr steps = blocks.fields(16 + 32 * (bits - 4), 128, 4, 32);
  if (bits == 5) steps = steps + blocks.fields(16, 32, 1, 32) * 16;
  return factors(0) * cast(reshape(steps, {steps.dim(0), 8, 32}), kReal) - factors(1);
}

Expr six_bit_blocks(const Call& call, const Dim& count) {
  const Blocks blocks(call, count, 256, 210);
  const Expr steps = blocks.fields(0, 128, 4, 64) + blocks.fields(128, 64, 2, 32) * 16;
  const Expr scales = blocks.half(208) * cast(cast(blocks.bytes(192, 16), DType::kInt8), kReal);
  return unsqueeze(scales, 2) * (cast(reshape(steps, {steps.dim(0), 16, 16}), kReal) - 32);
}

Expr two_bit_blocks(const Call& call, const Dim& count) {
  const Blocks blocks(call, count, 256, 84);
  const auto factors = [&](int which) {
    const Expr steps = slice(blocks.fields(0, 16, 4, 16), 1, 16 * which, 16);
    return unsqueeze(blocks.half(80 + 2 * which) * cast(steps, kReal), 2);
  };
  const Expr steps = blocks.fields(16, 64, 2, 32);
  return factors(0) * cast(reshape(steps, {steps.dim(0), 16, 16}), kReal) - factors(1);
}

/// Blocks of 32, in which 4 bits pick one of 16 levels.
Expr level_blocks(const Call& call, const Dim& count, bool are_floats) {
  const Blocks blocks(call, count, 32, are_floats ? 17 : 18);
  const Expr codes = cast(blocks.fields(are_floats ? 1 : 2, 16, 4, 16), DType::kInt32);
  if (are_floats) {
    const Expr levels = call.list({0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6});
    const Expr exponent = cast(blocks.bytes(0, 1), kReal) - 128;
    return apply(Op::kPow, 2, exponent) * (gather(levels, codes, 0) * 2);
  }
  const Expr levels =
      call.list({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113});
  return blocks.half(0) * gather(levels, codes, 0);
}

Expr decode_blocks(const Call& call, const std::string& format, const Dim& count) {
  if (format == "gguf:iq4_nl" || format == "gguf:mxfp4") {
    return level_blocks(call, count, format == "gguf:mxfp4");
  }
  const int bits = format[format.size() - 3] - '0';
  if (format.back() != 'k') return plain_blocks(call, count, bits, format.back() == '1');
  if (bits == 2) return two_bit_blocks(call, count);
  return bits == 6 ? six_bit_blocks(call, count) : nested_blocks(call, count, bits);
}

Outputs dequantize_packed(Call& call) {
  call.text("format");
  const std::string format = call.choice(
      "format", {"gguf:q4_0", "gguf:q4_1", "gguf:q5_0", "gguf:q5_1", "gguf:q8_0", "gguf:q2_k",
                 "gguf:q4_k", "gguf:q5_k", "gguf:q6_k", "gguf:iq4_nl", "gguf:mxfp4"});
  Shape shape = to_shape(call.integers("shape"));
  for (Dim& size : shape) size = call.not_negative(size, "a size");
  const Expr y = decode_blocks(call, format, element_count(shape));
  return cast(reshape(y, shape), call.dtype("output_dtype", kReal));
}

/// Gathers the stored rows first, so that a large table is never expanded.
Outputs gather_block_quantized(Call& call) {
  const Expr data = call.input(0, 2);
  const int last = data.rank() - 1;
  if (to_axis(call.integer("gather_axis", 0), data.rank()) != 0 ||
      to_axis(call.integer("quantize_axis", 1), data.rank()) != last) {
    fail(ErrorCode::kUnsupportedNodeAttr, "it must gather the first axis and quantise the last");
  }
  const std::int64_t bits = data.dtype() == DType::kUint8 ? call.integer("bits", 4) : 8;
  const std::int64_t block = call.integer("block_size", 128);
  if (bits < 1 || 8 % bits != 0 || block < 1) {
    fail(kInvalid, "it has {} bits in blocks of {}", bits, block);
  }
  const auto rows = [&](int index) { return gather(call.input(index), call.indices(1), 0); };
  const auto unpacked = [&](Expr x) {
    if (bits < 8) x = regroup_bits(call, x, 8, bits, x.shape().back() * (8 / bits));
    return cast(x, kReal);
  };
  const Expr stored = unpacked(rows(0));
  const auto per_value = [&](Expr x) {
    return gather(x, call.iota(stored.shape().back()) / Dim(block), x.rank() - 1);
  };
  const Expr zero = call.has_input(3)
                        ? per_value(unpacked(rows(3)))
                        : call.scalar(kReal, data.dtype() == DType::kUint8 ? 1 << (bits - 1) : 0);
  return cast((stored - zero) * per_value(cast(rows(2), kReal)), call.floats(2).dtype());
}

constexpr Operator kOperators[] = {
    {"BitCast", 26, 1, "to", bit_cast, "On the host, to or from floats."},
    {"DequantizePacked", 29, 1, "format output_dtype shape", dequantize_packed,
     "q4_0, q4_1, q5_0, q5_1, q8_0, q2_k, q4_k, q5_k, q6_k, iq4_nl and mxfp4."},
    {"Pack", 29, 1, "axis bits group_size output_type radix", pack},
    {"Unpack", 29, 2, "axis bits group_size radix", unpack},
    {"com.microsoft:GatherBlockQuantized", 1, 4, "bits block_size gather_axis quantize_axis",
     gather_block_quantized, "Gathers the first axis; the last is quantised."},
};

}  // namespace

Family packing_operators() { return {"Packed bits", kOperators}; }

}  // namespace ingot::onnx
