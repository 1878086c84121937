#pragma once

#include "cpu/frame.h"
#include "cpu/simd/survey.h"

namespace ingot::cpu {

struct ProductShape;
struct WordFormat;

/// Makes the Survey of a product's left factor, if its kernel needs one.
class Surveyor {
 public:
  Surveyor(Binder& binder, const ProductShape& shape, const WordFormat& format);
  Survey run(const Frame& frame, const float* a) const;

 private:
  /// The span of words that the product reads.
  std::int64_t first_ = 0;
  std::int64_t count_ = 0;
  bool has_short_runs_ = false;
  View scratch_;
};

}  // namespace ingot::cpu
