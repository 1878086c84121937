#include "cpu/frame.h"

#include <algorithm>
#include <utility>

#include "base/elements.h"
#include "cpu/memory.h"

namespace ingot::cpu {
namespace {

constexpr std::int64_t kFloatBytes = sizeof(float);

}  // namespace

std::int64_t count_of(const Extents& shape, std::size_t first, std::size_t last) {
  return checked_count(std::span(shape).subspan(first, std::min(last, shape.size()) - first));
}

View view_of(const plan::Operand& operand, const SymbolValues& symbols) {
  return {.buffer = operand.buffer,
          .dtype = operand.dtype,
          .element_bytes = static_cast<std::int64_t>(size_of(operand.dtype)),
          .shape = evaluate(operand.layout.shape, symbols),
          .strides = evaluate(operand.layout.strides, symbols),
          .offset = operand.layout.offset.evaluate(symbols)};
}

Task in_sequence(std::vector<Task> tasks) {
  return [tasks = std::move(tasks)](const Frame& frame) {
    for (const Task& task : tasks) task(frame);
  };
}

View Binder::shared(Extents shape) {
  View view{.strides = dense_strides(shape), .offset = shared_bytes_ / kFloatBytes};
  const std::int64_t bytes = checked_mul(count_of(shape), kFloatBytes);
  shared_bytes_ = checked_add(shared_bytes_, round_up(bytes, kCacheLine));
  view.shape = std::move(shape);
  return view;
}

Local Binder::local(std::int64_t bytes) {
  const Local local{local_bytes_};
  local_bytes_ = checked_add(local_bytes_, round_up(bytes, kCacheLine));
  return local;
}

Local Binder::local_floats(std::int64_t count) { return local(checked_mul(count, kFloatBytes)); }

}  // namespace ingot::cpu
