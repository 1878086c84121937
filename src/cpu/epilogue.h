// Splits a step's epilogue in two: the start, which its kernel applies in registers, and the rest,
// which runs over each region while that is still in the cache.
#pragma once

#include <optional>
#include <utility>

#include "cpu/compiler.h"
#include "cpu/simd/finish.h"
#include "cpu/simd/integers.h"
#include "cpu/tile_program.h"

namespace ingot::cpu {

/// What a kernel can apply.
struct Absorbs {
  /// At least a bias and a clamp.
  bool anything = true;
  bool gain = false;
  bool residual = false;
  /// Its sums are int32.
  bool integers = false;
  /// It keeps results in its own memory, unless they can be finished in the output.
  bool own_tiles = false;
};

inline constexpr Absorbs kIntegerProduct{
    .gain = true, .residual = true, .integers = true, .own_tiles = true};

/// Whether a product of integers gives float32, and leaves nothing to do after its kernel.
bool ends_in_registers(const plan::Step& step, const Compiler& compiler);
/// Whether the epilogue reads nothing but a bias, and gives float32.
bool is_bias_and_activation(const plan::Step& step);

class Epilogue {
 public:
  Epilogue(Binder& binder, const plan::Step& step, Absorbs absorbs);
  /// None, for a product that is only a part of its step.
  explicit Epilogue(View result) : result_(std::move(result)) {}

  /// For results that the kernel keeps in its own memory, and finishes with `complete_at`. The step
  /// must be `is_bias_and_activation`.
  Epilogue(Binder& binder, const plan::Step& step, std::int64_t row_stride);

  /// Whether the kernel does it all, from nothing but single rows.
  bool is_complete() const { return !rest_ && !requantizer_ && !residual_; }
  bool has_result() const { return has_result_; }
  /// Where the kernel writes: dense 32-bit values, in the output's shape.
  float* result(const Frame& frame) const { return frame.data(result_); }
  std::int64_t columns() const { return result_.shape.back(); }
  Finish finish(const Frame& frame, std::int64_t row, std::int64_t column) const;
  /// Without `result`, `values` holds those of the region, dense.
  void complete(const Frame& frame, int thread, const Region& region,
                const float* values = nullptr) const;

  void complete_at(Frame frame, int thread, float* data, std::int64_t rows,
                   std::int64_t columns) const;

 private:
  /// An operand with contiguous values along the columns, and one stride between all rows.
  struct Matrix {
    View view;
    std::int64_t row_stride = 0;
  };

  struct Requantizer {
    void (*kernel)(const Requantize& numbers, const TileOperands& tile);
    Requantize numbers;
    std::optional<Matrix> residual;
    View output;
  };

  std::optional<Requantizer> as_requantizer(const Binder& binder, const plan::Step& step,
                                            const ir::Program& rest) const;
  std::optional<Matrix> as_matrix(const Binder& binder, const plan::Step& step,
                                  const ir::Instruction& instruction) const;
  /// Returns the instruction whose value the kernel then computes, or -1 if there is none.
  int absorb(const Binder& binder, const plan::Step& step, Absorbs absorbs);

  View result_;
  bool has_result_ = true;
  std::optional<Matrix> offsets_;
  std::optional<Matrix> gain_;
  std::optional<Matrix> bias_;
  std::optional<Matrix> residual_;
  /// All but the pointers.
  Finish numbers_;
  /// At most one of the two.
  std::optional<Requantizer> requantizer_;
  std::optional<TileProgram> rest_;
};

}  // namespace ingot::cpu
