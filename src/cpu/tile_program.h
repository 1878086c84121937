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
  void run(const Frame& frame, int thread, const Region& region) const;

 private:
  /// One value in every lane of the widest vector.
  struct Constant {
    std::array<float, 16> reals;
    std::int64_t integer;
  };

  struct Operation {
    enum class Kind : std::uint8_t { kConstant, kLoad, kIndex, kFetch, kCast, kApply };
    Kind kind = Kind::kApply;
    DType type = DType::kFloat32;
    /// What registers hold it as: float32 or int64.
    DType held = DType::kFloat32;
    std::vector<int> args;
    /// Among the constants, the walk's arrays or the fetched views.
    int source = 0;
    TileOp apply = nullptr;
    bool zero_outside = false;
    int reg = 0;
  };

  /// One thread's memory.
  struct Workspace {
    const Frame& frame;
    TileSource* values;
    std::byte* registers;
  };

  Operation translate(const Binder& binder, const plan::Step& step, const ir::Program& program,
                      const ir::Instruction& instruction, const View& result);
  int assign_registers();

  void run_tile(const Workspace& work, const Region& tile) const;
  TileSource evaluate(const Workspace& work, const Operation& operation, const Region& tile) const;
  void apply(const Workspace& work, const Operation& operation, const Region& tile, void* out,
             std::int64_t out_stride) const;
  void fetch(const Workspace& work, const Operation& operation, const Region& tile,
             std::byte* out) const;
  void convert(const Workspace& work, DType from_type, Tile from, DType to_type, const Tile& to,
               const Region& tile) const;
  Tile array_tile(const Frame& frame, int array, const Region& tile) const;

  Target target_;
  std::vector<Operation> operations_;
  std::vector<Constant> constants_;
  /// The output, then what is loaded. An index is an array with strides and no memory.
  std::vector<View> arrays_;
  std::vector<View> fetched_;
  Walk walk_;
  std::int64_t cycles_ = 0;
  Local values_;
  Local registers_;
};

}  // namespace ingot::cpu
