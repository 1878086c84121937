#include "cpu/compiler.h"

#include <algorithm>
#include <utility>

#include "base/elements.h"

namespace ingot::cpu {

Extents Compiler::usual_image(const plan::Operand& operand) const {
  constexpr std::int64_t kCommonSide = 32;
  Extents shape = usual_view(operand).shape;
  for (std::size_t axis = 1; axis + 1 < shape.size(); ++axis) {
    if (shape[axis] <= 1 && !operand.layout.shape[axis].is_constant()) shape[axis] = kCommonSide;
  }
  return shape;
}

bool Compiler::is_constant(const plan::Operand& operand) const {
  const plan::Layout& layout = operand.layout;
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    // How often a matrix of a batch repeats may vary.
    const bool repeats = layout.strides[axis] == 0 && axis + 2 < layout.shape.size();
    if (!repeats && !layout.shape[axis].is_constant()) return false;
  }
  return operand.buffer != View::kShared &&
         plan_.buffers[operand.buffer].kind == plan::Buffer::Kind::kWeight &&
         ingot::is_constant(layout.strides) && layout.offset.is_constant();
}

const float* Compiler::pack(const plan::Operand& operand, std::int64_t floats, Pack pack) {
  return requests_.emplace_back(Request{&operand, store_.allocate(floats), std::move(pack)}).packed;
}

std::vector<Tensor> Compiler::load_weights(ThreadPool& pool) const {
  std::vector<std::vector<const Request*>> requests(plan_.buffers.size());
  for (const Request& request : requests_) requests[request.operand->buffer].push_back(&request);
  std::vector<std::size_t> uses(plan_.buffers.size());
  for (const plan::Step& step : plan_.steps) {
    for (const plan::Operand& input : step.inputs) {
      if (input.buffer >= 0) ++uses[input.buffer];
    }
  }

  std::vector<Tensor> unpacked(plan_.buffers.size());
  pool.run(std::ssize(plan_.buffers), [&](std::int64_t index, int) {
    const plan::Buffer& buffer = plan_.buffers[index];
    if (buffer.kind != plan::Buffer::Kind::kWeight || uses[index] == 0) return;
    const Tensor weight = plan_.weights[buffer.index].compute();
    if (uses[index] > requests[index].size()) unpacked[index] = weight;
    if (requests[index].empty()) return;
    const Tensor floats = convert(weight, DType::kFloat32);
    for (const Request* request : requests[index]) {
      request->pack(elements<float>(floats).data() + request->operand->layout.offset.value(),
                    request->packed);
    }
  });
  return unpacked;
}

}  // namespace ingot::cpu
