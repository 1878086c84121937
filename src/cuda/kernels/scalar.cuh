// The operations of a scalar program, under the names that the generated code calls.
#pragma once

#include "common.cuh"

namespace op {

#define LIBRARY_FUNCTION(name, function)   \
  template <class T>                       \
  INLINE T name(T x) {                     \
    if constexpr (kSame<T, float>) {       \
      return ::function##f(x);             \
    } else {                               \
      return to<T>(::function(double(x))); \
    }                                      \
  }
LIBRARY_FUNCTION(sqrt, sqrt)
LIBRARY_FUNCTION(exp, exp)
LIBRARY_FUNCTION(expm1, expm1)
LIBRARY_FUNCTION(log, log)
LIBRARY_FUNCTION(log1p, log1p)
LIBRARY_FUNCTION(sin, sin)
LIBRARY_FUNCTION(cos, cos)
LIBRARY_FUNCTION(tan, tan)
LIBRARY_FUNCTION(asin, asin)
LIBRARY_FUNCTION(acos, acos)
LIBRARY_FUNCTION(atan, atan)
LIBRARY_FUNCTION(sinh, sinh)
LIBRARY_FUNCTION(cosh, cosh)
LIBRARY_FUNCTION(tanh, tanh)
LIBRARY_FUNCTION(asinh, asinh)
LIBRARY_FUNCTION(acosh, acosh)
LIBRARY_FUNCTION(atanh, atanh)
LIBRARY_FUNCTION(erf, erf)
LIBRARY_FUNCTION(real_floor, floor)
LIBRARY_FUNCTION(real_ceil, ceil)
LIBRARY_FUNCTION(real_round, rint)
#undef LIBRARY_FUNCTION

#define UNARY(name, result) \
  template <class T>        \
  INLINE T name(T x) {      \
    return result;          \
  }
UNARY(floor, kReal<T> ? real_floor(x) : x)
UNARY(ceil, kReal<T> ? real_ceil(x) : x)
UNARY(round, kReal<T> ? real_round(x) : x)
UNARY(neg, kReal<T> ? T(-x) : T(0 - u64(x)))
UNARY(abs, x <= T(0) ? T(neg(x) + T(0)) : x)
UNARY(sign, x > T(0) ? T(1) : x < T(0) ? T(-1) : x)
UNARY(invert, (kSame<T, bool> ? T(!x) : T(~i64(x))))
UNARY(sigmoid, T(1) / (T(1) + exp(-x)))
UNARY(gelu, T(0.5) * x * (T(1) + erf(x * T(0.7071067811865476))))
#undef UNARY

// Integers go through u64, where overflow wraps; the compiler narrows it again.
#define BINARY(name, result) \
  template <class T>         \
  INLINE T name(T x, T y) {  \
    return result;           \
  }
BINARY(add, kReal<T> ? T(x + y) : T(u64(x) + u64(y)))
BINARY(sub, kReal<T> ? T(x - y) : T(u64(x) - u64(y)))
BINARY(mul, kReal<T> ? T(x* y) : T(u64(x) * u64(y)))
BINARY(div, kReal<T> ? T(x / y) : y == T(0) ? T(0) : kSigned<T> && y == T(-1) ? neg(x) : T(x / y))
BINARY(min, x < y || x != x ? x : y)
BINARY(max, x > y || x != x ? x : y)
BINARY(both, T(x& y))
BINARY(either, T(x | y))
BINARY(differ, T(x ^ y))
BINARY(shift_left, u64(y) < 8 * sizeof(T) ? T(u64(x) << y) : T(0))
BINARY(shift_right, u64(y) < 8 * sizeof(T) ? T(x >> y) : T(0))
#undef BINARY

INLINE float min(float x, float y) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}

INLINE float max(float x, float y) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}

template <class T>
INLINE T rem(T x, T y) {
  if constexpr (kReal<T>) {
    return ::fmod(x, y);
  } else {
    return y == T(0) || (kSigned<T> && y == T(-1)) ? T(0) : T(x % y);
  }
}

template <class T>
INLINE T mod(T x, T y) {
  const T remainder = rem(x, y);
  return remainder != T(0) && (remainder < T(0)) != (y < T(0)) ? T(remainder + y) : remainder;
}

template <class T>
INLINE T pow(T x, T y) {
  if constexpr (kReal<T>) {
    return y == T(2) ? x * x : y == T(3) ? x * x * x : ::pow(x, y);
  } else {
    if (y < T(0)) return x == T(1) ? x : x == T(-1) ? (y % 2 ? x : T(1)) : T(0);
    T result = 1;
    for (; y != 0; y /= 2, x = mul(x, x)) result = y % 2 ? mul(result, x) : result;
    return result;
  }
}

template <class T>
INLINE bool is_nan(T x) {
  return x != x;
}
template <class T>
INLINE bool equal(T x, T y) {
  return x == y;
}
template <class T>
INLINE bool less(T x, T y) {
  return x < y;
}
template <class T>
INLINE bool less_equal(T x, T y) {
  return x <= y;
}
template <class T>
INLINE T select(bool condition, T x, T y) {
  return condition ? x : y;
}

/// The byte nearest to round(x) + zero. Adding a number whose last bit is worth 1 does the
/// rounding.
template <class T>
INLINE T quantize(float x, int zero) {
  constexpr float kShift = 0x1.8p23f;
  return to<T>(__fadd_rn(__fadd_rn(x, kShift), zero - kShift));
}

// For results that are stored in 16 bits, whose rounding hides these errors.

INLINE float quick_sigmoid(float x) { return fast_reciprocal(1.0f + fast_exp2(-kLog2E * x)); }

INLINE float quick_tanh(float x) {
  // The exponential form loses its relative accuracy near zero.
  return fabsf(x) < 0.03f ? x - x * x * x * (1.0f / 3) : 2.0f * quick_sigmoid(2.0f * x) - 1.0f;
}

/// A logistic function of an odd polynomial, fitted to the erf form: within 3e-5 of it.
INLINE float quick_gelu(float x) {
  const float square = fminf(x * x, 36.0f);
  const float exponent = x * (-2.3010796f + square * (-0.10681365f + square * 0.0010204223f));
  return x * fast_reciprocal(1.0f + fast_exp2(exponent));
}

}  // namespace op
