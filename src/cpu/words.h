// The micro-kernel multiplies 32-bit words. For a product of bytes, each word holds several, so
// that panels, windows and pieces need know nothing of integers.
#pragma once

#include <string>

#include "cpu/simd/gemm.h"
#include "cpu/tiles.h"

namespace ingot::cpu {

struct WordFormat {
  bool is_integer() const { return elements > 1; }
  std::int64_t words_for(std::int64_t count) const { return divide_up(count, elements); }
  /// The word of A that stands for zeros.
  std::uint32_t zeros() const { return shifts_a ? 0x80808080 : 0; }
  const GemmKernel& kernel(Target target) const;

  /// In one word of A: a float, two int16 or four bytes. B keeps its bytes.
  std::int64_t elements = 1;
  /// A is signed, and the instruction wants it unsigned. So 128 is added to it, and each panel of B
  /// ends in a row that takes the excess away.
  bool shifts_a = false;
  bool b_is_signed = true;
  bool is_surveyed = false;
  /// Floats, packed for `narrow_gemm_kernel`.
  bool is_narrow = false;
};

/// For a MatMul or a Conv.
WordFormat format_of(const plan::Step& step, Target target);
/// The tactic's name, with how it multiplies integers.
std::string tactic_of(WordFormat format, const std::string& name);

/// The left factor, with its last axis in words: the array itself if it can be read so, or else a
/// copy. Each of the `groups` parts of that axis starts a new word.
class WordRows {
 public:
  WordRows(Binder& binder, const View& a, WordFormat format, std::int64_t groups);

  const View& view() const { return words_; }
  void prepare(const Frame& frame) const {
    if (convert_) convert_(frame);
  }

 private:
  View words_;
  Task convert_;
};

}  // namespace ingot::cpu
