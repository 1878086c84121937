// Evaluates shape arithmetic while a model is imported. It works on primitives, so no operator has
// code of its own for it.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "onnx/expr.h"
#include "onnx/symbolic_program.h"

namespace ingot::onnx {

/// The elements of a small tensor: numbers if they are all constant, else expressions.
struct Known {
  Tensor tensor;
  std::vector<Ratio> ratios;
};

/// Remembers values by address, so they must outlive it.
class KnownValues {
 public:
  /// Sizes read from data are clamped to this magnitude, so that sums of them cannot overflow.
  static constexpr std::int64_t kLargestSize = std::int64_t{1} << 48;

  /// The elements of a small tensor, if they depend on no input or symbol.
  std::optional<Tensor> constant(const ir::Value* value);
  /// The elements of a small integer or bool tensor, if they do not depend on data.
  std::optional<std::vector<Dim>> sizes(const ir::Value* value);
  /// The elements of an integer tensor. Those that depend on data are read when the model runs.
  std::vector<Dim> read(Expr integers);
  /// A Constant or Sizes in the builder's graph with the same elements, or null.
  ir::Value* materialize(const ir::Value* value, ir::Builder& builder);

 private:
  /// Whether it comes from small constants and sizes alone.
  bool is_derivable(const ir::Value* value);
  const std::optional<Known>& find(const ir::Value* value);
  void evaluate(const ir::Node& node);
  std::vector<Dim> read_parts(Expr integers, int depth);

  std::unordered_map<const ir::Value*, bool> derivable_;
  std::unordered_map<const ir::Value*, std::optional<Known>> known_;
  std::unordered_map<const ir::Value*, std::vector<Dim>> read_;
};

}  // namespace ingot::onnx
