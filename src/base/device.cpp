#include "ingot/device.h"

#include <array>

#include "base/fail.h"

namespace ingot {
namespace {

constexpr std::array<const char*, 4> kPrecisionNames = {"fp32", "tf32", "fp16", "bf16"};

}  // namespace

std::string name_of(Device device) {
  return device.kind == Device::Kind::kCpu ? "cpu" : fmt::format("cuda:{}", device.index);
}

std::string name_of(Precision precision) {
  return kPrecisionNames.at(static_cast<std::size_t>(precision));
}

Precision parse_precision(std::string_view name) {
  for (std::size_t i = 0; i < kPrecisionNames.size(); ++i) {
    if (name == kPrecisionNames[i]) return static_cast<Precision>(i);
  }
  fail(ErrorCode::kInvalidValue, "unknown precision '{}'; expected fp32, tf32, fp16 or bf16", name);
}

}  // namespace ingot
