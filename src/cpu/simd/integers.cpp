#include "cpu/simd/integers.h"

#include <cstring>
#include <type_traits>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/integers.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

using ir::Op;
using Words = hn::Vec<Integers>;

/// Reads and writes any of the types here. Whatever is not a float travels as the bits of an int32.
template <class T, class Lanes>
HWY_INLINE Vector load(const T* from, Lanes lanes, std::int64_t count) {
  if constexpr (sizeof(T) == sizeof(float)) {
    return lanes.load(reinterpret_cast<const float*>(from));
  } else {
    T some[kLanes] = {};
    if constexpr (std::is_same_v<Lanes, Part>)
      from = static_cast<T*>(std::memcpy(some, from, count));
    return as_floats(hn::PromoteTo(kIntegers, hn::LoadU(hn::Rebind<T, Floats>(), from)));
  }
}

/// Saturates.
template <class T, class Lanes>
HWY_INLINE void store(Vector v, T* to, Lanes lanes, std::int64_t count) {
  if constexpr (sizeof(T) == sizeof(float)) {
    lanes.store(v, reinterpret_cast<float*>(to));
  } else {
    const hn::Rebind<T, Floats> narrow;
    T some[kLanes];
    hn::StoreU(hn::DemoteTo(narrow, as_integers(v)), narrow,
               std::is_same_v<Lanes, Part> ? some : to);
    if constexpr (std::is_same_v<Lanes, Part>) std::memcpy(to, some, count * sizeof(T));
  }
}

template <class Lanes>
HWY_INLINE void store_low_bytes(Words v, std::uint8_t* to, Lanes /*lanes*/, std::int64_t count) {
  const hn::Rebind<std::uint8_t, Floats> narrow;
  const auto bytes = hn::TruncateTo(narrow, hn::BitCast(hn::RebindToUnsigned<Floats>(), v));
  std::uint8_t some[kLanes];
  hn::StoreU(bytes, narrow, std::is_same_v<Lanes, Part> ? some : to);
  if constexpr (std::is_same_v<Lanes, Part>) std::memcpy(to, some, count);
}

/// Callers repeat an operand in the places that have none, and bytes are too short to read as
/// floats.
template <class In, class Out, Vector (*kCompute)(Vector, Vector, Vector),
          bool kReadsAll = sizeof(In) == sizeof(float)>
void apply(const TileOperands& operands) {
  const TileOperands tile = operands;
  for (std::int64_t r = 0; r < tile.rows; ++r) {
    Out* out = static_cast<Out*>(tile.out) + r * tile.out_stride;
    for_vectors(tile.columns, [&](std::int64_t c, auto lanes) INGOT_LAMBDA {
      const auto read = [&](const TileSource& in, auto element) INGOT_LAMBDA {
        const auto* row = static_cast<const decltype(element)*>(in.data) + r * in.stride;
        return load(row + (c & in.column_mask), lanes, tile.columns - c);
      };
      const Vector first = read(tile.in[0], In());
      const auto other = [&](int i)
                             INGOT_LAMBDA { return kReadsAll ? read(tile.in[i], 0.0F) : first; };
      store(kCompute(first, other(1), other(2)), out + c, lanes, tile.columns - c);
    });
  }
}

template <Op kOp>
HWY_INLINE Vector compute(Vector a, Vector b, Vector /*unused*/) {
  const Words x = as_integers(a);
  const Words y = as_integers(b);
  if constexpr (kOp == Op::kAdd) return as_floats(x + y);
  if constexpr (kOp == Op::kSub) return as_floats(x - y);
  if constexpr (kOp == Op::kMul) return as_floats(x * y);
  if constexpr (kOp == Op::kMin) return as_floats(hn::Min(x, y));
  if constexpr (kOp == Op::kMax) return as_floats(hn::Max(x, y));
}

HWY_INLINE Vector unchanged(Vector x, Vector /*unused*/, Vector /*unused*/) { return x; }

HWY_INLINE Vector to_float(Vector x, Vector /*unused*/, Vector /*unused*/) {
  return hn::ConvertTo(kFloats, as_integers(x));
}

/// For a store that then saturates further.
HWY_INLINE Vector truncate(Vector x, Vector /*unused*/, Vector /*unused*/) {
  return as_floats(hn::ConvertTo(kIntegers, hn::IfThenElseZero(x == x, x)));
}

template <Op kOp>
HWY_INLINE Vector quantize(Vector x, Vector scale, Vector zero_point) {
  const Vector steps = kOp == Op::kMul ? x * scale : x / scale;
  // Wrong only beyond 2^22, where the result saturates all the same.
  return truncate(round_small(steps) + zero_point, x, x);
}

HWY_INLINE Vector dequantize(Vector stored, Vector zero_point, Vector scale) {
  return (to_float(stored, stored, stored) - zero_point) * scale;
}

/// Leaves the integer plus kWhole, and so in the lowest bits. A NaN gives the byte 0.
template <bool kLeastIsZero>
HWY_INLINE Vector round_into(const ByteRange& range, Vector x) {
  if (kLeastIsZero && HWY_ARCH_X86 && kLanes > 1) {
    // The instruction gives its second operand for a NaN.
    x = hn::Max(x, splat(range.least));
  } else {
    x = hn::Max(hn::IfThenElse(x == x, x, splat(-range.zero)), splat(range.least));
  }
  return hn::Min(x, splat(range.most)) + splat(kWhole);
}

