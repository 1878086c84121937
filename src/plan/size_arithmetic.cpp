#include "plan/size_arithmetic.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

namespace ingot::plan {
namespace {

/// Enough for the amounts of a Pad.
constexpr std::int64_t kMostNumbers = 64;
/// In a row. A longer chain is quicker on the device.
constexpr int kMostSteps = 32;

bool is_small(const ir::Value& value) {
  if (value.dtype == DType::kString || !is_constant(value.shape)) return false;
  return element_count(value.shape).value() <= kMostNumbers;
}

/// A list of numbers or a flag, and not an image or a mask, however small.
bool is_setting(const ir::Value& input) {
  return is_small(input) && input.rank() <= 1 &&
         (input.dtype != DType::kBool || element_count(input.shape) == 1);
}

bool is_arithmetic(const ir::Node& node) {
  return node.outputs.size() == 1 && is_small(*node.output()) && node.defines.empty() &&
         !node.is<ir::Opaque>() && regions_of(node).empty();
}

}  // namespace

SizeArithmetic::SizeArithmetic(const ir::Graph& graph, const IsSizeUse& is_size_use) {
  for (const auto& input : graph.inputs) {
    if (is_setting(*input)) given_.insert(input.get());
  }

  std::unordered_map<const ir::Value*, int> depths;
  for (const ir::Node& node : graph.nodes) {
    const auto is_given = [this](const ir::Value* input) { return gives(input); };
    if (!std::ranges::all_of(node.inputs, is_given) || !is_arithmetic(node)) continue;
    int depth = 0;
    for (const ir::Value* input : node.inputs) depth = std::max(depth, depths[input] + 1);
    if (depth > kMostSteps) continue;
    depths[node.output()] = depth;
    given_.insert(node.output());
  }
  const std::unordered_set<const ir::Value*> outputs(graph.outputs.begin(), graph.outputs.end());
  for (const ir::Node& node : graph.nodes | std::views::reverse) {
    if (node.outputs.empty() || !gives(node.output()) || outputs.contains(node.output())) continue;
    const auto uses = std::views::zip(node.output()->users, node.output()->user_slots);
    const auto is_for_sizes = [&](const auto& use) {
      const auto [user, slot] = use;
      return unneeded_.contains(user) || is_size_use(*user, slot);
    };
    if (!uses.empty() && std::ranges::all_of(uses, is_for_sizes)) unneeded_.insert(&node);
  }
}

}  // namespace ingot::plan
