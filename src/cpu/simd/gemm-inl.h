// The micro-kernel, for any arithmetic on 32-bit words. Included once for each target.
//
// An Arithmetic has what WholeWords has, `add(a, b)`, `add_product(sum, a, b)`, and `begin(sums,
// product, row)` and `end(sums, product)`, which give a tile its first values and its last ones. It
// may have `add_run`, to go through a whole segment in its own way.
#if defined(INGOT_CPU_SIMD_GEMM_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef INGOT_CPU_SIMD_GEMM_INL_H_
#undef INGOT_CPU_SIMD_GEMM_INL_H_
#else
#define INGOT_CPU_SIMD_GEMM_INL_H_
#endif

#include "cpu/simd/gemm.h"
#include "cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {

inline constexpr int kLineFloats = 16;
inline constexpr int kFirstLines = 8;

struct WholeWords {
  /// In vectors.
  static constexpr int kWidestPanel = kRegisters == 32 ? 4 : 3;
  /// In each row of B.
  static constexpr int kColumnBytes = sizeof(float);
  /// Rows of B for each step of the Lookahead.
  static constexpr int kWordsPerAdvance = 1;
  static constexpr bool kTransposesB = false;

  /// As many as leave registers for a row of B and an element of A.
  static constexpr int most_rows(int vectors) {
    if (kLanes == 1) return 2;
    return HWY_MIN((kRegisters - 1 - vectors) / vectors, kRegisters == 32 ? 8 : 6);
  }
  static HWY_INLINE Vector load_b(const std::int8_t* from) {
    return Whole().load(reinterpret_cast<const float*>(from));
  }
  template <class Tile>
  static HWY_INLINE void after_clamp(Tile& /*sums*/, float /*step*/) {}
};

/// Walks over upcoming memory, a step for each row of B. It takes two places in turn, because the
/// processor's own prefetcher then keeps more lines on their way.
struct Lookahead {
  HWY_INLINE void advance() {
    __builtin_prefetch(next, 0, 2);
    const char* moved = next + step;
    next = other;
    other = moved;
  }

  const char* next;
  const char* other;
  std::int64_t step;
};

HWY_INLINE void prefetch_to_write(const float* place) {
#if HWY_ARCH_X86
  // The builtin gives this only with a flag that Highway does not set.
  asm("prefetchw %0" : : "m"(*place));
#else
  __builtin_prefetch(place, 1);
#endif
}

HWY_INLINE Vector splat_word(const float* from) {
  float word = 0;
  hwy::CopyBytes<sizeof(word)>(from, &word);
  return splat(word);
}

/// A block of C, held in registers.
template <int kRows, int kVectors>
class Sums {
 public:
  HWY_INLINE explicit Sums(int columns) : last_(columns - (kVectors - 1) * kLanes) {}

  HWY_INLINE Vector at(int row, int vector) const { return sums_[row][vector]; }
  HWY_INLINE void clear() {
    each([&](Vector& sum, int, int) INGOT_LAMBDA { sum = zeros(); });
  }
  HWY_INLINE void load(const float* from, std::int64_t stride) {
    each([&](Vector& sum, int r, int v) INGOT_LAMBDA { sum = read(from + r * stride, v); });
  }
  /// Sets each sum to `change(sum, element of the matrix)`.
  template <class Change>
  HWY_INLINE void combine(const float* from, std::int64_t stride, const Change& change) {
    each([&](Vector& sum, int r, int v)
             INGOT_LAMBDA { sum = change(sum, read(from + r * stride, v)); });
  }
  HWY_INLINE void add(const float* from, std::int64_t stride) {
    combine(from, stride, [](Vector a, Vector b) INGOT_LAMBDA { return a + b; });
  }
  HWY_INLINE void clamp(float least, float most) {
    if (least > -kInfinity) {
      each([&](Vector& sum, int, int) INGOT_LAMBDA { sum = at_least(sum, splat(least)); });
    }
    if (most < kInfinity) {
      each([&](Vector& sum, int, int) INGOT_LAMBDA { sum = at_most(sum, splat(most)); });
    }
  }
  HWY_INLINE void store(float* to, std::int64_t stride) {
    each([&](Vector& sum, int r, int v) INGOT_LAMBDA {
      float* place = to + r * stride + v * kLanes;
      v == kVectors - 1 ? last_.store(sum, place) : Whole().store(sum, place);
    });
  }

