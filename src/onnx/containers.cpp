#include "onnx/containers.h"

#include <algorithm>

namespace ingot::onnx {
namespace {

int usual_rank(const Container& container) {
  return container.tensor.shape ? static_cast<int>(container.tensor.shape->size()) : 1;
}

std::string rank_mark(const std::string& name, std::int64_t rank) {
  return name + ":rank " + std::to_string(rank);
}

}  // namespace

Container container_of(const ValueInfo& value) {
  const Type* type = &value.type;
  const auto unwrap = [&](Type::Kind kind) {
    if (type->kind != kind || !type->element) return false;
    type = type->element.get();
    return true;
  };
  const bool is_optional = unwrap(Type::Kind::kOptional);
  const bool is_sequence = unwrap(Type::Kind::kSequence);
  return {is_optional, is_sequence, *type};
}

void mark_forms(const Graph& graph, const std::function<const Tensor*(const std::string&)>& find,
                std::set<std::string>& marks) {
  for (const ValueInfo& input : graph.inputs) {
    if (!input.type.element) continue;
    const Container container = container_of(input);
    const Tensor* given = find(container.is_sequence ? input.name + kShapesSuffix : input.name);
    if (!given && container.is_optional) marks.insert(input.name + ":absent");
    if (!given || !container.is_sequence || given->rank() != 2) continue;
    if (given->dim(0) == 0) {
      marks.insert(input.name + ":empty");
    } else if (given->dim(1) != usual_rank(container) && given->dim(1) <= kMaxRank) {
      marks.insert(rank_mark(input.name, given->dim(1)));
    }
  }
}

Form form_of(const ValueInfo& input, const std::set<std::string>& marks) {
  Form form{marks.contains(input.name + ":absent"), marks.contains(input.name + ":empty"),
            usual_rank(container_of(input))};
  for (int rank = 0; rank <= kMaxRank; ++rank) {
    if (marks.contains(rank_mark(input.name, rank))) form.rank = rank;
  }
  return form;
}

}  // namespace ingot::onnx
