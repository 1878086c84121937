#pragma once

#include <memory>

#include "plan/backend.h"

namespace ingot::cpu {

/// Zero threads means as many as the process's affinity and quota allow.
std::unique_ptr<plan::Backend> make_backend(int threads, Precision precision);

}  // namespace ingot::cpu
