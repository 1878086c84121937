#include "cpu/simd/winograd.h"

#include <type_traits>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

/// a + kFactor * b, where the factor is a power of two or its negative.
template <int kFactor, class V>
HWY_INLINE V plus_times(V a, V b) {
  if constexpr (std::is_same_v<V, Vector>) {
    return hn::MulAdd(b, splat(kFactor), a);
  } else {
    const V shifted = hn::ShiftLeft<__builtin_ctz(kFactor)>(b);
    return kFactor > 0 ? a + shifted : a - shifted;
  }
}

/// Evaluates at 0, 1, -1 and infinity.
struct Two {
  static constexpr int kOutputs = 2;

  static HWY_INLINE void weights(const Vector* g, Vector* u) {
    u[0] = g[0];
    u[1] = (g[0] + g[2] + g[1]) * splat(0.5F);
    u[2] = (g[0] + g[2] - g[1]) * splat(0.5F);
    u[3] = g[2];
  }
  template <class V>
  static HWY_INLINE void input(const V* d, V* v) {
    v[0] = d[0] - d[2];
    v[1] = d[1] + d[2];
    v[2] = d[2] - d[1];
    v[3] = d[1] - d[3];
  }
  template <class V>
  static HWY_INLINE void output(const V* m, V* y) {
    y[0] = m[0] + m[1] + m[2];
    y[1] = m[1] - m[2] - m[3];
  }
};

/// Evaluates at 0, 1, -1, 2, -2 and infinity.
struct Four {
  static constexpr int kOutputs = 4;

  static HWY_INLINE void weights(const Vector* g, Vector* u) {
    const Vector even = hn::MulAdd(g[2], splat(4), g[0]);
    u[0] = g[0] * splat(0.25F);
    u[1] = (g[0] + g[2] + g[1]) * splat(-1.0F / 6);
    u[2] = (g[0] + g[2] - g[1]) * splat(-1.0F / 6);
    u[3] = hn::MulAdd(g[1], splat(2), even) * splat(1.0F / 24);
    u[4] = hn::NegMulAdd(g[1], splat(2), even) * splat(1.0F / 24);
    u[5] = g[2];
  }
  template <class V>
  static HWY_INLINE void input(const V* d, V* v) {
    const V even_at_one = plus_times<-4>(d[4], d[2]);
    const V odd_at_one = plus_times<-4>(d[3], d[1]);
    const V even_at_two = d[4] - d[2];
    const V odd_at_two = d[3] - d[1];
    v[0] = plus_times<4>(even_at_two, d[0] - d[2]);
    v[1] = even_at_one + odd_at_one;
    v[2] = even_at_one - odd_at_one;
    v[3] = plus_times<2>(even_at_two, odd_at_two);
    v[4] = plus_times<-2>(even_at_two, odd_at_two);
    v[5] = plus_times<-4>(d[5] - d[3], odd_at_two);
  }
  template <class V>
  static HWY_INLINE void output(const V* m, V* y) {
    const V even_at_one = m[1] + m[2];
    const V odd_at_one = m[1] - m[2];
    const V even_at_two = m[3] + m[4];
    const V odd_at_two = m[3] - m[4];
    y[0] = m[0] + even_at_one + even_at_two;
    y[1] = plus_times<2>(odd_at_one, odd_at_two);
    y[2] = plus_times<4>(even_at_one, even_at_two);
    y[3] = plus_times<8>(odd_at_one, odd_at_two) + m[5];
  }
};

/// Applies a transform down the columns of a square, and then along its rows.
template <class V, int kFrom, int kTo, void (*kTransform)(const V*, V*), class Read, class Write>
HWY_INLINE void transform_square(const Read& read, const Write& write) {
  V halfway[kTo][kFrom];
  INGOT_UNROLL for (int x = 0; x < kFrom; ++x) {
    V from[kFrom];
    V to[kTo];
    INGOT_UNROLL for (int y = 0; y < kFrom; ++y) from[y] = read(y, x);
    kTransform(from, to);
    INGOT_UNROLL for (int y = 0; y < kTo; ++y) halfway[y][x] = to[y];
  }
  INGOT_UNROLL for (int y = 0; y < kTo; ++y) {
    V to[kTo];
    kTransform(halfway[y], to);
    INGOT_UNROLL for (int x = 0; x < kTo; ++x) write(y, x, to[x]);
  }
}

template <class Form>
void weights(const float* taps, std::int64_t channels, float* points, std::int64_t point_stride) {
  constexpr int kSide = Form::kOutputs + 2;
  for (std::int64_t c = 0; c < channels; c += kLanes) {
    const Part lanes(channels - c);
    transform_square<Vector, 3, kSide, Form::weights>(
        [&](int y, int x) INGOT_LAMBDA { return lanes.load(taps + (y * 3 + x) * channels + c); },
        [&](int y, int x, Vector u)
            INGOT_LAMBDA { lanes.store(u, points + (y * kSide + x) * point_stride + c); });
  }
}

