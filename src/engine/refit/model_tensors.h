// The tensors of a model, wherever they are: initializers and attributes, in any graph or function.
#pragma once

#include <functional>
#include <string>

#include "onnx/model.h"

namespace ingot::engine {

using Load = std::function<Tensor()>;

struct TensorPlace {
  /// An initializer's name, a Constant's output, or "OUTPUT.attribute".
  std::string name;
  /// "choose/then_branch/". Empty in the model's own graph.
  std::string path;
};

/// A copy of the model with each tensor replaced. Constant nodes that hold numbers in lists get a
/// tensor in their place.
using ReplaceTensor = std::function<onnx::TensorPtr(const onnx::TensorPtr&, const TensorPlace&)>;
onnx::Model map_tensors(onnx::Model model, const ReplaceTensor& replace);

/// The same name, type and shape, with other elements.
onnx::TensorPtr with_load(const LazyTensor& tensor, Load load);

/// The tensor of a Constant node, if it holds one.
onnx::TensorPtr constant_of(const onnx::Node& node);

/// The `load` of a weight that an engine file leaves out. It throws.
struct Stripped {
  std::string name;
  Tensor operator()() const;
};
inline bool is_stripped(const Load& load) { return load.target<Stripped>() != nullptr; }

}  // namespace ingot::engine
