// Products of bytes that a Survey makes exact. Included once, for AVX2, after `Exact`.
#pragma once

namespace surveyed {

using Halves = hn::Repartition<std::int16_t, Floats>;
using UnsignedHalves = hn::RebindToUnsigned<Halves>;

/// One byte of each 16-bit lane, widened.
template <class Tag, bool kOdd>
HWY_INLINE Vector byte_of_half(Vector words) {
  const auto halves = hn::BitCast(Tag(), words);
  return hn::BitCast(kFloats, hn::ShiftRight<8>(kOdd ? halves : hn::ShiftLeft<8>(halves)));
}

/// Two bytes of each word of B, times an A that is already int16.
template <bool kOdd>
struct HalfOfB : WidePairs {
  static HWY_INLINE Vector load_b(const std::int8_t* from) {
    return byte_of_half<Halves, kOdd>(WidePairs::load_b(from));
  }
};

/// The same, and A is bytes too.
template <bool kOdd>
struct HalfOfBoth : HalfOfB<kOdd> {
  static HWY_INLINE Vector add_product(Vector sum, Vector a, Vector b) {
    return WidePairs::add_product(sum, byte_of_half<UnsignedHalves, kOdd>(a), b);
  }
};

struct AnyBytes : WidePairs {
  static HWY_INLINE Vector add_product(Vector sum, Vector a, Vector b) {
    sum = HalfOfBoth<false>::add_product(sum, a, byte_of_half<Halves, false>(b));
    return HalfOfBoth<true>::add_product(sum, a, byte_of_half<Halves, true>(b));
  }
};

/// Reads the survey's halves in place of A.
struct Split : AnyBytes {
  template <int kRows, int kVectors>
  static HWY_INLINE void add_run(Sums<kRows, kVectors>& sums, const PanelProduct& p,
                                 const float* const (&rows)[kRows], std::int64_t k,
                                 const std::int8_t*& b, Lookahead& ahead) {
    for (const std::int64_t end = k + p.depth; k < end; ++k, b += kVectors * sizeof(Vector)) {
      ahead.advance();
      sums.template add_products<HalfOfB<false>>(rows, k, b);
      sums.template add_products<HalfOfB<true>>(rows, k + p.survey.count, b);
    }
  }
};

/// Takes two words at a time, with five instructions in place of eight unless they are marked.
struct Marked : AnyBytes {
  static constexpr int kWordsPerAdvance = 2;
  /// An unaligned load of marks holds as many.
  static constexpr std::int64_t kMarksAtOnce = 56;
  static constexpr int most_rows(int vectors) { return vectors == 1 ? 6 : 4; }

  template <int kRows, int kVectors>
  static HWY_INLINE void add_run(Sums<kRows, kVectors>& sums, const PanelProduct& p,
                                 const float* const (&rows)[kRows], std::int64_t k,
                                 const std::int8_t*& b, Lookahead& ahead) {
    constexpr std::int64_t kRowBytes = kVectors * sizeof(Vector);
    for (const std::int64_t end = k + p.depth; k < end;) {
      const std::int64_t stop = HWY_MIN(k + kMarksAtOnce, end);
      // A last word without a partner counts as marked.
      std::uint64_t marks = std::uint64_t{1} << ((stop - k) & ~1);
      INGOT_UNROLL for (const float* row : rows) marks |= marks_from(p.survey, row + k);
      for (marks &= 0x5555555555555555; k < stop; marks >>= 2) {
        const int unmarked = std::countr_zero(marks);
        marks >>= unmarked;
        for (const std::int64_t next = k + unmarked; k < next; k += 2, b += 2 * kRowBytes) {
          ahead.advance();
          add_small(sums, rows, k, b);
        }
        for (const std::int64_t next = HWY_MIN(k + 2, stop); k < next; ++k, b += kRowBytes) {
          sums.template add_products<HalfOfBoth<false>>(rows, k, b);
          sums.template add_products<HalfOfBoth<true>>(rows, k, b);
        }
      }
    }
  }

  static HWY_INLINE std::uint64_t marks_from(const Survey& survey, const float* word) {
    if (survey.marks == nullptr) return UINT64_MAX;
    const std::uint64_t index = word - survey.words;
    std::uint64_t marks = 0;
    hwy::CopyBytes<sizeof(marks)>(survey.marks + index / 8, &marks);
    return marks >> index % 8;
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void add_small(Sums<kRows, kVectors>& sums, const float* const (&rows)[kRows],
                                   std::int64_t k, const std::int8_t* b) {
    alignas(Vector) static constexpr std::int16_t kOnes[2 * kLanes] = {1, 1, 1, 1, 1, 1, 1, 1,
                                                                       1, 1, 1, 1, 1, 1, 1, 1};
    Vector weights[2 * kVectors];
    INGOT_UNROLL for (int i = 0; i < 2 * kVectors; ++i) weights[i] = load_b(b + i * sizeof(Vector));
    sums.each([&](Vector& sum, int r, int v) INGOT_LAMBDA {
      Vector first;
      Vector second;
      // Every register is taken, so the ones stay in memory.
      asm("vpmaddubsw %4, %3, %1; vpmaddubsw %6, %5, %2; vpaddw %2, %1, %1;"
          "vpmaddwd %7, %1, %1; vpaddd %1, %0, %0"
          : "+x"(sum.raw), "=&x"(first.raw), "=&x"(second.raw)
          : "x"(splat_word(rows[r] + k).raw), "x"(weights[v].raw),
            "x"(splat_word(rows[r] + k + 1).raw), "x"(weights[kVectors + v].raw), "m"(kOnes));
    });
  }
};

inline void multiply(const PanelProduct& product) {
  const Survey& survey = product.survey;
  if (survey.halves == nullptr || product.rows == 1)
    return HWY_NAMESPACE::multiply<Marked>(product);
  PanelProduct split = product;
  split.a = survey.halves + (product.a - survey.words);
  HWY_NAMESPACE::multiply<Split>(split);
}

inline void mark(const Survey& survey, std::int64_t begin, std::int64_t end, std::uint8_t* to) {
  const auto pair_sums = [&](std::int64_t i) INGOT_LAMBDA {
    const Vector words = Part(survey.count - i).load(survey.words + i);
    return _mm256_maddubs_epi16(as_integers(words).raw, _mm256_set1_epi8(1));
  };
  for (std::int64_t i = begin; i < end; i += kLanes) {
    const __m256i sums = _mm256_add_epi16(pair_sums(i), pair_sums(i + 1));
    const hn::Vec<Integers> excess{_mm256_subs_epu16(sums, _mm256_set1_epi16(256))};
    hn::StoreMaskBits(kIntegers, excess > hn::Zero(kIntegers), to++);
  }
}

inline void split(const Survey& given, std::int64_t begin, std::int64_t end, float* halves) {
  const Survey survey = given;
  for_vectors(end - begin, [&](std::int64_t i, auto lanes) INGOT_LAMBDA {
    const Vector words = lanes.load(survey.words + begin + i);
    lanes.store(byte_of_half<UnsignedHalves, false>(words), halves + begin + i);
    lanes.store(byte_of_half<UnsignedHalves, true>(words), halves + survey.count + begin + i);
  });
}

}  // namespace surveyed
