// What a build adds to the rules that choose which values are stored in 16 bits.
#pragma once

#include <cstdint>
#include <functional>

#include "ir/graph.h"

namespace ingot::passes {

enum class Width : std::uint8_t {
  kAny,
  /// The layer's result is float32.
  kWideResult,
  /// So is everything that it reads, and its arithmetic.
  kWide,
};

/// With one of these, a float16 graph also checks its values on their way to the outputs.
struct NarrowingPolicy {
  /// A fused node takes the widest of its layers' widths.
  std::function<Width(const ir::Origin&)> width_of;
  /// If set, nothing is narrowed. Each run instead reports the largest finite magnitude of every
  /// value that would be, with the width of a layer that would spare it.
  std::function<void(const ir::Origin& layer, Width cure, double largest)> observe;
};

}  // namespace ingot::passes