/// `kIsPlain`: the least byte of each range is 0, and the residual is unsigned.
template <bool kHasInner, bool kHasResidual, bool kIsPlain>
void requantize_rows(const Requantize& given, const TileOperands& operands) {
  const Requantize numbers = given;
  const ByteRange inner = numbers.inner.value_or(ByteRange{});
  const TileOperands tile = operands;
  const Words sign = hn::Set(kIntegers, numbers.residual_is_signed ? 128 : 0);
  const Words zero = sign + hn::ConvertTo(kIntegers, splat(numbers.residual_zero));
  const Words outer_zero = hn::ConvertTo(kIntegers, splat(numbers.outer.zero));
  for (std::int64_t r = 0; r < tile.rows; ++r) {
    const float* in = static_cast<const float*>(tile.in[0].data) + r * tile.in[0].stride;
    const auto* residual =
        static_cast<const std::uint8_t*>(tile.in[1].data) + r * tile.in[1].stride;
    auto* out = static_cast<std::uint8_t*>(tile.out) + r * tile.out_stride;
    for_vectors(tile.columns, [&](std::int64_t c, auto lanes) INGOT_LAMBDA {
      Vector x = lanes.load(in + c);
      if constexpr (kHasInner) x = round_into<kIsPlain>(inner, x) - splat(kWhole);
      x = !kHasInner && numbers.divides ? x / splat(numbers.scale) : x * splat(numbers.scale);
      if constexpr (kHasResidual) {
        const Words stored = as_integers(load(residual + c, lanes, tile.columns - c));
        x += hn::ConvertTo(kFloats, (kIsPlain ? stored : hn::Xor(stored, sign)) - zero) *
             splat(numbers.residual_scale);
      }
      x += splat(numbers.offset);
      store_low_bytes(as_integers(round_into<kIsPlain>(numbers.outer, x)) + outer_zero, out + c,
                      lanes, tile.columns - c);
    });
  }
}

template <bool kHasInner, bool kHasResidual>
void requantize(const Requantize& numbers, const TileOperands& tile) {
  const auto starts_at_zero = [](const ByteRange& range) { return range.least == -range.zero; };
  if (starts_at_zero(numbers.outer) && (!numbers.inner || starts_at_zero(*numbers.inner)) &&
      !numbers.residual_is_signed)
    return requantize_rows<kHasInner, kHasResidual, true>(numbers, tile);
  requantize_rows<kHasInner, kHasResidual, false>(numbers, tile);
}

void requantize(const Requantize& numbers, const TileOperands& tile) {
  if (tile.in[1].data == nullptr)
    return (numbers.inner ? requantize<true, false> : requantize<false, false>)(numbers, tile);
  (numbers.inner ? requantize<true, true> : requantize<false, true>)(numbers, tile);
}

template <Op... kOps>
TileOp find_among(Op op) {
  TileOp found = nullptr;
  ((found = op == kOps ? apply<float, float, compute<kOps>> : found), ...);
  return found;
}

template <Vector (*kCompute)(Vector, Vector, Vector), bool kReadsAll = false>
TileOp from_bytes(DType from) {
  if (from == DType::kUint8) return apply<std::uint8_t, float, kCompute, kReadsAll>;
  return from == DType::kInt8 ? apply<std::int8_t, float, kCompute, kReadsAll> : nullptr;
}

template <Vector (*kCompute)(Vector, Vector, Vector)>
TileOp to_bytes(DType to) {
  if (to == DType::kUint8) return apply<float, std::uint8_t, kCompute>;
  return to == DType::kInt8 ? apply<float, std::int8_t, kCompute> : nullptr;
}

TileOp find_cast(DType from, DType to) {
  if (from == DType::kInt32 && to == DType::kFloat32) return apply<float, float, to_float>;
  if (from == DType::kFloat32 && to == DType::kInt32) return apply<float, float, truncate>;
  if (to == DType::kFloat32) return from_bytes<to_float>(from);
  if (to == DType::kInt32) return from_bytes<unchanged>(from);
  if (from == DType::kFloat32) return to_bytes<truncate>(to);
  if (to != DType::kInt16) return nullptr;
  if (from == DType::kUint8) return apply<std::uint8_t, std::int16_t, unchanged>;
  return from == DType::kInt8 ? apply<std::int8_t, std::int16_t, unchanged> : nullptr;
}

TileOp find_quantize(Op op, DType to) {
  if (op == Op::kMul) return to_bytes<quantize<Op::kMul>>(to);
  return op == Op::kDiv ? to_bytes<quantize<Op::kDiv>>(to) : nullptr;
}

constexpr IntegerKernels kKernels{find_among<Op::kAdd, Op::kSub, Op::kMul, Op::kMin, Op::kMax>,
                                  find_cast, find_quantize, from_bytes<dequantize, true>,
                                  requantize};

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

const IntegerKernels& integer_kernels(Target target) { return INGOT_KERNELS_FOR(target, kKernels); }

}  // namespace ingot::cpu
#endif
