#include "cpu/product.h"

#include <utility>

namespace ingot::cpu {
namespace {

/// A multiple of the height of each micro-kernel's tile.
constexpr std::int64_t kRowUnit = 24;
/// In vector multiply-adds.
constexpr std::int64_t kLeastSharedWork = 8000;
constexpr std::int64_t kPieceWork = 40000;

std::int64_t cache_floats() { return core_cache_bytes() / std::int64_t{sizeof(float)}; }

}  // namespace

void ProductShape::set_rows(const Extents& shape, const Extents& strides, std::size_t axes) {
  rows = count_of(shape, 0, axes);
  const auto leading = [&](const Extents& all) {
    Extents some(all.begin(), all.begin() + axes);
    some.push_back(1);
    return some;
  };
  const Walk walk(leading(shape), {leading(strides)}, Walk::Order::kAsGiven);
  if (walk.is_matrix()) {
    a_stride = walk.row_stride(0);
  } else {
    row_offsets = offsets_of(shape, strides, axes);
  }
}

Product::Product(const Binder& binder, Epilogue epilogue, ProductShape shape,
                 PackedOperand::Bound b)
    : kernels_(&gemm_kernels(binder.target())),
      shape_(std::move(shape)),
      b_(std::move(b)),
      epilogue_(std::move(epilogue)) {
  const std::int64_t work =
      std::ssize(shape_.matrices) * std::max<std::int64_t>(shape_.rows, 4) * b_.panels.floats();
  if (shape_.rows == 0 || shape_.matrices.empty()) return;
  is_tiny_ = work / kernels_->lanes < kLeastSharedWork;
  // A panel and the next one share the cache with the rows of A. With few rows, a panel is read
  // once.
  plan_passes(shape_.rows <= 8 ? b_.panels.depth : cache_floats() / 6 / b_.panels.width);
  plan_pieces(is_tiny_ ? 1 : binder.threads());
}

void Product::plan_passes(std::int64_t deepest) {
  const std::int64_t segments = std::ssize(shape_.segment_offsets);
  const std::int64_t depth = shape_.depth;
  if (depth <= deepest) {
    const std::int64_t count = depth == 0 ? 1 : divide_up(segments, deepest / depth);
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t first = segments * i / count;
      passes_.push_back({first, segments * (i + 1) / count - first, 0, depth});
    }
    return;
  }
  const std::int64_t stretch = round_up(divide_up(depth, divide_up(depth, deepest)), 16);
  for (std::int64_t segment = 0; segment < segments; ++segment) {
    for (std::int64_t start = 0; start < depth; start += stretch) {
      passes_.push_back({segment, 1, start, std::min(stretch, depth - start)});
    }
  }
}

/// Threads share out whichever of A and B is larger, and each reads all of the other.
void Product::plan_pieces(int threads) {
  const Panels& panels = b_.panels;
  const std::int64_t rows = shape_.rows;
  const std::int64_t matrices = std::ssize(shape_.matrices);
  const std::int64_t depth = std::max<std::int64_t>(passes_[0].segments * passes_[0].depth, 1);
  const std::int64_t sharers = divide_up(threads, matrices);
  const std::int64_t groups = rows < panels.columns ? std::min(sharers, panels.count()) : 1;
  b_stays_ = panels.columns / groups * depth <= cache_floats() / 3;

  const std::int64_t fitting = b_stays_ ? kPieceWork * panels.lanes / (depth * panels.width)
                                        : cache_floats() / 2 / (depth + panels.width);
  std::int64_t blocks = divide_up(rows, std::max(fitting, kRowUnit));
  if (sharers > 1 && (groups == 1 || panels.count() < 2 * sharers)) {
    blocks = std::min(round_up(blocks, groups == 1 ? sharers : divide_up(2 * sharers, groups)),
                      divide_up(rows, 6));
  }

  for (std::int64_t matrix = 0; matrix < matrices; ++matrix) {
    for (std::int64_t group = 0; group < groups; ++group) {
      for (std::int64_t block = 0; block < blocks; ++block) {
        const std::int64_t row = rows * block / blocks;
        for (std::int64_t panel = panels.count() * group / groups;
             panel < panels.count() * (group + 1) / groups; ++panel) {
          pieces_.push_back({matrix, row, rows * (block + 1) / blocks - row, panel});
        }
      }
    }
  }
}

const float* Product::panel_of(const float* b, const Pass& pass, const Piece& piece) const {
  const Panels& panels = b_.panels;
  return b + shape_.matrices[piece.matrix].b_index * panels.floats() +
         panels.offset(piece.panel, pass.first_segment * shape_.depth + pass.start);
}

/// The next panel or, once B is in the cache, a share of the next rows of A.
Upcoming Product::upcoming(const float* a, const float* b, const Pass& pass,
                           std::size_t index) const {
  if (index + 1 == pieces_.size()) return {};
  const Piece& piece = pieces_[index];
  const Piece& next = pieces_[index + 1];
  if (!b_stays_ || next.row == 0) {
    return {panel_of(b, pass, next), pass.segments * pass.depth * b_.panels.stride_of(next.panel)};
  }
  if (shape_.a_stride != pass.depth) return {};
  const std::int64_t share = piece.rows * pass.depth / b_.panels.count();
  return {a + (piece.row + piece.rows) * pass.depth + piece.panel * share, share};
}

void Product::run_piece(const Frame& frame, int thread, const float* a, const float* b,
                        const Pass& pass, std::size_t index) const {
  const Piece& piece = pieces_[index];
  const ProductShape::Matrix& matrix = shape_.matrices[piece.matrix];
  const Region region{matrix.row + piece.row, piece.rows,
                      matrix.column + piece.panel * b_.panels.width,
                      b_.panels.columns_in(piece.panel)};
  const bool is_last = &pass == &passes_.back();
  const Finish finish = epilogue_.finish(frame, region.row, region.column);
  a += matrix.a_offset;
  kernels_->multiply({
      .rows = region.rows,
      .columns = static_cast<int>(region.columns),
      .a = a + piece.row * shape_.a_stride + pass.start,
      .a_stride = shape_.a_stride,
      .row_offsets = shape_.row_offsets.empty() ? nullptr : &shape_.row_offsets[piece.row],
      .segment_offsets = &shape_.segment_offsets[pass.first_segment],
      .segments = pass.segments,
      .depth = pass.depth,
      .b = panel_of(b, pass, piece),
      .c = epilogue_.result(frame) + region.row * epilogue_.columns() + region.column,
      .c_stride = epilogue_.columns(),
      .accumulate = &pass != &passes_.front(),
      .cold_output = pass.segments * pass.depth >= 32,
      .finish = is_last ? finish : Finish{.bias = finish.bias},
      .upcoming = upcoming(a, b, pass, index),
  });
  if (is_last) epilogue_.complete(frame, thread, region);
}

void Product::run(const Frame& frame, const float* a) const {
  const float* b = b_.prepare(frame);
  for (const Pass& pass : passes_) {
    if (is_tiny_) {
      for (std::size_t i = 0; i < pieces_.size(); ++i) run_piece(frame, 0, a, b, pass, i);
      continue;
    }
    frame.pool.run(std::ssize(pieces_), [&](std::int64_t index, int thread) {
      run_piece(frame, thread, a, b, pass, index);
    });
  }
}

}  // namespace ingot::cpu
