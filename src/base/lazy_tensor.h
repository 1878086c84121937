#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "ingot/tensor.h"

namespace ingot {

/// A source weight. Its elements stay in their file until asked for, so that an engine holds only
/// the packed copy.
struct LazyTensor {
  std::string name;
  DType dtype = DType::kFloat32;
  std::vector<std::int64_t> shape;
  /// Safe from any thread. The result must not be written to.
  std::function<Tensor()> load;
};

LazyTensor in_memory(Tensor tensor, std::string name = {});

}  // namespace ingot
