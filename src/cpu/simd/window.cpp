#include "cpu/simd/window.h"

#include <algorithm>
#include <array>
#include <bit>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/window.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

enum class Kind : std::uint8_t { kConvolve, kMax, kMean, kMaxOfUint8, kMaxOfInt8 };

template <Kind kKind>
HWY_INLINE Vector first_total() {
  if (kKind == Kind::kMaxOfInt8) return as_floats(hn::Set(kIntegers, int(0x80808080)));
  return splat(kKind == Kind::kMax ? -kInfinity : 0.0F);
}

template <class Byte>
HWY_INLINE Vector larger_bytes(Vector a, Vector b) {
#if HWY_TARGET == HWY_SCALAR
  auto bytes = std::bit_cast<std::array<Byte, 4>>(a);
  std::ranges::transform(bytes, std::bit_cast<decltype(bytes)>(b), bytes.begin(), std::ranges::max);
  return std::bit_cast<Vector>(bytes);
#else
  const hn::Repartition<Byte, Floats> bytes;
  return hn::BitCast(kFloats, hn::Max(hn::BitCast(bytes, a), hn::BitCast(bytes, b)));
#endif
}

/// One vector of channels of `kPixels` pixels from `x`, over the taps from `first_tap` to
/// `end_tap`.
template <Kind kKind, int kPixels>
HWY_INLINE void slide(const WindowLine& w, std::int64_t x, std::int64_t first_tap,
                      std::int64_t end_tap) {
  const std::int64_t pixel_step = w.step * w.in_stride;
  const std::int64_t tap_step = w.dilation * w.in_stride;
  const std::int64_t start = (x * w.step - w.pad_before) * w.in_stride;
  for (std::int64_t c = 0; c < w.channels; c += kLanes) {
    const Part lanes(w.channels - c);
    Vector first = first_total<kKind>();
    if (w.finish.bias != nullptr) first = lanes.load(w.finish.bias + c);
    Vector totals[kPixels];
    INGOT_UNROLL for (int p = 0; p < kPixels; ++p) totals[p] = first;
    for (const InputLine* line = w.lines; line != w.lines + w.line_count; ++line) {
      for (std::int64_t tap = first_tap; tap < end_tap; ++tap) {
        const float* in = line->pixels + (start + tap * tap_step + c);
        const Vector weight = kKind == Kind::kConvolve
                                  ? lanes.load(line->weights + tap * w.weight_stride + c)
                                  : first;
        INGOT_UNROLL for (int p = 0; p < kPixels; ++p) {
          const Vector value = lanes.load(in + p * pixel_step);
          if constexpr (kKind == Kind::kConvolve) totals[p] = hn::MulAdd(value, weight, totals[p]);
          if constexpr (kKind == Kind::kMax) totals[p] = maximum(totals[p], value);
          if constexpr (kKind == Kind::kMean) totals[p] += value;
          if constexpr (kKind == Kind::kMaxOfUint8)
            totals[p] = larger_bytes<std::uint8_t>(totals[p], value);
          if constexpr (kKind == Kind::kMaxOfInt8)
            totals[p] = larger_bytes<std::int8_t>(totals[p], value);
        }
      }
    }
    INGOT_UNROLL for (int p = 0; p < kPixels; ++p) {
      Vector y = totals[p];
      if constexpr (kKind == Kind::kMean) y /= splat(w.line_divisor * w.divisors[x + p]);
      if constexpr (kKind == Kind::kConvolve) {
        y = at_most(at_least(y, splat(w.finish.least)), splat(w.finish.most));
      }
      lanes.store(y, w.out + (x + p) * w.out_stride + c);
    }
  }
}

