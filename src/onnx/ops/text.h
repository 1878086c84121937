// What the elementwise operators do with strings, on the host.
#pragma once

#include "onnx/call.h"

namespace ingot::onnx {

Expr equal_strings(const Call& call);
/// One of the two types is string.
Expr cast_strings(const Call& call, Expr x, DType to);

}  // namespace ingot::onnx