  template <class Arithmetic>
  HWY_INLINE void add_products(const float* const (&rows)[kRows], std::int64_t k,
                               const std::int8_t* b) {
    Vector weights[kVectors];
    INGOT_UNROLL for (int v = 0; v < kVectors; ++v) {
      weights[v] = Arithmetic::load_b(b + v * kLanes * Arithmetic::kColumnBytes);
    }
    INGOT_UNROLL for (int r = 0; r < kRows; ++r) {
      const Vector a = splat_word(rows[r] + k);
      INGOT_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums_[r][v] = Arithmetic::add_product(sums_[r][v], a, weights[v]);
      }
    }
  }

  template <bool kToWrite>
  static HWY_INLINE void prefetch(const float* from, std::int64_t stride) {
    INGOT_UNROLL for (int r = 0; r < kRows; ++r) {
      INGOT_UNROLL for (int i = 0; i < kVectors * kLanes; i += kLineFloats) {
        kToWrite ? prefetch_to_write(from + r * stride + i)
                 : __builtin_prefetch(from + r * stride + i, 0, 2);
      }
    }
  }

  template <class Visit>
  HWY_INLINE void each(const Visit& visit) {
    INGOT_UNROLL for (int r = 0; r < kRows; ++r) {
      INGOT_UNROLL for (int v = 0; v < kVectors; ++v) visit(sums_[r][v], r, v);
    }
  }

 private:
  HWY_INLINE Vector read(const float* row, int v) const {
    return v == kVectors - 1 ? last_.load(row + v * kLanes) : Whole().load(row + v * kLanes);
  }

  Vector sums_[kRows][kVectors];
  Part last_;
};

/// A single row does nothing but wait for B, which the processor fetches faster from two places
/// than from one. It only needs to be shown where the two halves of the next panel start.
template <class Arithmetic, int kVectors>
HWY_INLINE void add_both_halves(Sums<1, kVectors>& sums, const PanelProduct& p,
                                const float* const (&row)[1]) {
  constexpr std::int64_t kRowBytes = kVectors * kLanes * Arithmetic::kColumnBytes;
  const std::int64_t half = p.depth / 2;
  const auto* b = reinterpret_cast<const std::int8_t*>(p.b);
  const float* next =
      p.upcoming.floats >= 2 * kFirstLines * kLineFloats ? p.upcoming.data : nullptr;
  Sums<1, kVectors> later(p.columns);
  later.clear();
  for (std::int64_t k = 0; k < half; ++k) {
    if (k < kFirstLines && next != nullptr) {
      __builtin_prefetch(next + k * kLineFloats, 0, 2);
      __builtin_prefetch(next + k * kLineFloats + p.upcoming.floats / 2, 0, 2);
    }
    sums.template add_products<Arithmetic>(row, k, b + k * kRowBytes);
    later.template add_products<Arithmetic>(row, half + k, b + (half + k) * kRowBytes);
  }
  if (p.depth % 2 == 1)
    later.template add_products<Arithmetic>(row, 2 * half, b + 2 * half * kRowBytes);
  sums.each([&](Vector& sum, int, int v)
                INGOT_LAMBDA { sum = Arithmetic::add(sum, later.at(0, v)); });
}