/// Any window. Pixels clear of the padding go several at a time, and share their loads of weights.
template <Kind kKind>
void slide_along(const WindowLine& line) {
  const WindowLine w = line;
  const std::int64_t reach = (w.size - 1) * w.dilation;
  for (std::int64_t x = 0; x < w.out_width;) {
    const std::int64_t start = x * w.step - w.pad_before;
    const auto inside = [&](int pixels) INGOT_LAMBDA {
      return start >= 0 && x + pixels <= w.out_width &&
             start + (pixels - 1) * w.step + reach < w.in_width;
    };
    if (inside(8)) {
      slide<kKind, 8>(w, x, 0, w.size);
      x += 8;
    } else if (inside(3)) {
      slide<kKind, 3>(w, x, 0, w.size);
      x += 3;
    } else {
      std::int64_t first_tap = 0;
      std::int64_t end_tap = w.size;
      while (first_tap < end_tap && start + first_tap * w.dilation < 0) ++first_tap;
      while (first_tap < end_tap && start + (end_tap - 1) * w.dilation >= w.in_width) --end_tap;
      slide<kKind, 1>(w, x++, first_tap, end_tap);
    }
  }
}

/// A window three wide, over `kLines` lines. The weights stay in registers, and each input is
/// loaded once and added to the sums of all the outputs that it touches.
template <int kLines, int kStep, class Lanes>
HWY_INLINE void convolve_three_wide(const WindowLine& w, std::int64_t c, Lanes lanes) {
  Vector weights[kLines][3];
  const float* pixels[kLines];
  INGOT_UNROLL for (int l = 0; l < kLines; ++l) {
    pixels[l] = w.lines[l].pixels + c;
    INGOT_UNROLL for (int tap = 0; tap < 3; ++tap) {
      weights[l][tap] = lanes.load(w.lines[l].weights + tap * w.weight_stride + c);
    }
  }
  const Vector bias = w.finish.bias != nullptr ? lanes.load(w.finish.bias + c) : zeros();
  const Vector least = splat(w.finish.least);
  const Vector most = splat(w.finish.most);
  const auto add = [&](Vector sum, std::int64_t offset, int tap) INGOT_LAMBDA {
    INGOT_UNROLL for (int l = 0; l < kLines; ++l) {
      sum = hn::MulAdd(lanes.load(pixels[l] + offset), weights[l][tap], sum);
    }
    return sum;
  };
  const std::int64_t stride = w.in_stride;
  const std::int64_t limit = w.in_width * stride;
  const auto add_if_inside = [&](Vector sum, std::int64_t offset, int tap) INGOT_LAMBDA {
    return offset >= 0 && offset < limit ? add(sum, offset, tap) : sum;
  };

  // `offset` is that of the current output's last tap.
  std::int64_t offset = (2 - w.pad_before) * stride;
  Vector current = add_if_inside(bias, offset - 2 * stride, 0);
  Vector next = bias;
  if constexpr (kStep == 1) {
    current = add_if_inside(current, offset - stride, 1);
    next = add_if_inside(bias, offset - stride, 0);
  }
  float* out = w.out + c;
  for (std::int64_t x = 0; x < w.out_width; ++x, offset += kStep * stride, out += w.out_stride) {
    Vector done = kStep == 1 ? current : add_if_inside(current, offset - stride, 1);
    current = next;
    next = bias;
    if (HWY_LIKELY(offset < limit)) {
      done = add(done, offset, 2);
      current = add(current, offset, kStep == 1 ? 1 : 0);
      if constexpr (kStep == 1) next = add(bias, offset, 0);
    }
    lanes.store(at_most(at_least(done, least), most), out);
  }
}

template <int kLines, int kStep>
void convolve_three_wide(const WindowLine& line) {
  const WindowLine w = line;
  for_vectors(w.channels, [&](std::int64_t c, auto lanes)
                              INGOT_LAMBDA { convolve_three_wide<kLines, kStep>(w, c, lanes); });
}

