// Helpers for code that rewrites a model as ONNX.
#pragma once

#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "onnx/model.h"

namespace ingot::onnx {

std::int64_t integer_attribute(const Node& node, std::string_view name, std::int64_t fallback);

/// Makes names that no value or node has, in a graph or in those inside it.
class Names {
 public:
  explicit Names(const Graph& graph);
  std::string fresh(const std::string& wanted);

 private:
  std::unordered_set<std::string> taken_;
};

/// Removes those of the values that nothing reads, and then whatever only they needed.
void remove_unused(Graph& graph, std::vector<std::string> values);

/// Replaces the file in one step. Past 1 GiB, weights go to `path` + ".data".
void save_model(const Model& model, const std::string& path);

/// The same model in opset 13, if it is older. Refuses the few operators that it cannot carry over.
Model with_opset_13(Model model);

}  // namespace ingot::onnx
