// Map, Sizes, Concat, Pad and Gather.
#include <cstring>
#include <utility>

#include "base/elements.h"
#include "base/fail.h"
#include "cpu/steps/steps.h"
#include "cpu/tile_program.h"

namespace ingot::cpu {
namespace {

class Gather {
 public:
  Gather(Binder& binder, const plan::Step& step)
      : data_(binder.view(step.inputs[0])),
        indices_(binder.view(step.inputs[1])),
        out_(binder.view(step.outputs[0])),
        axis_(std::get<ir::Gather>(step.primitive).axis),
        length_(data_.shape[axis_]),
        index_count_(count_of(indices_.shape)),
        slice_count_(count_of(data_.shape, 0, axis_) * index_count_),
        slice_bytes_(count_of(data_.shape, axis_ + 1) * data_.element_bytes),
        // Two floats hold an int64.
        positions_(binder.shared({index_count_, 2})) {}

  void operator()(const Frame& frame) const {
    auto* positions = frame.data<std::int64_t>(positions_);
    convert_elements(indices_.dtype, frame.data<std::byte>(indices_), DType::kInt64, positions,
                     index_count_);
    for (std::int64_t& position : std::span(positions, index_count_)) {
      if (position < -length_ || position >= length_) {
        fail(ErrorCode::kInvalidValue, "index {} is outside axis {}, whose size is {}", position,
             axis_, length_);
      }
      if (position < 0) position += length_;
    }
    frame.pool.run_ranges(slice_count_, 4 + slice_bytes_ / 8, [&](auto begin, auto end, int) {
      if (slice_bytes_ == 4) return copy_slices<4>(frame, begin, end);
      copy_slices<0>(frame, begin, end);
    });
  }

 private:
  template <std::int64_t kKnownBytes>
  void copy_slices(const Frame& frame, std::int64_t begin, std::int64_t end) const {
    const std::int64_t bytes = kKnownBytes > 0 ? kKnownBytes : slice_bytes_;
    const auto* positions = frame.data<std::int64_t>(positions_);
    const auto* from = frame.data<std::byte>(data_) + begin / index_count_ * length_ * bytes;
    auto* to = frame.data<std::byte>(out_);
    for (std::int64_t slice = begin, i = begin % index_count_; slice < end; ++slice) {
      std::memcpy(to + slice * bytes, from + positions[i] * bytes, bytes);
      if (++i < index_count_) continue;
      i = 0;
      from += length_ * bytes;
    }
  }

  View data_;
  View indices_;
  View out_;
  int axis_;
  std::int64_t length_;
  std::int64_t index_count_;
  std::int64_t slice_count_;
  std::int64_t slice_bytes_;
  View positions_;
};

}  // namespace

Kernel compile_map(const plan::Step& step) {
  const ir::Instruction& first = step.program.front();
  if (step.program.size() == 1 && first.op == ir::Op::kLoad &&
      step.inputs[first.slot].dtype == step.outputs[0].dtype) {
    return {"copy", [&step, slot = first.slot](Binder& binder) -> Task {
              return Copy(binder.target(), binder.view(step.inputs[slot]),
                          binder.view(step.outputs[0]));
            }};
  }
  return {"tiles", [&step](Binder& binder) -> Task {
            return TileProgram(binder, step, step.program, {}, binder.view(step.outputs[0]),
                               Walk::Order::kFastest);
          }};
}

Kernel compile_sizes(const plan::Step& step) {
  return {"copy", [&step](Binder& binder) -> Task {
            const View out = binder.view(step.outputs[0]);
            const Extents values =
                evaluate(std::get<ir::Sizes>(step.primitive).values, binder.symbols());
            return [out, values](const Frame& frame) {
              convert_elements(DType::kInt64, values.data(), out.dtype, frame.data<std::byte>(out),
                               std::ssize(values));
            };
          }};
}

Kernel compile_concat(const plan::Step& step) {
  return {"copy", [&step](Binder& binder) {
            const int axis = std::get<ir::Concat>(step.primitive).axis;
            const View out = binder.view(step.outputs[0]);
            std::vector<Task> copies;
            std::int64_t start = 0;
            for (const plan::Operand& input : step.inputs) {
              const View part = binder.view(input);
              copies.emplace_back(
                  Copy(binder.target(), part, sliced(out, axis, start, part.shape[axis])));
              start += part.shape[axis];
            }
            return in_sequence(std::move(copies));
          }};
}

Kernel compile_pad(const plan::Step& step) {
  return {"copy", [&step](Binder& binder) -> Task {
            const PaddedCopy copy(
                binder.target(), binder.view(step.inputs[0]), binder.view(step.outputs[0]),
                evaluate(std::get<ir::Pad>(step.primitive).before, binder.symbols()));
            return [copy, fill = binder.view(step.inputs[1])](const Frame& frame) {
              copy.run(frame, frame.data<std::byte>(fill));
            };
          }};
}

Kernel compile_gather(const plan::Step& step) {
  return {"copy", [&step](Binder& binder) -> Task { return Gather(binder, step); }};
}

}  // namespace ingot::cpu
