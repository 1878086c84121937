#pragma once

#include <memory>

#include "cpu/machine.h"
#include "plan/backend.h"

namespace ingot::cpu {

/// Zero threads means as many as the process's affinity and quota allow. Every precision computes
/// in float32. `target` must be one of `supported_targets()`.
std::unique_ptr<plan::Backend> make_backend(int threads, Precision precision,
                                            Target target = default_target());

}  // namespace ingot::cpu
