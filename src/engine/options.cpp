#include "ingot/options.h"

#include "base/fail.h"
#include "cuda/backend.h"
#include "engine/text.h"

namespace ingot {

std::pair<std::string, ShapeHint> parse_shape_hint(std::string_view text) {
  const auto refuse = [&] {
    fail(ErrorCode::kInvalidValue,
         "cannot read the shape '{}'; expected NAME=8x128 or NAME=1x1:8x128:64x512", text);
  };
  const std::size_t equals = text.rfind('=');
  if (equals == std::string_view::npos || equals == 0) refuse();

  std::vector<std::vector<std::int64_t>> shapes;
  for (const std::string_view shape : engine::split(text.substr(equals + 1), ':')) {
    shapes.emplace_back();
    for (const std::string_view part : engine::split(shape, 'x')) {
      const auto size = engine::parse_size(part);
      if (!size) refuse();
      shapes.back().push_back(*size);
    }
  }
  if (shapes.size() != 1 && shapes.size() != 3) refuse();
  return {std::string(text.substr(0, equals)),
          {shapes.front(), shapes[shapes.size() / 2], shapes.back()}};
}

std::optional<Device> parse_device(std::string_view text) {
  constexpr std::string_view kNumberedGpu = "cuda:";
  if (text == "auto") return std::nullopt;
  if (text == "cpu") return Device{};
  if (text == "cuda") return Device{Device::Kind::kCuda, 0};
  if (text.starts_with(kNumberedGpu)) {
    const auto index = engine::parse_size(text.substr(kNumberedGpu.size()));
    if (index && std::in_range<int>(*index)) {
      return Device{Device::Kind::kCuda, static_cast<int>(*index)};
    }
  }
  fail(ErrorCode::kInvalidValue, "unknown device '{}'; expected auto, cpu, cuda or cuda:N", text);
}

std::optional<std::string> gpu_unavailable_reason(int index) {
  return cuda::unavailable_reason(index);
}

}  // namespace ingot
