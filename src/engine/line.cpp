#include "engine/line.h"

#include <algorithm>

#include "base/fail.h"
#include "eval/symbols.h"

namespace ingot::engine {

void check_line(std::optional<int> line) {
  if (!line || line == 8 || line == 10 || line == 11) return;
  fail(ErrorCode::kInvalidValue, "line is {}; expected 8, 10 or 11", *line);
}

void require_feature(std::optional<int> line, std::string_view feature,
                     std::initializer_list<int> lines) {
  if (!line || std::ranges::count(lines, *line) != 0) return;
  std::string others;
  for (const int other : lines) others += fmt::format("{}{}", others.empty() ? "" : " or ", other);
  fail(ErrorCode::kUnsupportedGraph, "line {} has no {}; {}", *line, feature,
       others.empty() ? "that is beyond TensorRT, so leave the line out"
                      : fmt::format("use line {}, or leave the line out", others));
}

void check_expressible(const ir::Graph& graph, std::optional<int> line) {
  check_line(line);
  if (!line) return;
  for (const ir::Node& node : graph.nodes) {
    try {
      const auto* loop = node.as<ir::Loop>();
      if (loop && !loop->body->input_symbols.empty()) require_feature(line, kVaryingRecurrences);
      if (node.is<ir::If>() && !node.defines.empty()) require_feature(line, kUnequalBranches);
    } catch (const Error& error) {
      throw eval::at_node(error, node);
    }
    for (const ir::Graph* region : regions_of(node)) check_expressible(*region, line);
  }
}

}  // namespace ingot::engine
