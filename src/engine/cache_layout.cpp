#include "engine/cache_layout.h"

#include <algorithm>

#include "onnx/expr.h"
#include "plan/append.h"

namespace ingot::engine {
namespace {

using Infos = std::vector<onnx::TensorInfo>;

std::size_t index_of(const Infos& infos, const std::string& name) {
  return std::ranges::find(infos, name, &onnx::TensorInfo::name) - infos.begin();
}

/// What `Builder::relabel` makes, unless it cuts the end off.
bool only_renames_sizes(const ir::Node& node, int growing_axis) {
  const auto* slice = node.as<ir::Slice>();
  const std::size_t rank = node.output()->shape.size();
  return slice && slice->starts == Shape(rank, 0) && slice->steps == Shape(rank, 1) &&
         std::ranges::equal(node.inputs[0]->shape, node.output()->shape,
                            [](const Dim& a, const Dim& b) {
                              return a == b ||
                                     (a.as_symbol() && (b.as_symbol() || b.is_constant()));
                            }) &&
         node.inputs[0]->shape[growing_axis] == node.output()->shape[growing_axis];
}

/// Whether the Concat starts with the past, which serves nothing else.
bool extends(const ir::Graph& graph, const ir::Node& concat, const ir::Value* past) {
  const ir::Value* value = concat.inputs[0];
  for (; value->users.size() == 1 && !graph.is_output(value); value = value->producer->inputs[0]) {
    if (value == past) return concat.inputs.size() == 2;
    if (!value->producer || !only_renames_sizes(*value->producer, concat.as<ir::Concat>()->axis)) {
      break;
    }
  }
  return false;
}

}  // namespace

std::vector<CacheEntry> find_cache(const onnx::ImportedModel& model) {
  std::vector<CacheEntry> entries;
  for (const onnx::TensorInfo& input : model.inputs) {
    for (const std::string_view prefix : {"past_key_values", "past"}) {
      if (!input.name.starts_with(prefix)) continue;
      const std::string present = "present" + input.name.substr(prefix.size());
      if (index_of(model.outputs, present) == model.outputs.size()) continue;
      entries.push_back({input, present});
      break;
    }
  }
  return entries;
}

void grow_in_place(onnx::ImportedModel& model, CacheEntry& entry, DType floats) {
  ir::Graph& graph = *model.graph;
  const std::size_t input = index_of(model.inputs, entry.past.name);
  const std::size_t output = index_of(model.outputs, entry.present);
  ir::Value* past = graph.inputs[input].get();
  ir::Value* present = graph.outputs[output];
  ir::Node* concat = present->producer;
  if (!concat || !concat->is<ir::Concat>() || !extends(graph, *concat, past) ||
      std::ranges::count(graph.outputs, present) > 1) {
    return;
  }
  const int axis = concat->as<ir::Concat>()->axis;
  ir::Builder builder(graph, concat->position);
  if (past->dtype == DType::kFloat32) entry.stored = floats;
  const onnx::Expr fresh =
      move_axis(cast(onnx::Expr(builder, concat->inputs[1]), entry.stored), axis, 0);
  Shape shape = fresh.shape();
  shape[0] = present->shape[axis];
  ir::Value* whole =
      builder.add(plan::append_primitive(), {fresh.value()}, {{entry.stored, shape}}).output();
  graph.replace_uses(
      present, builder.relabel(move_axis(cast(fresh.wrap(whole), past->dtype), 0, axis).value(),
                               present->shape));
  for (ir::Node* unused = concat; unused != nullptr;) {
    ir::Node* before = unused->inputs[0]->producer;
    graph.erase(unused->position);
    unused = before;
  }
  graph.outputs[output] = whole;
  model.outputs[output] = {entry.present, entry.stored, shape};
  past->shape.emplace_back(0);
  model.inputs[input].shape = past->shape;
  entry.growing_axis = axis;
}

void keep_if_unchanged(onnx::ImportedModel& model, CacheEntry& entry, DType floats) {
  ir::Graph& graph = *model.graph;
  const std::size_t input = index_of(model.inputs, entry.past.name);
  const std::size_t output = index_of(model.outputs, entry.present);
  ir::Value* past = graph.inputs[input].get();
  if (graph.outputs[output] != past && element_count(graph.outputs[output]->shape) != 0) return;
  ir::Builder builder(graph, graph.nodes.begin());
  builder.set_origins({});
  graph.outputs[output] = builder.constant(Tensor(past->dtype, {0}));
  model.outputs[output] = {entry.present, past->dtype, {0}};
  if (past->dtype != DType::kFloat32 || floats == DType::kFloat32) return;
  ir::Value* narrow = graph.add_input({floats, past->shape}, past->name);
  graph.replace_uses(past, builder.cast(narrow, DType::kFloat32));
  graph.inputs[input] = std::move(graph.inputs.back());
  graph.inputs.pop_back();
  entry.stored = model.inputs[input].dtype = floats;
}

}  // namespace ingot::engine
