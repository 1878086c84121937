// Lays out the right-hand side of a product in panels, each a few vectors wide and as deep as the
// sum, so that the micro-kernel reads it from start to end.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "cpu/compiler.h"

namespace ingot::cpu {

/// How a matrix is cut into panels. The last may be narrower; each is padded to whole vectors.
struct Panels {
  /// Chooses a width that wastes little, and that `threads` can share evenly.
  Panels(Target target, std::int64_t depth, std::int64_t columns, int threads);

  std::int64_t count() const { return divide_up(columns, width); }
  std::int64_t columns_in(std::int64_t panel) const {
    return std::min(width, columns - panel * width);
  }
  std::int64_t stride_of(std::int64_t panel) const {
    return (columns_in(panel) + lanes - 1) & -lanes;
  }
  /// The offset of row `k` of a panel.
  std::int64_t offset(std::int64_t panel, std::int64_t k = 0) const {
    return panel * width * depth + k * stride_of(panel);
  }
  std::int64_t floats() const { return checked_mul(round_up(columns, lanes), depth); }

  std::int64_t depth;
  std::int64_t columns;
  std::int64_t lanes;
  std::int64_t width;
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
};

/// An operand in packed form: made once if it is constant, and otherwise in each run.
class PackedOperand {
 public:
  using Describe = std::function<Packing(const View&)>;

  PackedOperand(Compiler& compiler, const plan::Operand& operand, Describe describe);

  struct Bound {
    Panels panels;
    std::function<const float*(const Frame&)> prepare;
  };
  Bound bind(Binder& binder) const;
  bool is_constant() const { return constant_ != nullptr; }

 private:
  const plan::Operand* operand_;
  Describe describe_;
  const float* constant_ = nullptr;
};

}  // namespace ingot::cpu
