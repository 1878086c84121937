// The results of a run, and reading them.
#include <algorithm>
#include <utility>

#include "base/elements.h"
#include "cuda/backend.h"
#include "engine/core.h"
#include "engine/guarded.h"
#include "engine/shared_run.h"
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

std::vector<std::string> Engine::names() const { return core_->compiled().outputs().names(); }

std::vector<LogicalOutputDesc> Engine::output_descs(const ShapeHints& shapes) const {
  const engine::CompiledModel& compiled = core_->compiled();
  return engine::guarded([&] { return compiled.outputs().describe(compiled.sizes_for(shapes)); });
}

PackedOutputs Engine::run_packed(const NamedTensors& inputs) const {
  return engine::guarded([&] {
    const engine::CompiledModel& compiled = core_->compiled_for(inputs);
    PackedOutputs packed = compiled.run_packed(*engine::borrow_for_shared_run(*core_), inputs);
    if (&compiled == &core_->compiled()) return packed;
    // Optional inputs compile another graph, whose values may have other names.
    const std::vector<std::string> known = names();
    const auto id_of = [&](const std::string& name) {
      const auto found = std::ranges::find(known, name);
      return found == known.end() ? -1 : static_cast<int>(found - known.begin());
    };
    for (LogicalOutputDesc& desc : packed.descs) {
      desc.backend_name_id = id_of(desc.backend_name);
      desc.segment_name_id = id_of(desc.segment_name);
    }
    return packed;
  });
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
