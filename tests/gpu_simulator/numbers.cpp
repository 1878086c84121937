#include "numbers.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>

namespace simulator {

Format::Format(const Type& type)
    : bits_(type.bits), is_signed_(type.is_signed()), is_tf32_(type.name == "tf32") {
  static const std::map<std::string, int> kFractions = {{"f64", 52}, {"f32", 23}, {"tf32", 23},
                                                        {"f16", 10}, {"bf16", 7}, {"e4m3", 3}};
  static std::map<std::string, std::vector<float>> tables;
  fraction_bits_ = type.is_float() ? kFractions.at(type.name) : 0;
  if (fraction_bits_ == 0 || bits_ > 16) return;
  bias_ = (1 << (bits_ - 2 - fraction_bits_)) - 1;
  std::vector<float>& table = tables[type.name];
  while (table.size() >> bits_ == 0)
    table.push_back(static_cast<float>(decode_narrow(table.size())));
  table_ = table.data();
}

double Format::decode_narrow(u64 bits) const {
  const auto fraction = static_cast<int>(bits % (1 << fraction_bits_));
  const auto exponent = static_cast<int>(bits % (1 << (bits_ - 1)) >> fraction_bits_);
  double size = std::ldexp(fraction + (exponent > 0 ? 1 << fraction_bits_ : 0),
                           std::max(exponent, 1) - bias_ - fraction_bits_);
  if (bits_ == 8 && bits % 128 == 127) size = NAN;
  if (bits_ == 16 && exponent == 2 * bias_ + 1) size = fraction == 0 ? INFINITY : NAN;
  return bits >> (bits_ - 1) != 0 ? -size : size;
}

double Format::decode_wide(u64 bits) const {
  if (fraction_bits_ == 0) {
    const int spare = 64 - bits_;
    return is_signed_ ? static_cast<double>(static_cast<i64>(bits << spare) >> spare)
                      : static_cast<double>(bits << spare >> spare);
  }
  if (bits_ == 64) return std::bit_cast<double>(bits);
  return std::bit_cast<float>(static_cast<u32>(is_tf32_ ? bits & ~0x1fffU : bits));
}

u64 Format::encode(double value) const {
  if (fraction_bits_ == 0) {
    const u64 most = ~u64{0} >> (64 - bits_ + (is_signed_ ? 1 : 0));
    value = std::isnan(value) ? 0 : std::nearbyint(value);
    if (value >= static_cast<double>(most)) return most;
    if (value >= 0) return static_cast<u64>(value);
    return is_signed_ ? static_cast<i64>(std::max(value, -static_cast<double>(most) - 1)) : 0;
  }
  if (bits_ == 64) return std::bit_cast<u64>(value);
  if (bits_ == 32) return std::bit_cast<u32>(static_cast<float>(value));
  const u64 sign_bit = u64{1} << (bits_ - 1);
  if (std::isnan(value)) return sign_bit - 1;
  const double size = std::min(std::abs(value), 1e300);
  const int exponent = std::max(size > 0 ? std::ilogb(size) : -bias_, 1 - bias_);
  const u64 rounded = (u64(exponent + bias_ - 1) << fraction_bits_) +
                      std::lrint(std::ldexp(size, fraction_bits_ - exponent));
  // Infinity; or the largest number of a byte, which has none.
  const u64 most = bits_ == 8 ? sign_bit - 2 : sign_bit - (u64{1} << fraction_bits_);
  return std::min(rounded, most) | (std::signbit(value) ? sign_bit : 0);
}

double Format::load(const u8* address) const {
  u64 bits = 0;
  std::memcpy(&bits, address, bytes());
  return decode(bits);
}

void Format::store(u8* address, double value) const {
  const u64 bits = encode(value);
  std::memcpy(address, &bits, bytes());
}

}  // namespace simulator
