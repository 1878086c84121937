// Cuts a product into pieces that fit a core's cache, and shares them among the threads. A matrix
// product and a convolution differ only in where they find the rows of A.
#pragma once

#include <optional>
#include <vector>

#include "cpu/epilogue.h"
#include "cpu/packing.h"
#include "cpu/simd/gemm.h"
#include "cpu/surveyor.h"

namespace ingot::cpu {

struct ProductShape {
  /// One product of a batch, or one group of a convolution.
  struct Matrix {
    std::int64_t a_offset = 0;
    /// Among the packed matrices.
    std::int64_t b_index = 0;
    /// Its corner in the output.
    std::int64_t row = 0;
    std::int64_t column = 0;
  };
  std::vector<Matrix> matrices;

  /// Of each matrix. The other fields are as in PanelProduct; `row_offsets` may be empty.
  std::int64_t rows = 0;
  std::int64_t a_stride = 0;
  Extents row_offsets;
  Extents segment_offsets = {0};
  std::int64_t depth = 0;

  /// Takes the rows from the first `axes` axes of an array.
  void set_rows(const Extents& shape, const Extents& strides, std::size_t axes);
  /// Fills in what a product needs to know of A.
  PanelProduct rows_from(const float* a, std::int64_t row) const;
};

/// How many threads will share the panels of a product with such an output.
int panel_sharers(const Compiler& compiler, const Extents& output);

class Product {
 public:
  Product(Binder& binder, const plan::Step& step, ProductShape shape,
          const PackedOperand::Bound& b);

  Product(Binder& binder, Epilogue epilogue, ProductShape shape, PackedOperand::Bound b);
  void run(const Frame& frame, const float* a) const;

  /// Some rows of a single product by a constant, on this thread. `a` is at the first of them.
  void run_rows(const Frame& frame, int thread, const float* a, std::int64_t row, std::int64_t rows,
                Upcoming afterwards) const;
  Upcoming first_reads(int thread) const;

 private:
  /// A stretch of the sum. Each is finished for the whole output before the next starts.
  struct Pass {
    std::int64_t first_segment = 0;
    std::int64_t segments = 1;
    std::int64_t start = 0;
    std::int64_t depth = 0;
  };

  /// Some rows of one matrix, times one panel.
  struct Piece {
    std::int64_t matrix = 0;
    std::int64_t row = 0;
    std::int64_t rows = 0;
    std::int64_t panel = 0;
    /// The thread whose share of the pieces ends here, or -1.
    int last_of = -1;
    /// Among the first of a share, for which B is not yet in the cache.
    bool is_early = false;
  };

  void plan_passes(std::int64_t deepest);
  void plan_pieces(int threads);
  Upcoming panel_of(const float* b, const Pass& pass, const Piece& piece) const;
  Upcoming upcoming(const Frame& frame, const float* a, const float* b, const Pass& pass,
                    std::size_t index) const;
  void run_piece(const Frame& frame, int thread, PanelProduct product, const float* b,
                 const Pass& pass, const Piece& piece) const;

  void (*multiply_)(const PanelProduct& product);
  ProductShape shape_;
  PackedOperand::Bound b_;
  Surveyor surveyor_;
  Epilogue epilogue_;
  std::vector<Pass> passes_;
  std::vector<Piece> pieces_;
  /// All of B stays in the cache while a thread goes down the rows.
  bool b_stays_ = false;
  /// Where a piece goes, if the epilogue does not work in place.
  std::optional<Local> tile_;
  /// One for a tiny product.
  int threads_ = 1;
};

}  // namespace ingot::cpu
