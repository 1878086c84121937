// Short ways to spell small ONNX models.
#pragma once

#include <gmock/gmock.h>

#include <string>
#include <variant>
#include <vector>

#include "onnx/model.h"
#include "support/tensors.h"

namespace ingot::onnx {

using Integers = std::vector<std::int64_t>;

/// An axis is a size or a name.
inline ValueInfo declare(std::string name, const std::vector<std::variant<int, std::string>>& axes,
                         DType dtype = DType::kFloat32) {
  std::vector<Dimension> shape;
  for (const auto& axis : axes) {
    const int* size = std::get_if<int>(&axis);
    shape.push_back(size ? Dimension{*size} : Dimension{{}, std::get<std::string>(axis)});
  }
  return {std::move(name), {Type::Kind::kTensor, dtype, shape}};
}

inline TensorPtr weight(std::string name, Tensor tensor) {
  return std::make_shared<LazyTensor>(in_memory(std::move(tensor), std::move(name)));
}

inline TensorPtr integers(std::string name, const Integers& values) {
  return weight(std::move(name), tensor_of_integers(DType::kInt64, {std::ssize(values)}, values));
}

/// The node is named after its output.
inline Node node(std::string op_type, std::vector<std::string> inputs, const std::string& output,
                 std::vector<Attribute> attributes = {}) {
  return {std::move(op_type), std::move(inputs), {output}, std::move(attributes), output + "_node"};
}

/// Its output is "y".
inline Model model_of(std::vector<ValueInfo> inputs, std::vector<Node> nodes,
                      std::vector<TensorPtr> weights = {}) {
  return {.opsets = {{"", 21}},
          .graph = {"main", std::move(nodes), std::move(weights), std::move(inputs), {{"y"}}}};
}

}  // namespace ingot::onnx
