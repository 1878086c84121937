#include "cpu/compiler.h"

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

}  // namespace ingot::cpu
