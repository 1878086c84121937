// AVX2's byte multiply adds its products in 16 bits, which saturate. They cannot while the four
// bytes of A that meet in one lane add up to at most 256, and after a ReLU they nearly always do.
// So each run first surveys A, and the kernel takes a slower way where it must. Sums are exact.
#pragma once

#include <cstdint>

namespace ingot::cpu {

struct Survey {
  /// The first word of A.
  const float* words = nullptr;
  std::int64_t count = 0;
  /// Null, or a bit for each word: whether it and the next one are too large together.
  const std::uint8_t* marks = nullptr;
  /// Null, or all the words with only their even bytes, and then all with their odd ones, as int16.
  const float* halves = nullptr;
};

/// Each does the words from `begin` up to `end`.
struct SurveyKernels {
  /// Writes the marks from the start of `to`.
  void (*mark)(const Survey& survey, std::int64_t begin, std::int64_t end, std::uint8_t* to);
  void (*split)(const Survey& survey, std::int64_t begin, std::int64_t end, float* halves);
};

/// Only for AVX2.
const SurveyKernels& survey_kernels();

}  // namespace ingot::cpu
