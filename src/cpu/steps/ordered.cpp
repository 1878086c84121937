// Scatter, CumSum and TopK, which depend on the order of their elements.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "base/elements.h"
#include "base/fail.h"
#include "cpu/steps/steps.h"
#include "cpu/tiles.h"

namespace ingot::cpu {
namespace {

using ir::Combine;

/// Integers wrap.
template <class T>
using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                             std::type_identity<T>>::type;

template <class T>
T combined(Combine combine, T held, T update) {
  const auto a = static_cast<Wrapping<T>>(held);
  const auto b = static_cast<Wrapping<T>>(update);
  if (combine == Combine::kSum) return static_cast<T>(a + b);
  if (combine == Combine::kProduct) return static_cast<T>(a * b);
  const bool keeps = combine == Combine::kMin ? held <= update : held >= update;
  return keeps || std::isnan(held) ? held : update;
}

struct Updates {
  Combine combine;
  const std::byte* values;
  std::int64_t stride;
  std::span<const std::int64_t> offsets;
  std::byte* out;
};

template <std::int64_t kBytes>
void replace(const Updates& updates) {
  const std::byte* value = updates.values;
  for (const std::int64_t offset : updates.offsets) {
    std::memcpy(updates.out + offset * kBytes, value, kBytes);
    value += updates.stride * kBytes;
  }
}

template <class T>
void combine(const Updates& updates) {
  const auto* value = reinterpret_cast<const T*>(updates.values);
  for (const std::int64_t offset : updates.offsets) {
    T& held = reinterpret_cast<T*>(updates.out)[offset];
    held = combined(updates.combine, held, *value);
    value += updates.stride;
  }
}

auto choose_update(Combine how, DType type) {
  const std::size_t bytes = size_of(type);
  if (how == Combine::kReplace)
    return bytes == 1 ? replace<1> : bytes == 2 ? replace<2> : bytes == 4 ? replace<4> : replace<8>;
  return is_float(type) ? combine<float>
         : bytes == 4   ? combine<std::int32_t>
                        : combine<std::int64_t>;
}

class Scatter {
 public:
  Scatter(Binder& binder, const plan::Step& step)
      : combine_(std::get<ir::Scatter>(step.primitive).combine),
        out_(binder.view(step.outputs[0])),
        copy_(binder.target(), binder.view(step.inputs[0]), out_),
        update_(choose_update(combine_, out_.dtype)),
        offsets_(binder.local(Walk::kTileElements * sizeof(std::int64_t))) {
    std::vector<Extents> strides;
    for (const plan::Operand& input : std::span(step.inputs).subspan(1))
      strides.push_back(arrays_.emplace_back(binder.view(input)).strides);
    walk_ = Walk(arrays_[0].shape, std::move(strides), Walk::Order::kAsGiven);
  }

  void operator()(const Frame& frame) const {
    copy_(frame);
    const Extents& shape = arrays_[0].shape;
    const std::int64_t count = count_of(shape);
    if (count == 0) return;
    const std::int64_t columns = shape.empty() ? 1 : shape.back();
    walk_.for_tiles({0, count / columns, 0, columns}, [&](const Region& tile) {
      for (std::int64_t row = tile.row; row < tile.row + tile.rows; ++row)
        apply(frame, {row, 1, tile.column, tile.columns});
    });
  }

 private:
  void apply(const Frame& frame, const Region& run) const {
    const std::span offsets(frame.data<std::int64_t>(offsets_, 0), run.columns);
    std::ranges::fill(offsets, 0);
    for (int axis = 0; axis < std::ssize(out_.shape); ++axis) {
      const auto* positions =
          frame.data<std::int64_t>(arrays_[axis + 1]) + walk_.offset(axis + 1, run);
      const std::int64_t step = walk_.column_stride(axis + 1);
      const std::int64_t size = out_.shape[axis];
      const std::int64_t stride = out_.strides[axis];
      for (std::int64_t i = 0; i < run.columns; ++i) {
        const std::int64_t position = positions[i * step];
        if (position < 0 || position >= size) {
          fail(ErrorCode::kInvalidValue, "index {} is out of range for axis {} of shape {}",
               position, axis, to_text(out_.shape));
        }
        offsets[i] += position * stride;
      }
    }
    update_({combine_,
             frame.data<std::byte>(arrays_[0]) + walk_.offset(0, run) * out_.element_bytes,
             walk_.column_stride(0), offsets, frame.data<std::byte>(out_)});
  }

