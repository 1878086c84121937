// The TensorRT API lines that a network or an engine may be held to.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "ir/graph.h"

namespace ingot::engine {

void check_line(std::optional<int> line);
/// Refuses the feature by name, unless there is no line or it is among `lines`.
void require_feature(std::optional<int> line, std::string_view feature,
                     std::initializer_list<int> lines = {});
/// Refuses the branches and loops that no line can express.
void check_expressible(const ir::Graph& graph, std::optional<int> line);

constexpr std::string_view kUnequalBranches = "branches that differ in shape";
constexpr std::string_view kVaryingRecurrences = "carried values that change shape";

}  // namespace ingot::engine
