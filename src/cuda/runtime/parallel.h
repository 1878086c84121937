#pragma once

#include <cstddef>
#include <functional>

namespace ingot::cuda {

/// Runs jobs on every core, and rethrows the first failure.
void in_parallel(std::size_t count, const std::function<void(std::size_t)>& job);

}  // namespace ingot::cuda
