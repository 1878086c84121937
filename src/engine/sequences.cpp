#include "ingot/sequences.h"

#include <algorithm>

#include "base/checked.h"
#include "engine/core.h"
#include "engine/guarded.h"
#include "onnx/containers.h"

namespace ingot {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidValue;

std::vector<DeclaredValue> describe(const std::vector<onnx::ValueInfo>& values) {
  std::vector<DeclaredValue> all;
  for (const onnx::ValueInfo& value : values) {
    const onnx::Container form = onnx::container_of(value);
    all.push_back({value.name, form.is_sequence, form.is_optional,
                   form.tensor.dtype.value_or(DType::kFloat32)});
  }
  return all;
}

/// Shares the part of a list that starts at `first`.
Tensor part_of(const Tensor& list, std::int64_t first, std::vector<std::int64_t> shape) {
  if (first + checked_count(shape) > list.element_count()) {
    fail(kInvalid, "a sequence's shapes hold more than its {} elements", list.element_count());
  }
  std::byte* start = bytes_of(list) + first * size_of(list.dtype());
  return {list.dtype(), std::move(shape), std::shared_ptr<void>(list.memory(), start), {}};
}

void check_element(const DeclaredValue& input, const NamedTensor& element, int rank) {
  const Tensor& tensor = element.tensor;
  if (!tensor.defined() || tensor.rank() != rank || tensor.device().kind != Device::Kind::kCpu ||
      !engine::converts(tensor.dtype(), input.dtype) ||
      (!element.strides.empty() && std::ssize(element.strides) != rank)) {
    fail(kInvalid, "the sequence '{}' holds {}{} on {}; expected {} of rank {}, on the host",
         input.name, name_of(tensor.dtype()), to_text(tensor.shape()), name_of(tensor.device()),
         name_of(input.dtype), rank);
  }
}

NamedTensors pack(const DeclaredValue& input, const NamedTensors& elements) {
  const int rank = elements.empty() ? 0 : elements[0].tensor.rank();
  std::vector<std::int64_t> sizes;
  std::int64_t total = 0;
  for (const NamedTensor& element : elements) {
    check_element(input, element, rank);
    for (const std::int64_t size : element.tensor.shape()) sizes.push_back(size);
    total += element.tensor.element_count();
  }
  const Tensor list(input.dtype, {total});
  std::int64_t done = 0;
  for (const NamedTensor& element : elements) {
    StridedTensor view = strided(element.tensor);
    if (!element.strides.empty()) view.strides = element.strides;
    copy_elements(strided(convert(densify(view), input.dtype)),
                  strided(part_of(list, done, view.shape)));
    done += element.tensor.element_count();
  }
  return {{input.name + onnx::kElementsSuffix, list},
          {input.name + onnx::kShapesSuffix,
           tensor_of_integers(DType::kInt64, {std::ssize(elements), rank}, sizes)}};
}

std::optional<std::vector<Tensor>> unpack(const Outputs& outputs, const std::string& name) {
  const NamedTensors all = outputs.named();
  const auto found = std::ranges::find(all, name + onnx::kShapesSuffix, &NamedTensor::name);
  if (found == all.end()) return std::nullopt;
  const Tensor list = to_host(outputs.at(name + onnx::kElementsSuffix));
  const std::vector<std::int64_t> sizes = to_integers(to_host(found->tensor));
  const std::int64_t rank = found->tensor.dim(1);
  std::vector<Tensor> elements;
  for (std::int64_t i = 0, done = 0; i < found->tensor.dim(0); ++i) {
    elements.push_back(
        part_of(list, done, {sizes.begin() + i * rank, sizes.begin() + (i + 1) * rank}));
    done += elements.back().element_count();
  }
  return elements;
}

}  // namespace

std::vector<DeclaredValue> declared_inputs(const Engine& engine) {
  return describe(engine::Core::of(engine)->model().graph.inputs);
}

std::vector<DeclaredValue> declared_outputs(const Engine& engine) {
  return describe(engine::Core::of(engine)->model().graph.outputs);
}

NamedTensors pack_sequence(const DeclaredValue& input, const NamedTensors& elements) {
  return engine::guarded([&] { return pack(input, elements); });
}

std::optional<std::vector<Tensor>> unpack_sequence(const Outputs& outputs,
                                                   const std::string& name) {
  return engine::guarded([&] { return unpack(outputs, name); });
}

}  // namespace ingot
