// The results of a run, and reading them.
#include <utility>

#include "base/elements.h"
#include "cuda/backend.h"
#include "engine/guarded.h"
#include "ingot/arrays.h"

namespace ingot {

Outputs::Outputs(std::shared_ptr<const std::vector<std::string>> names, std::vector<Tensor> tensors)
    : names_(std::move(names)), tensors_(std::move(tensors)) {}

Tensor Outputs::at(std::size_t index) const {
  if (index >= size()) {
    fail(ErrorCode::kInvalidValue, "there is no output {}; the model has {}", index, size());
  }
  return tensors_[index];
}

Tensor Outputs::at(std::string_view name) const {
  for (std::size_t i = 0; i < size(); ++i) {
    if (names_->at(i) == name) return tensors_[i];
  }
  fail(ErrorCode::kInvalidValue, "the model has no output '{}'", name);
}

NamedTensors Outputs::named() const {
  NamedTensors all;
  for (std::size_t i = 0; i < size(); ++i) all.push_back({names_->at(i), tensors_[i]});
  return all;
}

Tensor to_host(const Tensor& tensor) {
  if (tensor.device().kind == Device::Kind::kCpu) return tensor;
  return engine::guarded([&] { return cuda::copy_to_host(tensor); });
}

Tensor to_host(const Tensor& tensor, DType dtype) {
  return engine::guarded([&] { return convert(to_host(tensor), dtype); });
}

void share_with_stream(const Tensor& tensor, Stream stream) {
  if (tensor.device().kind == Device::Kind::kCuda) cuda::share_with_stream(tensor, stream);
}

}  // namespace ingot
