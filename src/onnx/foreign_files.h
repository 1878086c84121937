#pragma once

#include <optional>
#include <string_view>

namespace ingot::onnx {

/// What a file that failed to parse really is, judged by its first bytes: "an HTML page".
std::optional<std::string_view> recognize_foreign_file(std::string_view head);

}  // namespace ingot::onnx
