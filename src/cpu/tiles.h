// Walks strided arrays of one shape in two-dimensional tiles, and copies between them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "cpu/frame.h"

namespace ingot::cpu {

/// Part of an array seen as a matrix: its last axis gives the columns, and all others the rows.
struct Region {
  std::int64_t row = 0;
  std::int64_t rows = 0;
  std::int64_t column = 0;
  std::int64_t columns = 0;
};

/// Where a tile's elements lie. The strides count elements.
struct Tile {
  Tile(const void* data, std::int64_t row_stride, std::int64_t column_stride = 1)
      : data(static_cast<std::byte*>(const_cast<void*>(data))),
        row_stride(row_stride),
        column_stride(column_stride) {}

  std::byte* data;
  std::int64_t row_stride;
  std::int64_t column_stride;
};

void copy_tile(Target target, std::int64_t element_bytes, const Tile& from, const Tile& to,
               std::int64_t rows, std::int64_t columns);

/// The offset of the `index`-th position, in row-major order, of the first `axes` axes.
std::int64_t offset_at(const Extents& shape, const Extents& strides, std::size_t axes,
                       std::int64_t index);
/// Those of every position.
Extents offsets_of(const Extents& shape, const Extents& strides, std::size_t axes);

/// Axes that several arrays share. There are always at least two.
class Walk {
 public:
  static constexpr std::int64_t kTileElements = 1024;

  enum class Order : std::uint8_t {
    /// Rows and columns keep their meaning.
    kAsGiven,
    /// Whichever walks the memory best. The first array is the one that is written.
    kFastest,
  };

  Walk() = default;
  Walk(const Extents& shape, std::vector<Extents> strides, Order order);

  /// Whether each array has one stride between all its rows.
  bool is_matrix() const { return shape_.size() == 2; }
  std::int64_t row_stride(int array) const { return strides_[array].end()[-2]; }
  std::int64_t column_stride(int array) const { return strides_[array].back(); }
  std::int64_t offset(int array, const Region& tile) const {
    return offset_at(shape_, strides_[array], shape_.size() - 1, tile.row) +
           tile.column * column_stride(array);
  }

  /// Cuts a region into tiles of at most kTileElements, each with one stride between its rows.
  template <class Visit>
  void for_tiles(const Region& region, const Visit& visit) const {
    const std::int64_t height = shape_.end()[-2];
    const std::int64_t width = std::min(region.columns, tile_columns_);
    const std::int64_t most_rows = kTileElements / std::max<std::int64_t>(width, 1);
    const std::int64_t end_row = region.row + region.rows;
    const std::int64_t end_column = region.column + region.columns;
    for (std::int64_t row = region.row, rows = 0; row < end_row; row += rows) {
      rows = std::min(std::min(most_rows, end_row - row), height - row % height);
      for (std::int64_t column = region.column; column < end_column; column += width) {
        visit(Region{row, rows, column, std::min(width, end_column - column)});
      }
    }
  }

  /// Calls `visit(region, thread)` on regions that cover the arrays, at `cycles` for 16 elements.
  template <class Visit>
  void in_parallel(ThreadPool& pool, std::int64_t cycles, const Visit& visit) const {
    const std::int64_t columns = shape_.back();
    if (rows_ == 0 || columns == 0) return;
    if (rows_ >= 4 * pool.size() || columns <= tile_columns_) {
      pool.run_ranges(rows_, (columns / 16 + 1) * cycles, [&](auto begin, auto end, int thread) {
        visit(Region{begin, end - begin, 0, columns}, thread);
      });
      return;
    }
    const std::int64_t strips = (columns + 15) / 16;
    pool.run_ranges(strips, rows_ * cycles, [&](auto begin, auto end, int thread) {
      visit(Region{0, rows_, begin * 16, std::min(end * 16, columns) - begin * 16}, thread);
    });
  }

 private:
  void merge_axes(const Extents& shape, const std::vector<Extents>& strides, std::size_t last);
  void insert_axis(std::size_t place, std::int64_t size);
  void swap_axes(std::size_t a, std::size_t b);
  void choose_tile_axes();

  Extents shape_;
  std::vector<Extents> strides_;
  std::int64_t rows_ = 0;
  std::int64_t tile_columns_ = kTileElements;
};

/// Copies one view to another of the same shape and type.
class Copy {
 public:
  Copy(Target target, View from, View to);
  void operator()(const Frame& frame) const { run(frame, frame.data<std::byte>(from_)); }
  /// From other memory with the same strides.
  void run(const Frame& frame, const void* source) const;

 private:
  Target target_;
  View from_;
  View to_;
  Walk walk_;
};

/// An array whose last axis is contiguous: the one given, or else a copy in scratch.
class ContiguousRows {
 public:
  ContiguousRows(Binder& binder, View view);
  const View& view() const { return view_; }
  void prepare(const Frame& frame) const {
    if (copy_) (*copy_)(frame);
  }

 private:
  View view_;
  std::optional<Copy> copy_;
};

/// The part of `view` from `start` along one axis.
View sliced(View view, std::size_t axis, std::int64_t start, std::int64_t size);

/// Copies `from` into the larger `to`, at the position `before`, and fills the rest.
class PaddedCopy {
 public:
  PaddedCopy(Target target, const View& from, View to, const Extents& before);
  void run(const Frame& frame, const void* fill) const;

 private:
  std::vector<Copy> borders_;
  Task interior_;
};

}  // namespace ingot::cpu
