// Lays out the right-hand side of a product in panels, each a few vectors wide and as deep as the
// sum, so that the micro-kernel reads it from start to end.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "cpu/compiler.h"
#include "cpu/words.h"

namespace ingot::cpu {

/// Shorter runs of a window are listed element by element.
inline constexpr std::int64_t kShortestSegment = 16;

/// How a matrix is cut into panels of whole vectors, whose widths differ by at most one vector.
struct Panels {
  /// As few as the micro-kernel allows, or a few more so that `sharers` threads get equal shares.
  Panels(const GemmKernel& kernel, std::int64_t depth, std::int64_t columns, int sharers);
  /// For floats.
  Panels(Target target, std::int64_t depth, std::int64_t columns, int sharers)
      : Panels(gemm_kernel(target), depth, columns, sharers) {}

  /// Also for the end of the last panel, padding included.
  std::int64_t first_column(std::int64_t panel) const { return vectors * panel / count * lanes; }
  std::int64_t stride_of(std::int64_t panel) const {
    return first_column(panel + 1) - first_column(panel);
  }
  std::int64_t columns_in(std::int64_t panel) const {
    return std::min(first_column(panel + 1), columns) - first_column(panel);
  }
  /// The widest stride.
  std::int64_t width() const { return count == 0 ? lanes : divide_up(vectors, count) * lanes; }
  std::int64_t offset(std::int64_t panel) const { return first_column(panel) * depth; }
  std::int64_t floats() const { return checked_mul(vectors * lanes, depth); }

  std::int64_t depth;
  std::int64_t columns;
  std::int64_t lanes;
  std::int64_t vectors;
  std::int64_t count;
};

/// A strided matrix to pack.
struct MatrixSource {
  std::int64_t offset = 0;
  std::int64_t depth_stride = 0;
  std::int64_t column_stride = 0;
};

/// `packed` is the start of the whole matrix.
void pack_panel(Target target, const Panels& panels, std::int64_t panel, const float* data,
                const MatrixSource& source, float* packed);

/// Matrices of one size, packed one after another.
struct Packing {
  Panels panels;
  std::vector<MatrixSource> matrices;
  WordFormat format;
  /// For integers: the sum is made of `runs` runs of `run` elements, each starting a new word.
  std::int64_t runs = 0;
  std::int64_t run = 0;
};

/// Without its matrices, whose sums are `runs` runs of `run` elements.
Packing packing_for(Target target, WordFormat format, std::int64_t runs, std::int64_t run,
                    std::int64_t columns, int sharers);

/// An operand in packed form: made once if it is constant, and otherwise in each run.
class PackedOperand {
 public:
  using Describe = std::function<Packing(const View&)>;

  PackedOperand(Compiler& compiler, const plan::Operand& operand, Describe describe);

  struct Bound {
    const float* prepare(const Frame& frame) const {
      return constant != nullptr ? constant : pack(frame);
    }
    /// Of a constant's first matrix.
    Upcoming panel(std::int64_t index) const {
      return {constant + panels.offset(index), panels.depth * panels.stride_of(index)};
    }

    Panels panels;
    WordFormat format;
    /// One of the two is null.
    const float* constant = nullptr;
    std::function<const float*(const Frame&)> pack;
  };
  Bound bind(Binder& binder) const;
  bool is_constant() const { return constant_ != nullptr; }

 private:
  const plan::Operand* operand_;
  Describe describe_;
  const float* constant_ = nullptr;
};

}  // namespace ingot::cpu
