// A graph with seeded inputs, run on every target beside the reference evaluator.
#pragma once

#include <string>
#include <vector>

#include "cpu/backend.h"
#include "ir/builder.h"
#include "support/tensors.h"

namespace ingot::cpu {

/// INGOT_QUICK_TESTS is for the sanitised build, whose kernels are a hundred times slower: each
/// case then runs once, on the best target.
bool is_quick();
std::vector<Target> tested_targets();

using Sizes = std::vector<std::int64_t>;
using ir::Op;
using ir::Value;

class Case {
 public:
  Value* input(Tensor tensor);
  Value* input(Sizes shape, DType dtype = DType::kFloat32, double least = -1, double most = 1);
  Value* weight(Sizes shape, double scale = 1, DType dtype = DType::kFloat32);
  Value* number(double value) { return b.scalar(DType::kFloat32, value); }
  Value* plus_bias(Value* x);
  Value* clamp(Value* x, double least, double most);

  /// On each target, with one thread and with three. Every step must be the back end's own.
  void check(std::vector<Value*> outputs, double tolerance = 2e-6);
  std::vector<Tensor> run(std::vector<Value*> outputs, Target target = default_target());
  /// The tactics of the last check's steps, on the best target.
  const std::string& tactics() const { return tactics_; }

  ir::Graph graph;
  ir::Builder b{graph};
  std::vector<Tensor> inputs;

 private:
  std::uint64_t seed_ = 0;
  std::string tactics_;
};

ir::Window window_of(Sizes size, Sizes strides, Sizes before, Sizes after, Sizes dilations = {});

}  // namespace ingot::cpu
