#include "engine/refit/model_tensors.h"

#include <utility>

#include "base/fail.h"
#include "ingot/arrays.h"

namespace ingot::engine {
namespace {

bool is_constant_node(const onnx::Node& node) {
  return node.op_type == "Constant" && node.domain.empty() && node.attributes.size() == 1;
}

template <class T>
Tensor numbers_in(const onnx::Attribute& attribute, const std::string& name) {
  const T* one = std::get_if<T>(&attribute.value);
  if (one && attribute.name == name) return make_tensor<T>({}, {*one});
  const auto* list = std::get_if<std::vector<T>>(&attribute.value);
  return list && attribute.name == name + "s" ? make_tensor({std::ssize(*list)}, *list) : Tensor();
}

void store_as_tensor(onnx::Attribute& attribute) {
  Tensor tensor = numbers_in<float>(attribute, "value_float");
  if (!tensor.defined()) tensor = numbers_in<std::int64_t>(attribute, "value_int");
  if (tensor.defined())
    attribute = {"value", std::make_shared<const LazyTensor>(in_memory(tensor))};
}

struct Mapper {
  const ReplaceTensor& replace;

  void map(onnx::Graph& graph, const std::string& path) const {
    for (onnx::TensorPtr& tensor : graph.initializers) {
      tensor = replace(tensor, {tensor->name, path});
    }
    map(graph.nodes, path);
  }

  void map(std::vector<onnx::Node>& nodes, const std::string& path) const {
    for (onnx::Node& node : nodes) {
      const std::string& output = node.outputs.empty() ? node.op_type : node.outputs[0];
      const bool is_constant = is_constant_node(node);
      for (onnx::Attribute& attribute : node.attributes) {
        if (is_constant) store_as_tensor(attribute);
        if (auto* tensor = std::get_if<onnx::TensorPtr>(&attribute.value)) {
          *tensor = replace(*tensor, {is_constant ? output : output + "." + attribute.name, path});
        } else if (auto* graph = std::get_if<onnx::GraphPtr>(&attribute.value)) {
          auto copy = std::make_shared<onnx::Graph>(**graph);
          map(*copy, path + (node.name.empty() ? output : node.name) + "/" + attribute.name + "/");
          *graph = std::move(copy);
        }
      }
    }
  }
};

}  // namespace

onnx::Model map_tensors(onnx::Model model, const ReplaceTensor& replace) {
  const Mapper mapper{replace};
  mapper.map(model.graph, "");
  for (onnx::Function& function : model.functions) mapper.map(function.nodes, function.name + "/");
  return model;
}

onnx::TensorPtr with_load(const LazyTensor& tensor, Load load) {
  return std::make_shared<const LazyTensor>(
      LazyTensor{tensor.name, tensor.dtype, tensor.shape, std::move(load)});
}

onnx::TensorPtr constant_of(const onnx::Node& node) {
  if (!is_constant_node(node)) return nullptr;
  const auto* tensor = std::get_if<onnx::TensorPtr>(&node.attributes[0].value);
  return tensor ? *tensor : nullptr;
}

Tensor Stripped::operator()() const {
  fail(ErrorCode::kRefitFailed, "the weight '{}' was stripped, and no refit has given it", name);
}

}  // namespace ingot::engine
