// The safetensors format: the length of a JSON header, the header, and each tensor's raw bytes.
#pragma once

#include <memory>
#include <vector>

#include "base/file.h"
#include "base/lazy_tensor.h"

namespace ingot::engine {

/// Whether the file starts as one does.
bool is_safetensors(const InputFile& file);
/// In the order of their names. Large tensors stay in the file until they are loaded.
std::vector<LazyTensor> open_safetensors(const std::shared_ptr<const InputFile>& file);

}  // namespace ingot::engine
