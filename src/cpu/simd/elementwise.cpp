#include "cpu/simd/elementwise.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"
#include "cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

using ir::Op;

HWY_INLINE Vector truth(hn::Mask<Floats> mask) { return hn::IfThenElseZero(mask, splat(1.0F)); }

/// Exact for every float, on every target.
HWY_INLINE Vector round_to_even(Vector x) {
  const Vector magnitude = hn::Abs(x);
  const Vector whole = splat(0x1p23F);
  return hn::IfThenElse(magnitude < whole, hn::CopySignToAbs(magnitude + whole - whole, x), x);
}

HWY_INLINE Vector floor(Vector x) {
  const Vector nearest = round_to_even(x);
  return nearest - truth(nearest > x);
}

template <Op kOp>
HWY_INLINE Vector compute(Vector a, Vector b, Vector c) {
  if constexpr (kOp == Op::kCast) return splat(1.0F) - truth(a == zeros());
  if constexpr (kOp == Op::kNeg) return hn::Neg(a);
  if constexpr (kOp == Op::kAbs) return hn::Abs(a);
  if constexpr (kOp == Op::kNot) return splat(1.0F) - a;
  if constexpr (kOp == Op::kFloor) return floor(a);
  if constexpr (kOp == Op::kCeil) return hn::Neg(floor(hn::Neg(a)));
  if constexpr (kOp == Op::kRound) return round_to_even(a);
  if constexpr (kOp == Op::kSqrt) return hn::Sqrt(a);
  if constexpr (kOp == Op::kExp) return exp(a);
  if constexpr (kOp == Op::kLog) return log(a);
  if constexpr (kOp == Op::kExpm1) return expm1(a);
  if constexpr (kOp == Op::kLog1p) return log1p(a);
  if constexpr (kOp == Op::kSin) return sine<false>(a);
  if constexpr (kOp == Op::kCos) return sine<true>(a);
  if constexpr (kOp == Op::kTanh) return tanh(a);
  if constexpr (kOp == Op::kErf) return erf(a);
  if constexpr (kOp == Op::kSigmoid) return sigmoid(a);
  if constexpr (kOp == Op::kGelu) return gelu(a);
  if constexpr (kOp == Op::kIsNan) return truth(hn::IsNaN(a));
  if constexpr (kOp == Op::kAdd) return a + b;
  if constexpr (kOp == Op::kSub) return a - b;
  if constexpr (kOp == Op::kMul) return a * b;
  if constexpr (kOp == Op::kDiv) return a / b;
  if constexpr (kOp == Op::kMin) return minimum(a, b);
  if constexpr (kOp == Op::kMax) return maximum(a, b);
  if constexpr (kOp == Op::kXor) return hn::Abs(a - b);
  if constexpr (kOp == Op::kEqual) return truth(a == b);
  if constexpr (kOp == Op::kLess) return truth(a < b);
  if constexpr (kOp == Op::kLessEqual) return truth(a <= b);
  if constexpr (kOp == Op::kSelect) return hn::IfThenElse(a == zeros(), c, b);
}

template <Op... kOps>
TileOp find_among(Op op) {
  TileOp found = nullptr;
  ((found = op == kOps ? over_tile<compute<kOps>> : found), ...);
  return found;
}

TileOp find(Op op) {
  if (op == Op::kAnd) return over_tile<compute<Op::kMul>>;
  if (op == Op::kOr) return over_tile<compute<Op::kMax>>;
  return find_among<Op::kCast, Op::kNeg, Op::kAbs, Op::kNot, Op::kFloor, Op::kCeil, Op::kRound,
                    Op::kSqrt, Op::kExp, Op::kLog, Op::kExpm1, Op::kLog1p, Op::kSin, Op::kCos,
                    Op::kTanh, Op::kErf, Op::kSigmoid, Op::kGelu, Op::kIsNan, Op::kAdd, Op::kSub,
                    Op::kMul, Op::kDiv, Op::kMin, Op::kMax, Op::kXor, Op::kEqual, Op::kLess,
                    Op::kLessEqual, Op::kSelect>(op);
}

#if HWY_TARGET == HWY_SCALAR
constexpr int kSquare = 1;

HWY_INLINE void transpose_square(const float* from, std::int64_t, float* to, std::int64_t) {
  hwy::CopyBytes<sizeof(float)>(from, to);
}
#else
constexpr int kSquare = 4;

HWY_INLINE void transpose_square(const float* from, std::int64_t from_stride, float* to,
                                 std::int64_t to_stride) {
  const hn::FixedTag<float, kSquare> d;
  const auto a = hn::LoadU(d, from);
  const auto b = hn::LoadU(d, from + from_stride);
  const auto c = hn::LoadU(d, from + 2 * from_stride);
  const auto e = hn::LoadU(d, from + 3 * from_stride);
  const auto ac_low = hn::InterleaveLower(d, a, c);
  const auto be_low = hn::InterleaveLower(d, b, e);
  const auto ac_high = hn::InterleaveUpper(d, a, c);
  const auto be_high = hn::InterleaveUpper(d, b, e);
  hn::StoreU(hn::InterleaveLower(d, ac_low, be_low), d, to);
  hn::StoreU(hn::InterleaveUpper(d, ac_low, be_low), d, to + to_stride);
  hn::StoreU(hn::InterleaveLower(d, ac_high, be_high), d, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(d, ac_high, be_high), d, to + 3 * to_stride);
}
#endif

void transpose(const float* from, std::int64_t from_stride, float* to, std::int64_t to_stride,
               std::int64_t rows, std::int64_t columns) {
  const std::int64_t whole_rows = rows - rows % kSquare;
  const std::int64_t whole_columns = columns - columns % kSquare;
  for (std::int64_t r = 0; r < whole_rows; r += kSquare) {
    for (std::int64_t c = 0; c < whole_columns; c += kSquare) {
      transpose_square(from + c * from_stride + r, from_stride, to + r * to_stride + c, to_stride);
    }
  }
  for (std::int64_t r = whole_columns < columns ? 0 : whole_rows; r < rows; ++r) {
    for (std::int64_t c = r < whole_rows ? whole_columns : 0; c < columns; ++c) {
      hwy::CopyBytes<sizeof(float)>(from + c * from_stride + r, to + r * to_stride + c);
    }
  }
}

void copy(const float* from, std::int64_t from_stride, float* to, std::int64_t to_stride,
          std::int64_t rows, std::int64_t columns) {
  for (std::int64_t r = 0; r < rows; ++r, from += from_stride, to += to_stride) {
    for_vectors(columns, [&](std::int64_t c, auto lanes)
                             INGOT_LAMBDA { lanes.store(lanes.load(from + c), to + c); });
  }
}

void repeat(const float* from, std::int64_t from_stride, float* to, std::int64_t to_stride,
            std::int64_t rows, std::int64_t columns) {
  for (std::int64_t r = 0; r < rows; ++r, from += from_stride, to += to_stride) {
    float value = 0;
    hwy::CopyBytes<sizeof(float)>(from, &value);
    for_vectors(columns, [&](std::int64_t c, auto lanes)
                             INGOT_LAMBDA { lanes.store(splat(value), to + c); });
  }
}

constexpr ElementwiseKernels kKernels{find, transpose, copy, repeat};

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

const ElementwiseKernels& elementwise_kernels(Target target) {
  return INGOT_KERNELS_FOR(target, kKernels);
}

}  // namespace ingot::cpu
#endif
