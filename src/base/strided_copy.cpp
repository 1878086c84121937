// Copies between strided arrays, a plane of two axes at a time.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>

#include "base/checked.h"
#include "base/elements.h"
#include "base/fail.h"
#include "base/odometer.h"

namespace ingot {
namespace {

using std::int64_t;

constexpr int64_t kBlock = 64;

struct Axis {
  int64_t size = 1;
  int64_t from = 0;
  int64_t to = 0;
};

/// At least two axes. The last runs along the destination's rows, and the one before it is the
/// source's densest among the rest.
std::vector<Axis> order_axes(const StridedTensor& source, const StridedTensor& destination) {
  std::vector<Axis> axes;
  for (std::size_t i = 0; i < source.shape.size(); ++i) {
    const Axis axis{source.shape[i], source.strides[i], destination.strides[i]};
    if (axis.size == 1) continue;
    if (!axes.empty() && axes.back().from == axis.size * axis.from &&
        axes.back().to == axis.size * axis.to) {
      axes.back() = {axes.back().size * axis.size, axis.from, axis.to};
    } else {
      axes.push_back(axis);
    }
  }
  while (axes.size() < 2) axes.insert(axes.begin(), Axis{});
  const auto last = axes.end() - 1;
  const auto densest = std::min_element(axes.begin(), last, [](const Axis& a, const Axis& b) {
    return std::abs(a.from) < std::abs(b.from);
  });
  std::rotate(densest, densest + 1, last);
  return axes;
}

/// A caller's numbers need not be aligned.
template <class T>
void copy_run(const void* from, int64_t count, void* to) {
  if constexpr (std::is_trivially_copyable_v<T>) {
    std::memcpy(to, from, count * sizeof(T));
  } else {
    std::copy_n(static_cast<const T*>(from), count, static_cast<T*>(to));
  }
}

template <class T>
constexpr int64_t kLanes = 16 / sizeof(T);

/// Transposes a square of one vector a side: each round interleaves its upper and lower halves.
template <class T, std::size_t... kLane>
void transpose_square(const T* from, int64_t from_stride, T* to, int64_t to_stride,
                      std::index_sequence<kLane...> /*lanes*/) {
  using Vector [[gnu::vector_size(16)]] = T;
  constexpr std::size_t kSide = sizeof...(kLane);
  // std::array would drop the vector attribute.
  Vector rows[kSide];
  (std::memcpy(&rows[kLane], from + int64_t{kLane} * from_stride, sizeof(Vector)), ...);
  const auto interleave = [](Vector a, Vector b, bool high) {
    return high ? __builtin_shufflevector(a, b, ((kSide + kLane) / 2 + kLane % 2 * kSide)...)
                : __builtin_shufflevector(a, b, (kLane / 2 + kLane % 2 * kSide)...);
  };
#pragma GCC unroll 4
  for (std::size_t round = 1; round < kSide; round *= 2) {
    const Vector next[] = {interleave(rows[kLane / 2], rows[(kSide + kLane) / 2], kLane % 2)...};
    ((rows[kLane] = next[kLane]), ...);
  }
  (std::memcpy(to + int64_t{kLane} * to_stride, &rows[kLane], sizeof(Vector)), ...);
}

/// Returns how many leading rows it copied. The block is staged, since the source's rows, a power
/// of two apart, would evict each other from the cache.
template <class T>
int64_t transpose_block(const T* from, T* to, Axis rows, Axis columns) {
  std::array<T, kBlock * kBlock> staged;
  int64_t stride = columns.from;
  if (rows.size == kBlock) {
    for (int64_t column = 0; column < columns.size; ++column) {
      std::memcpy(&staged[column * kBlock], from + column * stride, kBlock * sizeof(T));
    }
    from = staged.data();
    stride = kBlock;
  }
  int64_t row = 0;
  for (; row + kLanes<T> <= rows.size; row += kLanes<T>) {
    for (int64_t column = 0; column < columns.size; column += kLanes<T>) {
      transpose_square(from + row + column * stride, stride, to + row * rows.to + column, rows.to,
                       std::make_index_sequence<kLanes<T>>());
    }
  }
  return row;
}

template <class T>
void copy_block(const T* from, T* to, Axis rows, Axis columns) {
  int64_t row = 0;
  if constexpr (sizeof(T) <= 4) {
    if (rows.from == 1 && columns.to == 1 && columns.size % kLanes<T> == 0) {
      row = transpose_block(from, to, rows, columns);
    }
  }
  for (; row < rows.size; ++row) {
    for (int64_t column = 0; column < columns.size; ++column) {
      copy_run<T>(from + row * rows.from + column * columns.from, 1,
                  to + row * rows.to + column * columns.to);
    }
  }
}

template <class T>
void copy_plane(const T* from, T* to, Axis rows, Axis columns) {
  if (columns.to == 1 && (columns.from == 1 || columns.from == 0)) {
    for (int64_t row = 0; row < rows.size; ++row) {
      if (columns.from == 1) {
        copy_run<T>(from + row * rows.from, columns.size, to + row * rows.to);
      } else {
        T value;
        copy_run<T>(from + row * rows.from, 1, &value);
        for (int64_t column = 0; column < columns.size; ++column) {
          copy_run<T>(&value, 1, to + row * rows.to + column);
        }
      }
    }
    return;
  }
  for (int64_t row = 0; row < rows.size; row += kBlock) {
    for (int64_t column = 0; column < columns.size; column += kBlock) {
      copy_block(from + row * rows.from + column * columns.from,
                 to + row * rows.to + column * columns.to,
                 {std::min(kBlock, rows.size - row), rows.from, rows.to},
                 {std::min(kBlock, columns.size - column), columns.from, columns.to});
    }
  }
}

template <class T>
void copy_planes(const void* source, void* destination, const std::vector<Axis>& axes) {
  const std::size_t outer = axes.size() - 2;
  std::vector<int64_t> position(outer);
  std::vector<int64_t> shape(outer);
  for (std::size_t i = 0; i < outer; ++i) shape[i] = axes[i].size;
  do {
    const auto* from = static_cast<const T*>(source);
    auto* to = static_cast<T*>(destination);
    for (std::size_t i = 0; i < outer; ++i) {
      from += position[i] * axes[i].from;
      to += position[i] * axes[i].to;
    }
    copy_plane(from, to, axes[outer], axes[outer + 1]);
  } while (next_position(position, shape));
}

}  // namespace

std::vector<int64_t> dense_strides(std::span<const int64_t> shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) {
    strides[axis - 1] = checked_mul(strides[axis], shape[axis]);
  }
  return strides;
}

