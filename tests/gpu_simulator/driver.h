// What the simulated libraries need of the simulated driver.
#pragma once

#include <cuda.h>

#include <functional>

namespace simulator {

/// Runs `call` under the driver's lock, with a context current. A fault is printed, and fails this
/// call and all later ones.
CUresult guarded(const std::function<void()>& call);
/// Within `guarded`: runs a computation now, or adds it to the stream's capture.
void compute(CUstream stream, std::function<void()> work);

}  // namespace simulator
