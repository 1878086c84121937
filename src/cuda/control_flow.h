// Takes the steps of a block in the order that its branches and loops decide.
#pragma once

#include <functional>
#include <span>

#include "cuda/runtime/driver.h"
#include "plan/plan.h"

namespace ingot::cuda {

/// The host follows each decision, and so waits for it. `launch` and `state_of` take a step's
/// index.
void follow_steps(std::span<const plan::Control> steps, CUstream stream,
                  const std::function<void(int)>& launch,
                  const std::function<CUdeviceptr(int)>& state_of);

/// Adds the steps to the stream's capture, with a conditional node for each branch or loop.
void capture_steps(const Gpu& gpu, std::span<const plan::Control> steps, CUstream stream,
                   const std::function<void(int, CUstream, CUgraphConditionalHandle)>& launch);

}  // namespace ingot::cuda
