// The CUDA back end. NVIDIA's libraries are loaded when first needed, so all of this links and
// answers on a machine without them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "plan/backend.h"

namespace ingot::cuda {

/// Why that GPU cannot be used, with the cure; nothing if it can.
std::optional<std::string> unavailable_reason(int index);

/// Throws that reason, if there is one.
std::unique_ptr<plan::Backend> make_backend(int index, Precision precision);

/// Makes later work on `stream` wait for a tensor that a queue allocated, as DLPack asks of a
/// producer. Does nothing for other tensors.
void share_with_stream(const Tensor& tensor, std::uintptr_t stream);

/// Waits for the tensor, which needs no engine any more, and copies it.
Tensor copy_to_host(const Tensor& tensor);
/// A dense copy of a host array, in the host memory that the GPU reads fastest. It must not change.
Tensor copy_for_upload(const StridedTensor& source, int index);

}  // namespace ingot::cuda
