// What an Opaque node's `compute` holds if the node can also run on a GPU.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/fail.h"
#include "ir/graph.h"

namespace ingot::plan {

struct DeviceOperator {
  using Tensors = std::span<const Tensor>;

  /// Null for any other node.
  static const DeviceOperator* of(const ir::Node& node) {
    const auto* opaque = node.as<ir::Opaque>();
    return opaque ? opaque->compute.target<DeviceOperator>() : nullptr;
  }

  std::vector<Tensor> operator()(Tensors inputs, const SymbolValues& symbols) const {
    if (!on_host) fail(ErrorCode::kUnsupportedNode, "the plugin has no CPU implementation");
    return on_host(inputs, symbols);
  }

  /// Empty if it needs a GPU.
  std::function<std::vector<Tensor>(Tensors inputs, const SymbolValues&)> on_host;
  std::function<void(Tensors inputs, Tensors outputs, std::uintptr_t stream)> launch;
};

}  // namespace ingot::plan
