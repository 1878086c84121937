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

PanelProduct ProductShape::rows_from(const float* a, std::int64_t row) const {
  return {.a = a + row * a_stride,
          .a_stride = a_stride,
          .row_offsets = row_offsets.empty() ? nullptr : &row_offsets[row],
          .segment_offsets = segment_offsets.data(),
          .segments = std::ssize(segment_offsets),
          .depth = depth};
}

int panel_sharers(const Compiler& compiler, const Extents& output) {
  return count_of(output, 0, output.size() - 1) < output.back() ? compiler.threads() : 1;
}

Product::Product(Binder& binder, const plan::Step& step, ProductShape shape,
                 const PackedOperand::Bound& b)
    : Product(binder,
              Epilogue(binder, step,
                       b.format.is_integer() ? kIntegerProduct : Absorbs{.residual = true}),
              std::move(shape), b) {}

Product::Product(Binder& binder, Epilogue epilogue, ProductShape shape, PackedOperand::Bound b)
    : multiply_(b.format.kernel(binder.target()).multiply),
      shape_(std::move(shape)),
      b_(std::move(b)),
      surveyor_(binder, shape_, b_.format),
      epilogue_(std::move(epilogue)) {
  const std::int64_t work =
      std::ssize(shape_.matrices) * std::max<std::int64_t>(shape_.rows, 4) * b_.panels.floats();
  if (shape_.rows == 0 || shape_.matrices.empty()) return;
  if (work / b_.panels.lanes >= kLeastSharedWork) threads_ = binder.threads();
  // A panel and the next one share the cache with the rows of A. With few rows, a panel is read
  // once.
  const bool one_pass = shape_.rows <= 8 || b_.format.is_integer();
  plan_passes(one_pass ? std::ssize(shape_.segment_offsets) * shape_.depth
                       : cache_floats() / 6 / b_.panels.width());
  plan_pieces(threads_);
  if (!epilogue_.has_result()) {
    tile_ =
        binder.local_floats(std::ranges::max(pieces_, {}, &Piece::rows).rows * b_.panels.width());
  }
  for (int thread = threads_ - 1; thread >= 0; --thread) {
    const std::int64_t begin = ThreadPool::share_start(std::ssize(pieces_), thread, threads_);
    const std::int64_t end = ThreadPool::share_start(std::ssize(pieces_), thread + 1, threads_);
    pieces_[end - 1].last_of = thread;
    for (std::int64_t i = begin; i < std::min(end, begin + b_.panels.count); ++i)
      pieces_[i].is_early = true;
  }
  for (int thread = 0; b_.constant != nullptr && thread < threads_; ++thread)
    binder.reads_first(first_reads(thread));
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
  const std::int64_t groups = rows < panels.columns ? std::min(sharers, panels.count) : 1;
  b_stays_ = panels.columns / groups * depth <= cache_floats() / 3;

  const std::int64_t fitting = b_stays_ ? kPieceWork * panels.lanes / (depth * panels.width())
                                        : cache_floats() / 2 / (depth + panels.width());
  // A piece that the epilogue reads back should still be in the nearest cache.
  const std::int64_t tallest = b_stays_ && !epilogue_.has_result() ? 4 * kRowUnit : rows;
  std::int64_t blocks = divide_up(rows, std::max(std::min(fitting, tallest), kRowUnit));
  if (sharers > 1 && (groups == 1 || panels.count < 2 * sharers)) {
    blocks = std::min(round_up(blocks, groups == 1 ? sharers : divide_up(2 * sharers, groups)),
                      divide_up(rows, 6));
  }

  for (std::int64_t matrix = 0; matrix < matrices; ++matrix) {
    for (std::int64_t group = 0; group < groups; ++group) {
      for (std::int64_t block = 0; block < blocks; ++block) {
        const std::int64_t row = rows * block / blocks;
        for (std::int64_t panel = panels.count * group / groups;
             panel < panels.count * (group + 1) / groups; ++panel) {
          pieces_.push_back({matrix, row, rows * (block + 1) / blocks - row, panel});
        }
      }
    }
  }
}

Upcoming Product::panel_of(const float* b, const Pass& pass, const Piece& piece) const {
  const Panels& panels = b_.panels;
  const std::int64_t stride = panels.stride_of(piece.panel);
  return {b + shape_.matrices[piece.matrix].b_index * panels.floats() + panels.offset(piece.panel) +
              (pass.first_segment * shape_.depth + pass.start) * stride,
          std::min(pass.segments * pass.depth, panels.depth) * stride};
}