template <class Form, class Tag = Floats>
void input(const float* const* pixels, std::int64_t channels, float* points,
           std::int64_t point_stride) {
  constexpr int kSide = Form::kOutputs + 2;
  for (std::int64_t c = 0; c < channels; c += kLanes) {
    const Part lanes(channels - c);
    using V = hn::Vec<Tag>;
    transform_square<V, kSide, kSide, Form::input>(
        [&](int y, int x)
            INGOT_LAMBDA { return hn::BitCast(Tag(), lanes.load(pixels[y * kSide + x] + c)); },
        [&](int y, int x, V v) INGOT_LAMBDA {
          lanes.store(hn::BitCast(kFloats, v), points + (y * kSide + x) * point_stride + c);
        });
  }
}

/// How a vector of channels gets from its products to what comes before the residual.
struct RealSums {
  HWY_INLINE RealSums(const Finish& finish, std::int64_t c, const Part& lanes)
      : bias(finish.bias != nullptr ? lanes.load(finish.bias + c) : zeros()) {}

  using V = Vector;
  static HWY_INLINE V product(Vector stored, int /*y*/, int /*x*/) { return stored; }
  HWY_INLINE Vector finish(V sum) const { return sum + bias; }

  Vector bias;
};

/// Rounds as the micro-kernel for integers does.
template <int kTile>
struct IntegerSums {
  HWY_INLINE IntegerSums(const Finish& finish, std::int64_t c, const Part& lanes)
      : offsets(signed_by(finish.subtracts_offsets,
                          finish.offsets != nullptr ? lanes.load(finish.offsets + c) : zeros())),
        gain(finish.gain != nullptr ? lanes.load(finish.gain + c) : splat(finish.scale)),
        bias(finish.bias != nullptr ? lanes.load(finish.bias + c) : splat(-0.0F)),
        to_float(finish.to_float) {}

  using V = hn::Vec<Integers>;
  /// Gives every point the factor of the first.
  static HWY_INLINE V product(Vector stored, int y, int x) {
    const int first = whole_factor(kTile, 0);
    const int factor = first / whole_factor(kTile, y) * (first / whole_factor(kTile, x));
    return factor == 1 ? as_integers(stored) : as_integers(stored) * hn::Set(kIntegers, factor);
  }
  HWY_INLINE Vector finish(V sum) const {
    constexpr int kInverseOfNine = 0x38e38e39;
    if (kTile == 4) sum = sum * hn::Set(kIntegers, kInverseOfNine);
    sum = hn::ShiftRight<32 - exact_bits(kTile)>(sum) + offsets;
    return to_float ? hn::ConvertTo(kFloats, sum) * gain + bias : as_floats(sum);
  }

  V offsets;
  Vector gain;
  Vector bias;
  bool to_float;
};

template <class Form, class Sums = RealSums>
void output(const WinogradOutput& output_tile) {
  using V = typename Sums::V;
  constexpr int kSide = Form::kOutputs + 2;
  const WinogradOutput tile = output_tile;
  const Finish& finish = tile.finish;
  const bool clamps = std::is_same_v<V, Vector> || finish.to_float;
  for (std::int64_t c = 0; c < tile.channels; c += kLanes) {
    const Part lanes(tile.channels - c);
    const Sums sums(finish, c, lanes);
    const auto read = [&](int y, int x) INGOT_LAMBDA {
      return Sums::product(lanes.load(tile.points + (y * kSide + x) * tile.point_stride + c), y, x);
    };
    const auto write = [&](int y, int x, V sum) INGOT_LAMBDA {
      if (y >= tile.rows || x >= tile.columns) return;
      const std::int64_t pixel = y * tile.width + x;
      Vector value = sums.finish(sum);
      if (finish.residual != nullptr) {
        value += lanes.load(finish.residual + pixel * finish.residual_stride + c);
      }
      if (clamps) value = at_most(at_least(value, splat(finish.least)), splat(finish.most));
      if (!std::is_same_v<V, Vector> && finish.step != 0)
        value = round_small(value) * splat(finish.step);
      lanes.store(value, tile.out + pixel * tile.pixel_stride + c);
    };
    transform_square<V, kSide, Form::kOutputs, Form::output>(read, write);
  }
}

constexpr WinogradTransforms kReal[] = {{weights<Two>, input<Two>, output<Two>},
                                        {weights<Four>, input<Four>, output<Four>}};
#if HWY_TARGET == HWY_AVX2
using Halves = hn::Repartition<std::int16_t, Floats>;
constexpr WinogradTransforms kInteger[] = {
    {weights<Two>, input<Two, Halves>, output<Two, IntegerSums<2>>},
    {weights<Four>, input<Four, Halves>, output<Four, IntegerSums<4>>}};
#else
[[maybe_unused]] constexpr WinogradTransforms kInteger[2] = {};
#endif

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

const WinogradTransforms& winograd_transforms(Target target, std::int64_t tile) {
  return INGOT_KERNELS_FOR(target, kReal)[tile / 4];
}

const WinogradTransforms& integer_winograd_transforms(std::int64_t tile) {
  return INGOT_AVX2_KERNELS(kInteger)[tile / 4];
}

}  // namespace ingot::cpu
#endif
