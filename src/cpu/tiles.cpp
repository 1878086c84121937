#include "cpu/tiles.h"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "cpu/simd/elementwise.h"

namespace ingot::cpu {
namespace {

constexpr std::int64_t kTransposedColumns = 32;
constexpr std::int64_t kShortRow = 4;
constexpr std::int64_t kCopyCycles = 4;

template <std::int64_t kBytes>
void copy_singly(const Tile& from, const Tile& to, std::int64_t rows, std::int64_t columns) {
  const std::int64_t from_step = from.column_stride * kBytes;
  const std::int64_t to_step = to.column_stride * kBytes;
  for (std::int64_t r = 0; r < rows; ++r) {
    const std::byte* source = from.data + r * from.row_stride * kBytes;
    std::byte* destination = to.data + r * to.row_stride * kBytes;
    for (std::int64_t c = 0; c < columns; ++c) {
      std::memcpy(destination + c * to_step, source + c * from_step, kBytes);
    }
  }
}

void copy_words(Target target, const Tile& from, const Tile& to, std::int64_t rows,
                std::int64_t columns) {
  const ElementwiseKernels& kernels = elementwise_kernels(target);
  const auto* source = reinterpret_cast<const float*>(from.data);
  auto* destination = reinterpret_cast<float*>(to.data);
  if (to.column_stride == 1 && from.column_stride == 1) {
    kernels.copy(source, from.row_stride, destination, to.row_stride, rows, columns);
  } else if (to.column_stride == 1 && from.column_stride == 0) {
    kernels.repeat(source, from.row_stride, destination, to.row_stride, rows, columns);
  } else if (to.column_stride == 1 && from.row_stride == 1 && rows >= kShortRow) {
    kernels.transpose(source, from.column_stride, destination, to.row_stride, rows, columns);
  } else {
    copy_singly<sizeof(float)>(from, to, rows, columns);
  }
}

}  // namespace

void copy_tile(Target target, std::int64_t element_bytes, const Tile& from, const Tile& to,
               std::int64_t rows, std::int64_t columns) {
  if (element_bytes == 4) return copy_words(target, from, to, rows, columns);
  if (from.column_stride == 1 && to.column_stride == 1) {
    for (std::int64_t r = 0; r < rows; ++r) {
      std::memcpy(to.data + r * to.row_stride * element_bytes,
                  from.data + r * from.row_stride * element_bytes, columns * element_bytes);
    }
    return;
  }
  if (element_bytes == 1) copy_singly<1>(from, to, rows, columns);
  if (element_bytes == 2) copy_singly<2>(from, to, rows, columns);
  if (element_bytes == 8) copy_singly<8>(from, to, rows, columns);
}

std::int64_t offset_at(const Extents& shape, const Extents& strides, std::size_t axes,
                       std::int64_t index) {
  std::int64_t offset = 0;
  for (; axes > 1; --axes) {
    offset += index % shape[axes - 1] * strides[axes - 1];
    index /= shape[axes - 1];
  }
  return axes == 0 ? 0 : offset + index * strides[0];
}

Extents offsets_of(const Extents& shape, const Extents& strides, std::size_t axes) {
  Extents offsets{0};
  for (std::size_t axis = 0; axis < axes; ++axis) {
    Extents finer;
    finer.reserve(offsets.size() * shape[axis]);
    for (const std::int64_t offset : offsets) {
      for (std::int64_t i = 0; i < shape[axis]; ++i) finer.push_back(offset + i * strides[axis]);
    }
    offsets = std::move(finer);
  }
  return offsets;
}

Walk::Walk(const Extents& shape, std::vector<Extents> strides, Order order)
    : strides_(strides.size()) {
  const bool keeps_columns = order == Order::kAsGiven && !shape.empty();
  merge_axes(shape, strides, shape.size() - (keeps_columns ? 1 : 0));
  if (keeps_columns) {
    shape_.push_back(shape.back());
    for (std::size_t i = 0; i < strides.size(); ++i) strides_[i].push_back(strides[i].back());
  }
  while (shape_.size() < 2) insert_axis(0, 1);
  if (order == Order::kFastest) choose_tile_axes();
  if (shape_.back() == 1) {
    for (Extents& array : strides_) array.back() = 1;
  }
  rows_ = count_of(shape_, 0, shape_.size() - 1);
}

void Walk::merge_axes(const Extents& shape, const std::vector<Extents>& strides, std::size_t last) {
  for (std::size_t axis = 0; axis < last; ++axis) {
    if (shape[axis] == 1) continue;
    bool joins = !shape_.empty();
    for (std::size_t i = 0; joins && i < strides.size(); ++i) {
      joins = strides_[i].back() == strides[i][axis] * shape[axis];
    }
    if (!joins) insert_axis(shape_.size(), 1);
    shape_.back() *= shape[axis];
    for (std::size_t i = 0; i < strides.size(); ++i) strides_[i].back() = strides[i][axis];
  }
}

void Walk::insert_axis(std::size_t place, std::int64_t size) {
  shape_.insert(shape_.begin() + place, size);
  for (Extents& array : strides_) array.insert(array.begin() + place, 0);
}

void Walk::swap_axes(std::size_t a, std::size_t b) {
  std::swap(shape_[a], shape_[b]);
  for (Extents& array : strides_) std::swap(array[a], array[b]);
}

/// An array that is read across its rows gets square tiles, whose other axis is its contiguous one.
void Walk::choose_tile_axes() {
  const std::size_t last = shape_.size() - 1;
  for (const Extents& array : strides_) {
    const auto contiguous = std::find(array.begin(), array.end(), 1);
    if (std::abs(array.back()) <= 1 || contiguous == array.end()) continue;
    swap_axes(contiguous - array.begin(), last - 1);
    tile_columns_ =
        std::max(kTransposedColumns, kTileElements / std::max<std::int64_t>(shape_[last - 1], 1));
    break;
  }
  if (shape_[last] < kShortRow && shape_[last - 1] > 4 * kShortRow) {
    tile_columns_ = kTileElements / kShortRow;
    swap_axes(last - 1, last);
  }
}

Copy::Copy(Target target, View from, View to)
    : target_(target),
      from_(std::move(from)),
      to_(std::move(to)),
      walk_(to_.shape, {to_.strides, from_.strides}, Walk::Order::kFastest) {}

void Copy::run(const Frame& frame, const void* source) const {
  const auto tile_of = [&](const void* data, int array, const Region& tile) {
    return Tile(static_cast<const std::byte*>(data) + walk_.offset(array, tile) * to_.element_bytes,
                walk_.row_stride(array), walk_.column_stride(array));
  };
  const std::byte* destination = frame.data<std::byte>(to_);
  walk_.in_parallel(frame.pool, kCopyCycles, [&](const Region& region, int) {
    walk_.for_tiles(region, [&](const Region& tile) {
      copy_tile(target_, to_.element_bytes, tile_of(source, 1, tile), tile_of(destination, 0, tile),
                tile.rows, tile.columns);
    });
  });
}

ContiguousRows::ContiguousRows(Binder& binder, View view) : view_(std::move(view)) {
  if (view_.strides.back() == 1 || view_.shape.back() <= 1) return;
  const View source = std::exchange(view_, binder.shared(view_.shape));
  copy_.emplace(binder.target(), source, view_);
}

View sliced(View view, std::size_t axis, std::int64_t start, std::int64_t size) {
  view.offset += start * view.strides[axis];
  view.shape[axis] = size;
  return view;
}

PaddedCopy::PaddedCopy(Target target, const View& from, View to, const Extents& before) {
  const View fill{.strides = Extents(to.shape.size())};
  for (std::size_t axis = 0; axis < to.shape.size(); ++axis) {
    const std::int64_t end = before[axis] + from.shape[axis];
    if (before[axis] > 0) borders_.emplace_back(target, fill, sliced(to, axis, 0, before[axis]));
    if (end < to.shape[axis]) {
      borders_.emplace_back(target, fill, sliced(to, axis, end, to.shape[axis] - end));
    }
    to = sliced(to, axis, before[axis], from.shape[axis]);
  }
  interior_ = Copy(target, from, to);
}

void PaddedCopy::run(const Frame& frame, const void* fill) const {
  for (const Copy& border : borders_) border.run(frame, fill);
  interior_(frame);
}

}  // namespace ingot::cpu
