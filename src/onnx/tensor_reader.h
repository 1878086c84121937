#pragma once

#include "onnx/reader.h"
#include "onnx/wire.h"

namespace ingot::onnx {

TensorPtr read_tensor(Message message, const ResolveTensor& resolve);
TensorPtr read_sparse_tensor(Message message, const ResolveTensor& resolve);
/// A StringStringEntryProto.
std::pair<std::string, std::string> read_entry(Message message);

}  // namespace ingot::onnx
