// Numbers in the types that PTX names. Written apart from Ingot's conversions, which they check.
#pragma once

#include "ptx.h"

namespace simulator {

class Format {
 public:
  explicit Format(const Type& type);

  int bytes() const { return bits_ / 8; }
  double decode(u64 bits) const {
    return table_ != nullptr ? table_[bits % (u64{1} << bits_)] : decode_wide(bits);
  }
  /// To the nearest, and ties to even. Integers saturate, and take NaN as zero.
  u64 encode(double value) const;
  double load(const u8* address) const;
  void store(u8* address, double value) const;

 private:
  double decode_narrow(u64 bits) const;
  double decode_wide(u64 bits) const;

  int bits_;
  bool is_signed_;
  /// Zero for an integer.
  int fraction_bits_;
  int bias_ = 0;
  bool is_tf32_;
  const float* table_ = nullptr;
};

}  // namespace simulator