template <class Arithmetic, int kRows, int kVectors>
HWY_INLINE void multiply_tile(const PanelProduct& p, std::int64_t row, Lookahead& ahead) {
  Sums<kRows, kVectors> sums(p.columns);
  const Finish& finish = p.finish;
  Arithmetic::begin(sums, p, row);
  if (p.cold_output) {
    sums.template prefetch<true>(p.c + (p.accumulate ? row + kRows : row) * p.c_stride, p.c_stride);
  }
  if (p.read_next != nullptr) {
    sums.template prefetch<false>(p.read_next + row * p.read_next_stride, p.read_next_stride);
  }

  const float* rows[kRows];
  INGOT_UNROLL for (int r = 0; r < kRows; ++r) {
    rows[r] = p.a + (p.row_offsets != nullptr ? p.row_offsets[row + r] : (row + r) * p.a_stride);
  }
  const auto* b = reinterpret_cast<const std::int8_t*>(p.b);
  const auto add = [&](std::int64_t k) INGOT_LAMBDA {
    ahead.advance();
    sums.template add_products<Arithmetic>(rows, k, b);
    b += kVectors * kLanes * Arithmetic::kColumnBytes;
  };
  const std::int64_t* const end = p.segment_offsets + p.segments;
  if (kRows == 1 && !Arithmetic::kTransposesB && p.rows == 1 && p.segments == 1) {
    rows[0] += *p.segment_offsets;
    if constexpr (kRows == 1) add_both_halves<Arithmetic>(sums, p, rows);
  } else if constexpr (requires { Arithmetic::add_run(sums, p, rows, 0, b, ahead); }) {
    for (const std::int64_t* offset = p.segment_offsets; offset != end; ++offset)
      Arithmetic::add_run(sums, p, rows, *offset, b, ahead);
  } else if (p.depth == 1) {
    for (const std::int64_t* offset = p.segment_offsets; offset != end; ++offset) add(*offset);
  } else {
    for (const std::int64_t* offset = p.segment_offsets; offset != end; ++offset) {
      for (std::int64_t k = *offset, last = k + p.depth; k < last; ++k) add(k);
    }
  }

  Arithmetic::end(sums, p);
  if (finish.residual != nullptr) {
    sums.add(finish.residual + row * finish.residual_stride, finish.residual_stride);
  }
  sums.clamp(finish.least, finish.most);
  Arithmetic::after_clamp(sums, finish.step);
  sums.store(p.c + row * p.c_stride, p.c_stride);
}

template <class Arithmetic, int kRows, int kVectors>
HWY_NOINLINE void multiply_tiles(const PanelProduct& product, std::int64_t row, std::int64_t tiles,
                                 Lookahead& lookahead) {
  Lookahead ahead = lookahead;
  for (; tiles > 0; --tiles, row += kRows)
    multiply_tile<Arithmetic, kRows, kVectors>(product, row, ahead);
  lookahead = ahead;
}

template <class Arithmetic, int kVectors, int kRows = Arithmetic::most_rows(kVectors)>
HWY_INLINE void multiply_tiles_of(std::int64_t height, const PanelProduct& product,
                                  std::int64_t row, std::int64_t tiles, Lookahead& ahead) {
  if (height == kRows)
    return multiply_tiles<Arithmetic, kRows, kVectors>(product, row, tiles, ahead);
  if constexpr (kRows > 1)
    multiply_tiles_of<Arithmetic, kVectors, kRows - 1>(height, product, row, tiles, ahead);
}

/// Cuts the rows into tiles of nearly equal height, since a short one would waste its loads of B.
template <class Arithmetic, int kVectors = Arithmetic::kWidestPanel>
void multiply(const PanelProduct& product) {
  if constexpr (kVectors > 1) {
    if (product.columns <= (kVectors - 1) * kLanes)
      return multiply<Arithmetic, kVectors - 1>(product);
  }
  if (product.rows == 0) return;
  const std::int64_t tiles = divide_up(product.rows, Arithmetic::most_rows(kVectors));
  const std::int64_t height = product.rows / tiles;
  const std::int64_t taller = product.rows % tiles;

  const auto* idle = reinterpret_cast<const char*>(product.b);
  Lookahead ahead{idle, idle, 0};
  if (product.upcoming.floats > 0 && product.depth > 0) {
    const std::int64_t steps =
        tiles * product.segments * divide_up(product.depth, Arithmetic::kWordsPerAdvance);
    const std::int64_t bytes = product.upcoming.floats * std::int64_t{sizeof(float)};
    const std::int64_t step = HWY_MIN((bytes + steps - 1) / steps, kCacheLine);
    const auto* start = reinterpret_cast<const char*>(product.upcoming.data);
    ahead = {start, start + step * (steps / 2), step};
  }
  if (taller > 0) multiply_tiles_of<Arithmetic, kVectors>(height + 1, product, 0, taller, ahead);
  multiply_tiles_of<Arithmetic, kVectors>(height, product, taller * (height + 1), tiles - taller,
                                          ahead);
}

template <class Arithmetic>
constexpr GemmKernel kernel_of() {
  return {kLanes, Arithmetic::kWidestPanel, multiply<Arithmetic>};
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