Upcoming Product::first_reads(int thread) const {
  const std::int64_t index = ThreadPool::share_start(std::ssize(pieces_), thread, threads_);
  return index < std::ssize(pieces_) ? panel_of(b_.constant, passes_[0], pieces_[index])
                                     : Upcoming{};
}

/// The panel that the thread reads next or, once B is in the cache, part of the next rows of A.
Upcoming Product::upcoming(const Frame& frame, const float* a, const float* b, const Pass& pass,
                           std::size_t index) const {
  const Piece& piece = pieces_[index];
  if (piece.last_of >= 0) {
    if (&pass == &passes_.back()) return frame.next_reads(piece.last_of);
    const std::int64_t first =
        ThreadPool::share_start(std::ssize(pieces_), piece.last_of, threads_);
    return panel_of(b, *(&pass + 1), pieces_[first]);
  }
  const Piece& next = pieces_[index + 1];
  if (!b_stays_ || next.row == 0 || (piece.is_early && next.row == piece.row))
    return panel_of(b, pass, next);
  const std::int64_t end = piece.row + piece.rows;
  if (end == shape_.rows || shape_.matrices.size() > 1) return {};
  const auto start_of = [&](std::int64_t row) {
    return shape_.row_offsets.empty() ? row * shape_.a_stride : shape_.row_offsets[row];
  };
  const std::int64_t span = start_of(std::min(end + piece.rows, shape_.rows - 1)) - start_of(end);
  if (span > piece.rows * pass.segments * pass.depth) return {};
  // The earlier segments of a window were the later ones of the windows above it.
  const std::int64_t last = shape_.segment_offsets[pass.first_segment + pass.segments - 1];
  const std::int64_t share = span / b_.panels.count;
  return {a + start_of(end) + last + piece.panel * share, share};
}

/// `product` comes with the rows of A and what is upcoming.
void Product::run_piece(const Frame& frame, int thread, PanelProduct product, const float* b,
                        const Pass& pass, const Piece& piece) const {
  const ProductShape::Matrix& matrix = shape_.matrices[piece.matrix];
  const Region region{matrix.row + piece.row, piece.rows,
                      matrix.column + b_.panels.first_column(piece.panel),
                      b_.panels.columns_in(piece.panel)};
  const bool is_last = &pass == &passes_.back();
  const Finish finish = epilogue_.finish(frame, region.row, region.column);
  product.rows = region.rows;
  product.columns = static_cast<int>(region.columns);
  product.a += matrix.a_offset + pass.start;
  product.segment_offsets += pass.first_segment;
  product.segments = pass.segments;
  product.depth = pass.depth;
  product.b = panel_of(b, pass, piece).data;
  if (b_.format.shifts_a) product.first_sums = product.b + panel_of(b, pass, piece).floats;
  product.c_stride = tile_ ? region.columns : epilogue_.columns();
  product.c = tile_ ? frame.data(*tile_, thread)
                    : epilogue_.result(frame) + region.row * product.c_stride + region.column;
  product.accumulate = &pass != &passes_.front();
  product.cold_output = !tile_ && pass.segments * pass.depth >= 32;
  product.finish = is_last ? finish : Finish{.bias = finish.bias};
  product.read_next = product.finish.residual;
  product.read_next_stride = finish.residual_stride;
  multiply_(product);
  if (is_last) epilogue_.complete(frame, thread, region, tile_ ? product.c : nullptr);
}

void Product::run(const Frame& frame, const float* a) const {
  const float* b = b_.prepare(frame);
  const Survey survey = surveyor_.run(frame, a);
  for (const Pass& pass : passes_) {
    const auto run_one = [&](std::int64_t index, int thread) {
      PanelProduct product = shape_.rows_from(a, pieces_[index].row);
      product.survey = survey;
      product.upcoming = upcoming(frame, a, b, pass, index);
      run_piece(frame, thread, product, b, pass, pieces_[index]);
    };
    if (threads_ > 1) {
      frame.pool.run(std::ssize(pieces_), run_one);
    } else {
      for (std::int64_t index = 0; index < std::ssize(pieces_); ++index) run_one(index, 0);
    }
  }
}

void Product::run_rows(const Frame& frame, int thread, const float* a, std::int64_t row,
                       std::int64_t rows, Upcoming afterwards) const {
  PanelProduct product = shape_.rows_from(a, 0);
  for (const Pass& pass : passes_) {
    for (std::int64_t panel = 0; panel < b_.panels.count; ++panel) {
      product.upcoming = panel + 1 < b_.panels.count
                             ? panel_of(b_.constant, pass, {.panel = panel + 1})
                             : afterwards;
      run_piece(frame, thread, product, b_.constant, pass, {0, row, rows, panel});
    }
  }
}

}  // namespace ingot::cpu
