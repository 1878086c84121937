// Element types, vector access and launch ordering. Kernels include no NVIDIA header, since NVRTC
// cannot find them on a user's machine. Each kernel file follows a generated `Args` struct, whose
// sizes are compile-time constants wherever the model fixes them.
#pragma once

#define INLINE __device__ __forceinline__

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

INLINE float infinity() { return __int_as_float(0x7f800000); }
INLINE float not_a_number() { return __int_as_float(0x7fc00000); }

#include "tiny_types.cuh"

struct alignas(64) TensorMap {
  u64 opaque[16];
};

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;
template <class T>
constexpr bool kNarrow = kSame<T, f16> || kSame<T, bf16>;
template <class T>
constexpr bool kReal = kSame<T, float> || kSame<T, double>;
template <class T>
constexpr bool kSigned = T(-1) < T(0);
template <class T>
constexpr T kLowest = kSigned<T> ? T(1ULL << (kBitsOf<T> - 1)) : T(0);
template <class T>
constexpr T kHighest = T(~kLowest<T>);

constexpr u32 kWholeWarp = 0xffffffff;
constexpr float kLog2E = 1.4426950408889634f;

/// ONNX's Cast: floats truncate to integers and saturate, and NaN gives zero.
template <class To, class From>
INLINE To to(From x) {
  if constexpr (kSame<To, From>) {
    return x;
  } else if constexpr (IsTinyFloat<From>) {
    return to<To>(x.wide());
  } else if constexpr (IsTinyFloat<To>) {
    return To::from(to<float>(x));
  } else if constexpr (kSame<From, f16>) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return to<To>(wide);
  } else if constexpr (kSame<From, bf16>) {
    return to<To>(__uint_as_float(u32(x.bits) << 16));
  } else if constexpr (kSame<To, f16>) {
    f16 narrow;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(float(x)));
    return narrow;
  } else if constexpr (kSame<To, bf16>) {
    bf16 narrow;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(float(x)));
    return narrow;
  } else if constexpr (kSame<From, float> && (kSame<To, i8> || kSame<To, u8>)) {
    int whole;
    if constexpr (kSigned<To>) {
      asm("cvt.rzi.s8.f32 %0, %1;" : "=r"(whole) : "f"(x));
    } else {
      asm("cvt.rzi.u8.f32 %0, %1;" : "=r"(whole) : "f"(x));
    }
    return To(whole);
  } else if constexpr (kSame<To, float> && (kSame<From, i8> || kSame<From, u8>)) {
    // Four times as quick as the conversion unit.
    return __int_as_float(0x4b400000 + x) - 0x1.8p23f;
  } else if constexpr (kReal<From> && !kReal<To> && !kSame<To, bool>) {
    if (x != x) return To(0);
    return x <= From(kLowest<To>) ? kLowest<To> : x >= From(kHighest<To>) ? kHighest<To> : To(x);
  } else {
    return To(x);
  }
}

template <class T>
INLINE u32 pack_pair(float low, float high) {
  u32 pair;
  if constexpr (kSame<T, f16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

/// N neighbouring elements, moved in the widest accesses.
template <class T, int N, bool kPaired = kNarrow<T> && N % 2 == 0>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vec {
  T lanes[N];

  INLINE T operator[](int i) const { return lanes[i]; }
  template <class From>
  INLINE void assign(const From (&values)[N]) {
#pragma unroll
    for (int i = 0; i < N; ++i) lanes[i] = to<T>(values[i]);
  }
};

/// Narrow floats stay two to a register.
template <class T, int N>
struct alignas(2 * N < 16 ? 2 * N : 16) Vec<T, N, true> {
  u32 pairs[N / 2];

  INLINE T operator[](int i) const {
    T low, high;
    asm("mov.b32 {%0, %1}, %2;" : "=h"(low.bits), "=h"(high.bits) : "r"(pairs[i / 2]));
    return i % 2 ? high : low;
  }
  template <class From>
  INLINE void assign(const From (&values)[N]) {
#pragma unroll
    for (int i = 0; i < N; i += 2) {
      pairs[i / 2] = pack_pair<T>(to<float>(values[i]), to<float>(values[i + 1]));
    }
  }
};

template <int N, class T>
INLINE Vec<T, N> load(const T* address) {
  return *reinterpret_cast<const Vec<T, N>*>(address);
}

template <class T, class From, int N>
INLINE void store(T* address, const From (&values)[N]) {
  Vec<T, N> vector;
  vector.assign(values);
  *reinterpret_cast<Vec<T, N>*>(address) = vector;
}

template <int N, class T>
INLINE void copy_vector(T* target, const T* source) {
  *reinterpret_cast<Vec<T, N>*>(target) = load<N>(source);
}

/// Lets the next kernel start and fetch its weights while this one runs.
INLINE void release_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Comes before every write, and every read of anything but a weight. Every block must call it, so
/// that the end of this kernel implies the end of all earlier ones.
INLINE void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

INLINE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

INLINE float fast_exp2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

INLINE float fast_reciprocal(float x) {
  float y;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

constexpr int divide_up(int a, int b) { return (a + b - 1) / b; }
