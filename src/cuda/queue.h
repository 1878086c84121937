#pragma once

#include <memory>

#include "cuda/runtime/driver.h"
#include "plan/backend.h"

namespace ingot::cuda {

std::unique_ptr<plan::Queue> make_queue(const Gpu& gpu);

}  // namespace ingot::cuda
