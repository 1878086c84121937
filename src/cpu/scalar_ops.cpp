#include "cpu/scalar_ops.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "base/elements.h"

namespace ingot::cpu {
namespace {

using ir::Op;
using Signed = std::int64_t;
using Unsigned = std::uint64_t;

template <class T>
T element(const TileSource& source, Signed row, Signed column) {
  return static_cast<const T*>(source.data)[row * source.stride + (column & source.column_mask)];
}

template <class Out, class Compute>
void for_elements(const TileOperands& operands, const Compute& compute) {
  const TileOperands tile = operands;
  for (Signed r = 0; r < tile.rows; ++r) {
    Out* out = static_cast<Out*>(tile.out) + r * tile.out_stride;
    for (Signed c = 0; c < tile.columns; ++c) out[c] = compute(tile, r, c);
  }
}

template <float (*kFunction)(float)>
void unary(const TileOperands& operands) {
  for_elements<float>(operands, [](const TileOperands& tile, Signed r, Signed c) {
    return kFunction(element<float>(tile.in[0], r, c));
  });
}

template <float (*kFunction)(float, float)>
void binary(const TileOperands& operands) {
  for_elements<float>(operands, [](const TileOperands& tile, Signed r, Signed c) {
    return kFunction(element<float>(tile.in[0], r, c), element<float>(tile.in[1], r, c));
  });
}

float real_sign(float x) { return x > 0 ? 1.0F : x < 0 ? -1.0F : x; }

template <class T>
T with_sign_of_divisor(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

float real_mod(float a, float b) { return with_sign_of_divisor(std::fmod(a, b), b); }

Unsigned power(Signed base, Signed exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 == 0 ? 1 : base) : 0;
  Unsigned result = 1;
  for (auto square = static_cast<Unsigned>(base); exponent > 0; exponent /= 2, square *= square) {
    if (exponent % 2 == 1) result *= square;
  }
  return result;
}

Signed remainder(Signed a, Signed b) { return b == 0 || b == -1 ? 0 : a % b; }

template <Op kOp>
Unsigned compute(Signed a, Signed b, int bits) {
  const auto x = static_cast<Unsigned>(a);
  const auto y = static_cast<Unsigned>(b);
  if constexpr (kOp == Op::kNeg) return -x;
  if constexpr (kOp == Op::kAbs) return a < 0 ? -x : x;
  if constexpr (kOp == Op::kSign) return a < 0 ? -1 : a > 0 ? 1 : 0;
  if constexpr (kOp == Op::kNot) return ~x;
  if constexpr (kOp == Op::kAdd) return x + y;
  if constexpr (kOp == Op::kSub) return x - y;
  if constexpr (kOp == Op::kMul) return x * y;
  if constexpr (kOp == Op::kDiv) return b == 0 ? 0 : b == -1 ? -x : a / b;
  if constexpr (kOp == Op::kMod) return with_sign_of_divisor(remainder(a, b), b);
  if constexpr (kOp == Op::kRem) return remainder(a, b);
  if constexpr (kOp == Op::kPow) return power(a, b);
  if constexpr (kOp == Op::kMin) return std::min(a, b);
  if constexpr (kOp == Op::kMax) return std::max(a, b);
  if constexpr (kOp == Op::kAnd) return x & y;
  if constexpr (kOp == Op::kOr) return x | y;
  if constexpr (kOp == Op::kXor) return x ^ y;
  if constexpr (kOp == Op::kShiftLeft) return b >= 0 && b < bits ? x << b : 0;
  if constexpr (kOp == Op::kShiftRight) return b >= 0 && b < bits ? a >> b : 0;
}

template <class T, Op kOp>
void arithmetic(const TileOperands& operands) {
  const int bits = bit_width(operands.type);
  const int spare = 64 - bits;
  const Signed mask = is_signed(operands.type) ? -1 : static_cast<Signed>(~Unsigned{0} >> spare);
  for_elements<T>(operands, [=](const TileOperands& tile, Signed r, Signed c) {
    const Unsigned value =
        compute<kOp>(element<T>(tile.in[0], r, c), element<T>(tile.in[1], r, c), bits);
    return static_cast<T>((static_cast<Signed>(value << spare) >> spare) & mask);
  });
}

template <class T, class Compare>
void comparison(const TileOperands& operands) {
  for_elements<float>(operands, [](const TileOperands& tile, Signed r, Signed c) {
    return Compare()(element<T>(tile.in[0], r, c), element<T>(tile.in[1], r, c));
  });
}

template <class T>
void select(const TileOperands& operands) {
  for_elements<T>(operands, [](const TileOperands& tile, Signed r, Signed c) {
    return element<T>(tile.in[element<float>(tile.in[0], r, c) != 0 ? 1 : 2], r, c);
  });
}

template <class T, Op... kOps>
TileOp find_arithmetic(Op op) {
  TileOp found = nullptr;
  ((found = op == kOps ? arithmetic<T, kOps> : found), ...);
  return found;
}

template <class T>
TileOp find_for(Op op) {
  if (op == Op::kEqual) return comparison<T, std::equal_to<>>;
  if (op == Op::kLess) return comparison<T, std::less<>>;
  if (op == Op::kLessEqual) return comparison<T, std::less_equal<>>;
  if (op == Op::kSelect) return select<T>;
  return find_arithmetic<T, Op::kNeg, Op::kAbs, Op::kSign, Op::kNot, Op::kAdd, Op::kSub, Op::kMul,
                         Op::kDiv, Op::kMod, Op::kRem, Op::kPow, Op::kMin, Op::kMax, Op::kAnd,
                         Op::kOr, Op::kXor, Op::kShiftLeft, Op::kShiftRight>(op);
}

}  // namespace

TileOp find_scalar_real_op(Op op) {
  static constexpr std::pair<Op, TileOp> kOps[] = {
      {Op::kSign, unary<real_sign>}, {Op::kTan, unary<tanf>},      {Op::kAsin, unary<asinf>},
      {Op::kAcos, unary<acosf>},     {Op::kAtan, unary<atanf>},    {Op::kSinh, unary<sinhf>},
      {Op::kCosh, unary<coshf>},     {Op::kAsinh, unary<asinhf>},  {Op::kAcosh, unary<acoshf>},
      {Op::kAtanh, unary<atanhf>},   {Op::kMod, binary<real_mod>}, {Op::kRem, binary<fmodf>},
      {Op::kPow, binary<powf>}};
  for (const auto& [known, function] : kOps) {
    if (known == op) return function;
  }
  return nullptr;
}

TileOp find_integer_op(Op op, DType held) {
  return held == DType::kInt32 ? find_for<std::int32_t>(op) : find_for<Signed>(op);
}

}  // namespace ingot::cpu
