// Compiles kernels with NVRTC, through a per-user cache. Needs no GPU.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "cuda/runtime/driver.h"

namespace ingot::cuda {

std::optional<std::string> compiler_problem();

/// Machine code for a source that may include the files of `kernels/`. Safe from any thread.
std::vector<std::byte> compile(const std::string& source, const Target& target);

}  // namespace ingot::cuda
