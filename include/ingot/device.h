#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ingot {

struct Device {
  enum class Kind : std::uint8_t { kCpu, kCuda };
  Kind kind = Kind::kCpu;
  int index = 0;

  bool operator==(const Device&) const = default;
};

/// "cpu" or "cuda:N".
std::string name_of(Device device);

/// How a model's float32 layers are computed. Inputs and outputs keep their declared types.
enum class Precision : std::uint8_t { kFp32, kTf32, kFp16, kBf16 };

std::string name_of(Precision precision);
Precision parse_precision(std::string_view name);

}  // namespace ingot