  Combine combine_;
  View out_;
  Copy copy_;
  void (*update_)(const Updates& updates);
  Local offsets_;
  /// The updates, and then the positions.
  std::vector<View> arrays_;
  Walk walk_;
};

template <class T, class Total>
void add_along_rows(const Frame& frame, const View& in, const View& out) {
  const std::int64_t length = in.shape.back();
  frame.pool.run_ranges(count_of(in.shape) / length, 3 * length, [&](auto begin, auto end, int) {
    for (std::int64_t row = begin; row < end; ++row) {
      const T* from = frame.data<T>(in) + row * length;
      T* to = frame.data<T>(out) + row * length;
      Total total = 0;
      for (std::int64_t i = 0; i < length; ++i) to[i] = static_cast<T>(total += from[i]);
    }
  });
}

/// Sorts as TopK does when it wants the smallest: NaN is above every number, and -0 equals 0.
std::uint32_t rank_of(float x) {
  if (std::isnan(x)) return UINT32_MAX;
  const auto bits = std::bit_cast<std::uint32_t>(x + 0.0F);
  return bits >> 31 != 0 ? ~bits : bits | 1U << 31;
}

/// Each key holds a rank above a position. Whenever the keys fill their room, the worse half goes,
/// and sets a bar that most elements then fail.
void find_best(std::span<const float> row, bool largest, std::int64_t k, std::uint64_t* keys) {
  const std::uint32_t flip = largest ? UINT32_MAX : 0;
  std::uint64_t bar = UINT64_MAX;
  std::int64_t count = 0;
  for (std::size_t i = 0; i < row.size(); ++i) {
    const std::uint64_t key = std::uint64_t{rank_of(row[i]) ^ flip} << 32 | i;
    if (key > bar) continue;
    keys[count++] = key;
    if (count < 2 * k) continue;
    std::nth_element(keys, keys + k - 1, keys + count);
    bar = keys[k - 1];
    count = k;
  }
  std::sort(keys, keys + count);
}

Task bind_top_k(const plan::Step& step, Binder& binder) {
  const View in = binder.view(step.inputs[0]);
  const View values = binder.view(step.outputs[0]);
  const View positions = binder.view(step.outputs[1]);
  const std::int64_t length = in.shape.back();
  const std::int64_t k = values.shape.back();
  if (k > length) fail(ErrorCode::kInvalidValue, "asked for the best {} of {} elements", k, length);
  if (length > UINT32_MAX)
    fail(ErrorCode::kInvalidValue, "the axis has {} elements; TopK takes at most {}", length,
         UINT32_MAX);
  const Local scratch = binder.local(2 * k * std::int64_t{sizeof(std::uint64_t)});
  return [=, largest = std::get<ir::TopK>(step.primitive).largest](const Frame& frame) {
    frame.pool.run_ranges(count_of(in.shape) / length, 4 * length,
                          [&](auto begin, auto end, int thread) {
                            auto* keys = frame.data<std::uint64_t>(scratch, thread);
                            for (std::int64_t r = begin; r < end; ++r) {
                              const std::span<const float> row(frame.data(in) + r * length, length);
                              find_best(row, largest, k, keys);
                              for (std::int64_t i = 0; i < k; ++i) {
                                const auto position = static_cast<std::uint32_t>(keys[i]);
                                frame.data<std::int64_t>(positions)[r * k + i] = position;
                                frame.data(values)[r * k + i] = row[position];
                              }
                            }
                          });
  };
}

}  // namespace

Kernel compile_top_k(const plan::Step& step) {
  return {"rows", [&step](Binder& binder) { return bind_top_k(step, binder); }};
}

Kernel compile_scatter(const plan::Step& step) {
  return {"in order", [&step](Binder& binder) -> Task { return Scatter(binder, step); }};
}

Kernel compile_cumsum(const plan::Step& step) {
  return {"rows", [&step](Binder& binder) -> Task {
            const View in = binder.view(step.inputs[0]);
            const auto add = is_float(in.dtype)      ? add_along_rows<float, double>
                             : in.element_bytes == 4 ? add_along_rows<std::uint32_t, std::uint32_t>
                                                     : add_along_rows<std::uint64_t, std::uint64_t>;
            return [=, out = binder.view(step.outputs[0])](const Frame& frame) {
              add(frame, in, out);
            };
          }};
}

}  // namespace ingot::cpu
