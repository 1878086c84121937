#include "cpu/surveyor.h"

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>

#include "cpu/product.h"

namespace ingot::cpu {
namespace {

constexpr std::int64_t kChunkWords = 256;

/// Judges by a sample whether so many words are marked that halves are faster.
bool is_mostly_small(const Survey& survey) {
  constexpr std::int64_t kPlaces = 16;
  constexpr std::int64_t kWords = 32;
  constexpr std::int64_t kWordsPerMark = 16;
  int marked = 0;
  for (std::int64_t place = 0; place < kPlaces; ++place) {
    // The second term keeps the places from all falling on the same channels.
    const std::int64_t begin = (survey.count * place / kPlaces + place * kWords) % survey.count;
    std::array<std::uint8_t, kWords / 8> marks{};
    survey_kernels().mark(survey, begin, std::min(begin + kWords, survey.count), marks.data());
    marked += std::popcount(std::bit_cast<std::uint32_t>(marks));
  }
  return marked * kWordsPerMark <= kPlaces * kWords;
}

}  // namespace

Surveyor::Surveyor(Binder& binder, const ProductShape& shape, const WordFormat& format)
    : has_short_runs_(shape.depth < 4) {
  if (!format.is_surveyed || shape.rows <= 1 || shape.depth == 0 || shape.matrices.empty()) return;
  count_ = shape.depth;
  const auto extend = [&](const auto& offsets) {
    const auto [least, most] = std::ranges::minmax(offsets);
    first_ += least;
    count_ += most - least;
  };
  extend(shape.matrices | std::views::transform(&ProductShape::Matrix::a_offset));
  extend(shape.segment_offsets);
  extend(shape.row_offsets.empty() ? Extents{0, (shape.rows - 1) * shape.a_stride}
                                   : shape.row_offsets);
  // Also room for the marks, and for the kernel to load eight bytes of them at once.
  scratch_ = binder.shared({2 * count_ + 2});
}

Survey Surveyor::run(const Frame& frame, const float* a) const {
  if (count_ == 0) return {};
  Survey survey{a + first_, count_};
  const bool splits = has_short_runs_ || !is_mostly_small(survey);
  float* halves = frame.data(scratch_);
  auto* marks = frame.data<std::uint8_t>(scratch_);
  frame.pool.run_ranges(divide_up(count_, kChunkWords), kChunkWords / 2,
                        [&](auto first, auto last, int) {
                          const std::int64_t begin = first * kChunkWords;
                          const std::int64_t end = std::min(last * kChunkWords, count_);
                          splits ? survey_kernels().split(survey, begin, end, halves)
                                 : survey_kernels().mark(survey, begin, end, marks + begin / 8);
                        });
  if (splits) {
    survey.halves = halves;
  } else {
    survey.marks = marks;
  }
  return survey;
}

}  // namespace ingot::cpu
