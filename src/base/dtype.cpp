#include "ingot/dtype.h"

#include <array>

#include "base/elements.h"
#include "base/fail.h"

namespace ingot {
namespace {

enum class Family : std::uint8_t { kFloat, kSigned, kUnsigned, kOther };

struct Traits {
  const char* name = nullptr;
  Family family = Family::kOther;
  int bits = 0;
};

// By ONNX's number.
constexpr std::array<Traits, 27> kTraits = {{
    {},
    {"float32", Family::kFloat, 32},
    {"uint8", Family::kUnsigned, 8},
    {"int8", Family::kSigned, 8},
    {"uint16", Family::kUnsigned, 16},
    {"int16", Family::kSigned, 16},
    {"int32", Family::kSigned, 32},
    {"int64", Family::kSigned, 64},
    {"string", Family::kOther, 8 * sizeof(std::string)},
    {"bool", Family::kOther, 1},
    {"float16", Family::kFloat, 16},
    {"float64", Family::kFloat, 64},
    {"uint32", Family::kUnsigned, 32},
    {"uint64", Family::kUnsigned, 64},
    {},
    {},
    {"bfloat16", Family::kFloat, 16},
    {"float8_e4m3fn", Family::kFloat, 8},
    {"float8_e4m3fnuz", Family::kFloat, 8},
    {"float8_e5m2", Family::kFloat, 8},
    {"float8_e5m2fnuz", Family::kFloat, 8},
    {"uint4", Family::kUnsigned, 4},
    {"int4", Family::kSigned, 4},
    {"float4_e2m1fn", Family::kFloat, 4},
    {"float8_e8m0fnu", Family::kFloat, 8},
    {"uint2", Family::kUnsigned, 2},
    {"int2", Family::kSigned, 2},
}};

const Traits& traits_of(DType type) {
  const auto number = static_cast<std::size_t>(type);
  if (number >= kTraits.size() || kTraits[number].name == nullptr) {
    fail(ErrorCode::kUnsupportedNodeDatatype, "element type {} is not one that Ingot has", number);
  }
  return kTraits[number];
}

}  // namespace

int bit_width(DType type) { return traits_of(type).bits; }

std::size_t size_of(DType type) { return (bit_width(type) + 7) / 8; }

std::string name_of(DType type) { return traits_of(type).name; }

DType parse_dtype(std::string_view name) {
  std::string known;
  for (std::size_t number = 0; number < kTraits.size(); ++number) {
    if (kTraits[number].name == nullptr) continue;
    if (name == kTraits[number].name) return static_cast<DType>(number);
    known += (known.empty() ? "" : ", ") + std::string(kTraits[number].name);
  }
  fail(ErrorCode::kInvalidValue, "unknown element type '{}'; expected one of {}", name, known);
}

bool is_float(DType type) { return traits_of(type).family == Family::kFloat; }

bool is_integer(DType type) {
  const Family family = traits_of(type).family;
  return family == Family::kSigned || family == Family::kUnsigned;
}

bool is_signed(DType type) {
  return traits_of(type).family == Family::kSigned ||
         (is_float(type) && type != DType::kFloat8E8m0fnu);
}

}  // namespace ingot
