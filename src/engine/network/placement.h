// Finds the branch or the loop that each layer of a network is in.
#pragma once

#include <vector>

#include "engine/network/definition.h"

namespace ingot::network {

/// A layer, or after all those, a conditional or a loop as a whole.
using Vertex = int;

/// Scopes are numbered: the network's own graph, then two for each conditional or loop.
constexpr int kOutermost = 0;
/// A loop's body is its `true` side.
constexpr int scope_of(int control, bool side = true) { return 1 + 2 * control + (side ? 0 : 1); }

/// By scope, what feeds the outputs, each after all that it needs. Throws if a conditional or a
/// loop is incomplete, or a tensor inside one is used outside it.
std::vector<std::vector<Vertex>> place_layers(const Definition& network);

}  // namespace ingot::network
