// Runs a scalar program one instruction at a time, over tiles that stay in the first-level cache.
#pragma once

#include <array>
#include <vector>

#include "cpu/simd/elementwise.h"
#include "cpu/tiles.h"

namespace ingot::cpu {

class TileProgram {
 public:
  static bool supports(const ir::Program& program);

  /// `program` reads the inputs of `step`, and `result` for kResult.
  TileProgram(Binder& binder, const plan::Step& step, const ir::Program& program,
              const View& result, const View& output, Walk::Order order);

  /// All of the output.
  void operator()(const Frame& frame) const;
  /// `results`, if given, holds what kResult reads for just this region, dense.
  void run(const Frame& frame, int thread, const Region& region,
           const void* results = nullptr) const;

 private:
  /// One value in every lane of the widest vector.
  struct Constant {
    std::array<std::uint32_t, 16> words;
    std::int64_t wide;
  };

  struct Operation {
    enum class Kind : std::uint8_t { kUnused, kConstant, kLoad, kIndex, kFetch, kCast, kApply };
    Kind kind = Kind::kApply;
    DType type = DType::kFloat32;
    /// What its register holds: float32, int32 or int64, or bytes for a fused operation.
    DType held = DType::kFloat32;
    std::vector<int> args;
    /// Among the constants, the walk's arrays or the fetched views.
    int source = 0;
    TileOp apply = nullptr;
    bool zero_outside = false;
    /// What does not vary is computed for one row, or for one vector of columns.
    bool varies_down = false;
    bool varies_across = false;
    int reg = 0;
  };

  /// One thread's memory.
  struct Workspace {
    const Frame& frame;
    TileSource* values;
    std::byte* registers;
    const void* results;
    Region region;
  };

  Operation translate(const Binder& binder, const plan::Step& step, const ir::Program& program,
                      const ir::Instruction& instruction, const View& result);

  void fuse_dequantize(const ir::Program& program, int index);
  void fuse_quantize(const ir::Program& program);
  void find_variation();
  int assign_registers();

  void run_tile(const Workspace& work, const Region& tile) const;
  TileSource evaluate(const Workspace& work, const Operation& operation, Region tile) const;
  void apply(const Workspace& work, const Operation& operation, const Region& tile, void* out,
             std::int64_t out_stride) const;
  void fetch(const Workspace& work, const Operation& operation, const Region& tile,
             std::byte* out) const;
  void convert(const Workspace& work, DType from_type, Tile from, DType to_type, const Tile& to,
               const Region& tile) const;
  Tile array_tile(const Workspace& work, int array, const Region& tile) const;

  Target target_;
  std::vector<Operation> operations_;
  std::vector<Constant> constants_;
  /// The output, then what is loaded. An index is an array with strides and no memory.
  std::vector<View> arrays_;
  std::vector<View> fetched_;
  /// Those that stand for kResult.
  std::vector<int> result_arrays_;
  Walk walk_;
  std::int64_t cycles_ = 0;
  Local values_;
  Local registers_;
};

}  // namespace ingot::cpu