StridedTensor strided(const Tensor& tensor) {
  return {tensor.dtype(), tensor.shape(), dense_strides(tensor.shape()), tensor.memory(),
          tensor.device()};
}

void copy_elements(const StridedTensor& source, const StridedTensor& destination) {
  if (source.dtype != destination.dtype || source.shape != destination.shape ||
      source.strides.size() != source.shape.size() || source.device != Device{}) {
    fail(ErrorCode::kInternalError, "cannot copy {}{} with strides {} on {} to {}{} on the host",
         name_of(source.dtype), to_text(source.shape), to_text(source.strides),
         name_of(source.device), name_of(destination.dtype), to_text(destination.shape));
  }
  if (checked_count(source.shape) == 0) return;
  const std::vector<Axis> axes = order_axes(source, destination);
  const void* from = source.memory.get();
  void* to = destination.memory.get();
  switch (size_of(source.dtype)) {
    case 1:
      return copy_planes<std::uint8_t>(from, to, axes);
    case 2:
      return copy_planes<std::uint16_t>(from, to, axes);
    case 4:
      return copy_planes<std::uint32_t>(from, to, axes);
    case 8:
      return copy_planes<std::uint64_t>(from, to, axes);
    default:
      return copy_planes<std::string>(from, to, axes);
  }
}

Tensor densify(const StridedTensor& source) {
  Tensor result = uninitialized(source.dtype, source.shape);
  copy_elements(source, strided(result));
  return result;
}

Tensor transposed(const Tensor& tensor, std::span<const int> permutation) {
  const StridedTensor source = strided(tensor);
  StridedTensor view = source;
  for (std::size_t axis = 0; axis < permutation.size(); ++axis) {
    view.shape.at(axis) = source.shape.at(permutation[axis]);
    view.strides.at(axis) = source.strides.at(permutation[axis]);
  }
  return densify(view);
}

}  // namespace ingot
