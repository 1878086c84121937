#include "eval/scalar_ops.h"

#include <cmath>
#include <numbers>
#include <string>
#include <type_traits>

#include "base/elements.h"
#include "base/fail.h"

namespace ingot::eval {
namespace {

using ir::Op;
using std::int64_t;
using std::uint64_t;

template <class T, class Result = T, class Function>
void unary(const Tile& tile, Function function) {
  const auto* x = static_cast<const T*>(tile.args[0]);
  auto* result = static_cast<Result*>(tile.result);
  for (int64_t i = 0, n = tile.count; i < n; ++i) result[i] = static_cast<Result>(function(x[i]));
}

template <class T, class Result = T, class Function>
void binary(const Tile& tile, Function function) {
  const auto* a = static_cast<const T*>(tile.args[0]);
  const auto* b = static_cast<const T*>(tile.args[1]);
  auto* result = static_cast<Result*>(tile.result);
  for (int64_t i = 0, n = tile.count; i < n; ++i) {
    result[i] = static_cast<Result>(function(a[i], b[i]));
  }
}

[[noreturn]] void fail_undefined(Op op, DType type) {
  fail(ErrorCode::kUnsupportedNodeDatatype, "{} is not defined for {}", name_of(op), name_of(type));
}

/// The operations of every type. Returns whether `op` is one.
template <class T>
bool compare_or_select(Op op, const Tile& tile) {
  if (op == Op::kEqual) {
    binary<T, int64_t>(tile, [](const T& a, const T& b) { return a == b; });
  } else if (op == Op::kLess) {
    binary<T, int64_t>(tile, [](const T& a, const T& b) { return a < b; });
  } else if (op == Op::kLessEqual) {
    binary<T, int64_t>(tile, [](const T& a, const T& b) { return a <= b; });
  } else if (op == Op::kSelect) {
    const auto* condition = static_cast<const int64_t*>(tile.args[0]);
    for (int64_t i = 0; i < tile.count; ++i) {
      static_cast<T*>(tile.result)[i] = static_cast<const T*>(tile.args[condition[i] ? 1 : 2])[i];
    }
  } else {
    return false;
  }
  return true;
}

using RealFunction = double (*)(double);

/// Computed in float64 whatever the type, so that a float32 result is rounded once.
RealFunction real_function(Op op, DType type) {
  switch (op) {
    case Op::kSign:
      return [](double x) { return x > 0 ? 1 : (x < 0 ? -1 : x + 0.0); };
    case Op::kFloor:
      return std::floor;
    case Op::kCeil:
      return std::ceil;
    case Op::kRound:
      return std::nearbyint;
    case Op::kSqrt:
      return std::sqrt;
    case Op::kExp:
      return std::exp;
    case Op::kExpm1:
      return std::expm1;
    case Op::kLog:
      return std::log;
    case Op::kLog1p:
      return std::log1p;
    case Op::kSin:
      return std::sin;
    case Op::kCos:
      return std::cos;
    case Op::kTan:
      return std::tan;
    case Op::kAsin:
      return std::asin;
    case Op::kAcos:
      return std::acos;
    case Op::kAtan:
      return std::atan;
    case Op::kSinh:
      return std::sinh;
    case Op::kCosh:
      return std::cosh;
    case Op::kTanh:
      return std::tanh;
    case Op::kAsinh:
      return std::asinh;
    case Op::kAcosh:
      return std::acosh;
    case Op::kAtanh:
      return std::atanh;
    case Op::kErf:
      return std::erf;
    case Op::kSigmoid:
      return [](double x) { return 1 / (1 + std::exp(-x)); };
    case Op::kGelu:
      return [](double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); };
    default:
      fail_undefined(op, type);
  }
}

double real_modulo(double a, double b) {
  const double remainder = std::fmod(a, b);
  if (remainder == 0) return std::copysign(0.0, b);
  return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

template <class T>
void apply_to_floats(Op op, DType type, const Tile& tile) {
  if (compare_or_select<T>(op, tile)) return;
  switch (op) {
    case Op::kNeg:
      return unary<T>(tile, [](T x) { return -x; });
    case Op::kAbs:
      return unary<T>(tile, [](T x) { return std::fabs(x); });
    case Op::kIsNan:
      return unary<T, int64_t>(tile, [](T x) { return std::isnan(x); });
    case Op::kFinite:
      return unary<T>(tile, [](T x) {
        if (!std::isfinite(x)) fail(ErrorCode::kInvalidValue, "{}", ir::kOverflowText);
        return x;
      });
    case Op::kAdd:
      return binary<T>(tile, [](T a, T b) { return a + b; });
    case Op::kSub:
      return binary<T>(tile, [](T a, T b) { return a - b; });
    case Op::kMul:
      return binary<T>(tile, [](T a, T b) { return a * b; });
    case Op::kDiv:
      return binary<T>(tile, [](T a, T b) { return a / b; });
    case Op::kMod:
      return binary<T>(tile, real_modulo);
    case Op::kRem:
      return binary<T>(tile, [](T a, T b) { return std::fmod(a, b); });
    case Op::kPow:
      return binary<T>(tile, [](double a, double b) { return std::pow(a, b); });
    case Op::kMin:
      return binary<T>(tile, [](T a, T b) { return a < b || std::isnan(a) ? a : b; });
    case Op::kMax:
      return binary<T>(tile, [](T a, T b) { return a > b || std::isnan(a) ? a : b; });
    default:
      return unary<T>(tile, real_function(op, type));
  }
}

template <class T>
bool is_negative(T x) {
  return std::is_signed_v<T> && static_cast<int64_t>(x) < 0;
}

/// Dividing the least int64 by -1 would trap.
template <class T>
bool is_minus_one(T x) {
  return std::is_signed_v<T> && static_cast<int64_t>(x) == -1;
}

template <class T>
T quotient(T a, T b) {
  if (is_minus_one(b)) return static_cast<T>(-static_cast<uint64_t>(a));
  return b == 0 ? 0 : a / b;
}

template <class T>
T remainder(T a, T b) {
  return b == 0 || is_minus_one(b) ? 0 : a % b;
}

template <class T>
T modulo(T a, T b) {
  const T rest = remainder(a, b);
  return rest != 0 && is_negative(rest) != is_negative(b) ? rest + b : rest;
}

template <class T>
uint64_t power(T base, T exponent) {
  if (is_negative(exponent) && base != 1 && !is_minus_one(base)) return 0;
  uint64_t result = 1;
  auto factor = static_cast<uint64_t>(base);
  for (auto rest = static_cast<uint64_t>(exponent); rest != 0; rest >>= 1, factor *= factor) {
    if ((rest & 1) != 0) result *= factor;
  }
  return result;
}

template <class T>
void apply_to_integers(Op op, DType type, const Tile& tile) {
  // Arithmetic that may overflow is unsigned, and so wraps.
  using U = uint64_t;
  const U width = bit_width(type);
  const U all_bits = type == DType::kBool ? 1 : ~U{0};
  if (compare_or_select<T>(op, tile)) return;
  switch (op) {
    case Op::kFloor:
    case Op::kCeil:
    case Op::kRound:
      return unary<U>(tile, [](U x) { return x; });
    case Op::kIsNan:
      return unary<U>(tile, [](U) { return 0; });
    case Op::kNeg:
      return unary<U>(tile, [](U x) { return -x; });
    case Op::kAbs:
      return unary<T>(tile, [](U x) { return is_negative<T>(x) ? -x : x; });
    case Op::kSign:
      return unary<T>(tile, [](T x) { return is_negative(x) ? -1 : int{x != 0}; });
    case Op::kNot:
      return unary<U>(tile, [all_bits](U x) { return x ^ all_bits; });
    case Op::kAdd:
      return binary<U>(tile, [](U a, U b) { return a + b; });
    case Op::kSub:
      return binary<U>(tile, [](U a, U b) { return a - b; });
    case Op::kMul:
      return binary<U>(tile, [](U a, U b) { return a * b; });
    case Op::kDiv:
      return binary<T>(tile, quotient<T>);
    case Op::kMod:
      return binary<T>(tile, modulo<T>);
    case Op::kRem:
      return binary<T>(tile, remainder<T>);
    case Op::kPow:
      return binary<T>(tile, power<T>);
    case Op::kMin:
      return binary<T>(tile, [](T a, T b) { return a < b ? a : b; });
    case Op::kMax:
      return binary<T>(tile, [](T a, T b) { return a > b ? a : b; });
    case Op::kAnd:
      return binary<U>(tile, [](U a, U b) { return a & b; });
    case Op::kOr:
      return binary<U>(tile, [](U a, U b) { return a | b; });
    case Op::kXor:
      return binary<U>(tile, [](U a, U b) { return a ^ b; });
    case Op::kShiftLeft:
      return binary<U>(tile, [width](U a, U b) { return b < width ? a << b : 0; });
    case Op::kShiftRight:
      return binary<T>(tile, [width](T a, U b) { return b < width ? a >> b : 0; });
    default:
      fail_undefined(op, type);
  }
}

}  // namespace

DType register_type(DType type) {
  if (type == DType::kFloat64 || type == DType::kUint64 || type == DType::kString) return type;
  return is_float(type) ? DType::kFloat32 : DType::kInt64;
}

void apply_op(Op op, DType type, const Tile& tile) {
  switch (register_type(type)) {
    case DType::kFloat32:
      return apply_to_floats<float>(op, type, tile);
    case DType::kFloat64:
      return apply_to_floats<double>(op, type, tile);
    case DType::kInt64:
      return apply_to_integers<int64_t>(op, type, tile);
    case DType::kUint64:
      return apply_to_integers<uint64_t>(op, type, tile);
    default:
      if (!compare_or_select<std::string>(op, tile)) fail_undefined(op, type);
  }
}

void wrap_integers(DType type, void* values, int64_t count) {
  const Tile tile{{values}, values, count};
  const int spare = 64 - bit_width(type);
  if (type == DType::kBool) return unary<uint64_t>(tile, [](uint64_t x) { return x != 0; });
  if (!is_integer(type) || spare == 0) return;
  if (is_signed(type))
    return unary<int64_t>(tile, [spare](int64_t x) { return x << spare >> spare; });
  unary<uint64_t>(tile, [spare](uint64_t x) { return x << spare >> spare; });
}

}  // namespace ingot::eval
