// Copies between the host and the GPU, through pinned memory that is used again. Callers never keep
// such memory: it is scarce, and a forked child may not see it. All of this needs the GPU current.
#pragma once

#include "base/elements.h"
#include "cuda/runtime/driver.h"
#include "ingot/tensor.h"

namespace ingot::cuda {

/// A dense copy of a host array; pinned, unless it is small or too much is pinned already.
Tensor copy_for_upload(const Gpu& gpu, const StridedTensor& source);

/// The source may change once this returns. A result must be kept until the stream has passed.
std::optional<Tensor> upload(const Gpu& gpu, const Tensor& source, CUdeviceptr destination,
                             CUstream stream);

/// Once the stream has passed, `finish_download` turns the result into the caller's.
Tensor start_download(const Gpu& gpu, const Tensor& source, CUstream stream);
Tensor finish_download(const Tensor& started);

}  // namespace ingot::cuda
