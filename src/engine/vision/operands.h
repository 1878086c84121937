// Constants for the layers of this folder.
#pragma once

#include "base/elements.h"
#include "base/fail.h"
#include "ingot/images.h"

namespace ingot::engine {

inline Tensor floats(const std::vector<double>& values) {
  return tensor_of_doubles(DType::kFloat32, {std::ssize(values)}, values);
}

inline Tensor scalar(DType dtype, double value) {
  return tensor_of_doubles(dtype, {}, {&value, 1});
}

inline Tensor integers(const std::vector<std::int64_t>& values) {
  return tensor_of_integers(DType::kInt64, {std::ssize(values)}, values);
}

inline NetworkTensor cast(const Network& network, const Operand& x, DType dtype) {
  return network.op("Cast", {x}, {{"to", static_cast<std::int64_t>(dtype)}});
}

/// Older ones take as attributes what these layers give as inputs.
inline void check_opset(const Network& network) {
  if (network.opset() >= 11) return;
  fail(ErrorCode::kUnsupportedGraph,
       "the network is of opset {}; these layers need 11 or later, to which onnx.version_converter "
       "can bring it",
       network.opset());
}

}  // namespace ingot::engine
