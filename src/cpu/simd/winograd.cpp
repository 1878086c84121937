#include "cpu/simd/winograd.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

/// Evaluates at 0, 1, -1 and infinity.
struct Two {
  static constexpr int kOutputs = 2;

  static HWY_INLINE void weights(const Vector* g, Vector* u) {
    u[0] = g[0];
    u[1] = (g[0] + g[2] + g[1]) * splat(0.5F);
    u[2] = (g[0] + g[2] - g[1]) * splat(0.5F);
    u[3] = g[2];
  }
  static HWY_INLINE void input(const Vector* d, Vector* v) {
    v[0] = d[0] - d[2];
    v[1] = d[1] + d[2];
    v[2] = d[2] - d[1];
    v[3] = d[1] - d[3];
  }
  static HWY_INLINE void output(const Vector* m, Vector* y) {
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
  static HWY_INLINE void input(const Vector* d, Vector* v) {
    const Vector even_at_one = hn::NegMulAdd(d[2], splat(4), d[4]);
    const Vector odd_at_one = hn::NegMulAdd(d[1], splat(4), d[3]);
    const Vector even_at_two = d[4] - d[2];
    const Vector odd_at_two = d[3] - d[1];
    v[0] = hn::MulAdd(d[0] - d[2], splat(4), even_at_two);
    v[1] = even_at_one + odd_at_one;
    v[2] = even_at_one - odd_at_one;
    v[3] = hn::MulAdd(odd_at_two, splat(2), even_at_two);
    v[4] = hn::NegMulAdd(odd_at_two, splat(2), even_at_two);
    v[5] = hn::NegMulAdd(odd_at_two, splat(4), d[5] - d[3]);
  }
  static HWY_INLINE void output(const Vector* m, Vector* y) {
    const Vector even_at_one = m[1] + m[2];
    const Vector odd_at_one = m[1] - m[2];
    const Vector even_at_two = m[3] + m[4];
    const Vector odd_at_two = m[3] - m[4];
    y[0] = m[0] + even_at_one + even_at_two;
    y[1] = hn::MulAdd(odd_at_two, splat(2), odd_at_one);
    y[2] = hn::MulAdd(even_at_two, splat(4), even_at_one);
    y[3] = hn::MulAdd(odd_at_two, splat(8), odd_at_one) + m[5];
  }
};

/// Applies a transform down the columns of a square, and then along its rows.
template <int kFrom, int kTo, void (*kTransform)(const Vector*, Vector*), class Read, class Write>
HWY_INLINE void transform_square(const Read& read, const Write& write) {
  Vector halfway[kTo][kFrom];
  INGOT_UNROLL for (int x = 0; x < kFrom; ++x) {
    Vector from[kFrom];
    Vector to[kTo];
    INGOT_UNROLL for (int y = 0; y < kFrom; ++y) from[y] = read(y, x);
    kTransform(from, to);
    INGOT_UNROLL for (int y = 0; y < kTo; ++y) halfway[y][x] = to[y];
  }
  INGOT_UNROLL for (int y = 0; y < kTo; ++y) {
    Vector to[kTo];
    kTransform(halfway[y], to);
    INGOT_UNROLL for (int x = 0; x < kTo; ++x) write(y, x, to[x]);
  }
}

template <class Form>
void weights(const float* taps, std::int64_t channels, float* points, std::int64_t point_stride) {
  constexpr int kSide = Form::kOutputs + 2;
  for (std::int64_t c = 0; c < channels; c += kLanes) {
    const Part lanes(channels - c);
    transform_square<3, kSide, Form::weights>(
        [&](int y, int x) INGOT_LAMBDA { return lanes.load(taps + (y * 3 + x) * channels + c); },
        [&](int y, int x, Vector u)
            INGOT_LAMBDA { lanes.store(u, points + (y * kSide + x) * point_stride + c); });
  }
}

template <class Form>
void input(const float* const* pixels, std::int64_t channels, float* points,
           std::int64_t point_stride) {
  constexpr int kSide = Form::kOutputs + 2;
  for (std::int64_t c = 0; c < channels; c += kLanes) {
    const Part lanes(channels - c);
    transform_square<kSide, kSide, Form::input>(
        [&](int y, int x) INGOT_LAMBDA { return lanes.load(pixels[y * kSide + x] + c); },
        [&](int y, int x, Vector v)
            INGOT_LAMBDA { lanes.store(v, points + (y * kSide + x) * point_stride + c); });
  }
}

template <class Form>
void output(const WinogradOutput& output_tile) {
  constexpr int kSide = Form::kOutputs + 2;
  const WinogradOutput tile = output_tile;
  const Finish& finish = tile.finish;
  for (std::int64_t c = 0; c < tile.channels; c += kLanes) {
    const Part lanes(tile.channels - c);
    const Vector bias = finish.bias != nullptr ? lanes.load(finish.bias + c) : zeros();
    const auto read = [&](int y, int x) INGOT_LAMBDA {
      return lanes.load(tile.points + (y * kSide + x) * tile.point_stride + c);
    };
    const auto write = [&](int y, int x, Vector sum) INGOT_LAMBDA {
      if (y >= tile.rows || x >= tile.columns) return;
      const std::int64_t pixel = y * tile.width + x;
      sum += bias;
      if (finish.residual != nullptr) {
        sum += lanes.load(finish.residual + pixel * finish.residual_stride + c);
      }
      lanes.store(at_most(at_least(sum, splat(finish.least)), splat(finish.most)),
                  tile.out + pixel * tile.pixel_stride + c);
    };
    transform_square<kSide, Form::kOutputs, Form::output>(read, write);
  }
}

constexpr WinogradKernels kKernels{{weights<Two>, input<Two>, output<Two>},
                                   {weights<Four>, input<Four>, output<Four>}};

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

const WinogradKernels& winograd_kernels(Target target) {
  return INGOT_KERNELS_FOR(target, kKernels);
}

}  // namespace ingot::cpu
#endif
