#include "onnx/editing.h"

#include <algorithm>
#include <unordered_map>

#include "base/checked.h"
#include "base/elements.h"
#include "base/file.h"
#include "onnx/writer.h"

namespace ingot::onnx {
namespace {

/// Visits the graph, and all those inside it.
void for_each_graph(const Graph& graph, const std::function<void(const Graph&)>& visit) {
  visit(graph);
  for (const Node& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      if (const auto* inner = std::get_if<GraphPtr>(&attribute.value))
        for_each_graph(**inner, visit);
    }
  }
}

}  // namespace

std::int64_t integer_attribute(const Node& node, std::string_view name, std::int64_t fallback) {
  const auto found = std::ranges::find(node.attributes, name, &Attribute::name);
  const auto* value =
      found == node.attributes.end() ? nullptr : std::get_if<std::int64_t>(&found->value);
  return value ? *value : fallback;
}

Names::Names(const Graph& graph) {
  for_each_graph(graph, [&](const Graph& each) {
    for (const ValueInfo& input : each.inputs) taken_.insert(input.name);
    for (const TensorPtr& tensor : each.initializers) taken_.insert(tensor->name);
    for (const Node& node : each.nodes) {
      taken_.insert(node.name);
      taken_.insert(node.outputs.begin(), node.outputs.end());
    }
  });
}

std::string Names::fresh(const std::string& wanted) {
  std::string name = wanted;
  while (!taken_.insert(name).second) name += "_" + std::to_string(taken_.size());
  return name;
}

void remove_unused(Graph& graph, std::vector<std::string> values) {
  std::unordered_map<std::string, int> uses;
  for_each_graph(graph, [&](const Graph& each) {
    for (const ValueInfo& output : each.outputs) ++uses[output.name];
    for (const Node& node : each.nodes) {
      for (const std::string& input : node.inputs) ++uses[input];
    }
  });
  std::unordered_map<std::string, const Node*> makers;
  for (const Node& node : graph.nodes) {
    if (node.outputs.size() == 1) makers[node.outputs[0]] = &node;
  }
  std::unordered_set<std::string> removed;
  while (!values.empty()) {
    const std::string value = std::move(values.back());
    values.pop_back();
    if (uses[value] > 0 || !removed.insert(value).second || !makers.contains(value)) continue;
    for (const std::string& input : makers[value]->inputs) {
      --uses[input];
      values.push_back(input);
    }
  }
  std::erase_if(graph.nodes, [&](const Node& node) {
    return node.outputs.size() == 1 && removed.contains(node.outputs[0]);
  });
  std::erase_if(graph.initializers, [&](const TensorPtr& t) { return removed.contains(t->name); });
  for (std::vector<ValueInfo>* infos : {&graph.inputs, &graph.value_infos}) {
    std::erase_if(*infos, [&](const ValueInfo& info) { return removed.contains(info.name); });
  }
}

void save_model(const Model& model, const std::string& path) {
  // Protobuf's readers refuse a message of 2 GiB.
  constexpr std::int64_t kMostEmbeddedBytes = std::int64_t{1} << 30;
  constexpr std::int64_t kLeastExternalBytes = 1024;
  std::int64_t embedded = 0;
  std::optional<OutputFile> data;
  const auto store = [&](const TensorPtr& weight) -> std::optional<ExternalData> {
    const std::int64_t bytes = checked_count(weight->shape) * size_of(weight->dtype);
    if (bytes < kLeastExternalBytes || bit_width(weight->dtype) < 8 ||
        (embedded += bytes) <= kMostEmbeddedBytes) {
      return std::nullopt;
    }
    if (!data) data.emplace(path + ".data");
    const std::uint64_t offset = data->size();
    const Tensor tensor = weight->load();
    data->write({bytes_of(tensor), tensor.byte_size()});
    return ExternalData{path.substr(path.rfind('/') + 1) + ".data", offset, bytes};
  };
  OutputFile file(path);
  const std::string bytes = write_model(model, store);
  file.write(std::as_bytes(std::span(bytes)));
  if (data) data->commit();
  file.commit();
}

}  // namespace ingot::onnx
