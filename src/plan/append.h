// A node that writes only the end of an output of the model. The caller gives that output's memory,
// with the rest already in it.
#pragma once

#include "base/fail.h"
#include "ir/graph.h"

namespace ingot::plan {

constexpr const char* kAppendName = "ingot.Append";

/// Its one input is the last rows of its output. It is opaque, so that passes leave it whole.
inline ir::Opaque append_primitive() {
  const auto never = [](std::span<const Tensor>, const SymbolValues&) -> std::vector<Tensor> {
    fail(ErrorCode::kInternalError, "only a device can append in place");
  };
  return {kAppendName, never, false};
}

inline bool is_append(const ir::Node& node) {
  return node.is<ir::Opaque>() && node.as<ir::Opaque>()->name == kAppendName;
}

}  // namespace ingot::plan
