// Small graphs that between them reach every GPU kernel, at awkward sizes.
#pragma once

#include <functional>
#include <ostream>
#include <string>
#include <vector>

#include "ingot/device.h"
#include "ir/builder.h"

namespace ingot::cuda {

/// A graph whose sizes may use one symbol, `n`.
class Sketch {
 public:
  explicit Sketch(DType dtype);

  ir::Value* input(const Shape& shape) { return input(dtype, shape, -1, 1); }
  ir::Value* input(DType type, const Shape& shape, double least, double most);
  ir::Value* weight(const std::vector<std::int64_t>& shape, double scale = 1);
  void output(ir::Value* value) { graph.outputs.push_back(value); }
  std::vector<Tensor> random_inputs(std::int64_t n_value) const;

  DType dtype;
  ir::Graph graph;
  ir::Builder b{graph};
  Dim n;

 private:
  std::vector<std::pair<double, double>> ranges_;
  std::uint64_t seed_ = 100;
};

struct Case {
  std::string name;
  DType dtype;
  std::function<void(Sketch&)> draw;
  /// The values of `n` to run with. The first is tuned for.
  std::vector<std::int64_t> sizes = {1};
  Precision precision = Precision::kFp32;

  double tolerance() const;
};

const std::vector<Case>& cases();
inline std::ostream& operator<<(std::ostream& out, const Case& test) { return out << test.name; }

}  // namespace ingot::cuda
