#include "cuda/tactic.h"

#include "base/fail.h"
#include "cuda/tactics/families.h"

namespace ingot::cuda {

CUdeviceptr Frame::address(const plan::Operand& operand) const {
  if (operand.buffer == kConditionHandle) return condition;
  const CUdeviceptr base = operand.buffer == kWorkspaceBuffer ? workspace
                           : operand.buffer == kPackedBuffer  ? packed
                                                              : buffers[operand.buffer];
  return base + operand.layout.offset.evaluate(symbols) * size_of(operand.dtype);
}

std::vector<plan::Operand> operands_of(const plan::Step& step) {
  std::vector<plan::Operand> operands = step.inputs;
  operands.insert(operands.end(), step.outputs.begin(), step.outputs.end());
  return operands;
}

bool Problem::is_weight(const plan::Operand& operand) const {
  return operand.buffer >= 0 && plan.buffers[operand.buffer].kind == plan::Buffer::Kind::kWeight;
}

std::optional<int> Problem::whole_weight(const plan::Operand& operand) const {
  if (!is_weight(operand) || !plan::is_dense(operand.layout)) return std::nullopt;
  const int index = plan.buffers[operand.buffer].index;
  const Dim count = element_count(operand.layout.shape);
  if (count == 0 || count != element_count(to_shape(plan.weights[index].shape)))
    return std::nullopt;
  return index;
}

Tactic Candidate::build() const {
  Tactic tactic = make();
  tactic.id = id;
  return tactic;
}

Candidates candidates_for(const Problem& problem) {
  Candidates candidates;
  for (const auto add : {add_map, add_control, add_reduce, add_ordered, add_rows, add_channelwise,
                         add_hopper_product, add_quantized_product, add_attention, add_recurrent}) {
    add(problem, candidates);
  }
  const bool has_own_kernel = !candidates.empty();
  add_cublas(problem, candidates);
  add_cudnn(problem, candidates);
  add_tiled_product(problem, has_own_kernel, candidates);
  if (candidates.empty()) {
    fail(ErrorCode::kInternalError, "no GPU tactic for {}", ir::name_of(problem.step.primitive));
  }
  return candidates;
}

std::string to_text(const plan::Tactic& id) {
  return id.settings.empty() ? id.name : id.name + ingot::to_text(id.settings);
}

}  // namespace ingot::cuda
