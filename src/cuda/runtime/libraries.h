// NVIDIA's libraries, apart from the driver. Each is looked for when first asked for.
#pragma once

#include "cuda/runtime/library.h"

namespace ingot::cuda {

const Library& nvrtc();
const Library& cublas();
const Library& cudnn();

}  // namespace ingot::cuda