/// Several outputs from `x`. Each input is loaded once for each line, and added to all that it
/// touches.
template <int kSize, int kStep, int kPixels, class Lanes>
HWY_INLINE void convolve_pixels(const WindowLine& w, std::int64_t origin, std::int64_t x,
                                std::int64_t c, Lanes lanes) {
  const std::int64_t first = x * kStep - w.pad_before;
  Vector sums[kPixels];
  sums[0] = w.finish.bias != nullptr ? lanes.load(w.finish.bias + c) : zeros();
  INGOT_UNROLL for (int p = 1; p < kPixels; ++p) sums[p] = sums[0];
  for (const InputLine* line = w.lines; line != w.lines + w.line_count; ++line) {
    Vector weights[kSize];
    INGOT_UNROLL for (int tap = 0; tap < kSize; ++tap) {
      weights[tap] = lanes.load(line->weights + tap * w.weight_stride + c);
    }
    const float* in = line->pixels + (origin + std::max<std::int64_t>(first, 0) * w.in_stride + c);
    INGOT_UNROLL for (int i = 0; i < (kPixels - 1) * kStep + kSize; ++i) {
      if (HWY_UNLIKELY(static_cast<std::uint64_t>(first + i) >=
                       static_cast<std::uint64_t>(w.in_width)))
        continue;
      const Vector value = lanes.load(in);
      in += w.in_stride;
      INGOT_UNROLL for (int p = 0; p < kPixels; ++p) {
        const int tap = i - p * kStep;
        if (tap >= 0 && tap < kSize) sums[p] = hn::MulAdd(value, weights[tap], sums[p]);
      }
    }
  }
  INGOT_UNROLL for (int p = 0; p < kPixels; ++p) {
    if (x + p >= w.out_width) break;
    lanes.store(at_most(at_least(sums[p], splat(w.finish.least)), splat(w.finish.most)),
                w.out + (x + p) * w.out_stride + c);
  }
}

/// A dilated window makes, of every so many pixels, a line with a plain one.
template <int kSize, int kStep>
void convolve_wide(const WindowLine& line) {
  constexpr int kPixels = 8;
  const std::int64_t gap = line.dilation;
  WindowLine w = line;
  w.in_stride *= gap;
  w.out_stride *= gap;
  for (std::int64_t phase = 0; phase < std::min(gap, line.out_width); ++phase) {
    std::int64_t skipped = 0;
    if (gap > 1) {
      skipped = ((phase - line.pad_before) % gap + gap) % gap;
      w.pad_before = (skipped + line.pad_before - phase) / gap;
      w.in_width = std::max<std::int64_t>(line.in_width - skipped + gap - 1, 0) / gap;
      w.out_width = (line.out_width - phase + gap - 1) / gap;
      w.out = line.out + phase * line.out_stride;
    }
    for (std::int64_t x = 0; x < w.out_width; x += kPixels) {
      for_vectors(w.channels, [&](std::int64_t c, auto lanes) INGOT_LAMBDA {
        convolve_pixels<kSize, kStep, kPixels>(w, skipped * line.in_stride, x, c, lanes);
      });
    }
  }
}

void convolve(const WindowLine& w) {
  if (w.size == 3 && w.dilation == 1 && w.pad_before <= 2 && w.in_stride > 0) {
    if (w.line_count == 3 && w.step == 1) return convolve_three_wide<3, 1>(w);
    if (w.line_count == 2 && w.step == 1) return convolve_three_wide<2, 1>(w);
    if (w.line_count == 3 && w.step == 2) return convolve_three_wide<3, 2>(w);
    if (w.line_count == 2 && w.step == 2) return convolve_three_wide<2, 2>(w);
  }
  if (w.step == 1 && w.in_width > 0) {
    if (w.size == 3) return convolve_wide<3, 1>(w);
    if (w.size == 5) return convolve_wide<5, 1>(w);
    if (w.size == 7) return convolve_wide<7, 1>(w);
  }
  if (w.size == 5 && w.step == 2 && w.dilation == 1 && w.in_width > 0)
    return convolve_wide<5, 2>(w);
  slide_along<Kind::kConvolve>(w);
}

constexpr WindowKernels kKernels{convolve, slide_along<Kind::kMax>, slide_along<Kind::kMean>,
                                 slide_along<Kind::kMaxOfUint8>, slide_along<Kind::kMaxOfInt8>};

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

const WindowKernels& window_kernels(Target target) { return INGOT_KERNELS_FOR(target, kKernels); }

}  // namespace ingot::cpu
#endif
