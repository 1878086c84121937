// A model's local functions, which are inlined where they are called.
#pragma once

#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "ingot/error.h"
#include "onnx/model.h"

namespace ingot::onnx {

class Functions {
 public:
  explicit Functions(std::vector<Function> functions);
  /// The one that a node calls, or null.
  const Function* find(const Node& call) const;

 private:
  std::map<std::tuple<std::string, std::string, std::string>, Function> by_name_;
};

/// The function's nodes, with the call's attributes in place of references to them.
std::vector<Node> instantiate(const Function& function, const Node& call);

/// One for each operator that Ingot lacks, among the nodes, their graphs and the functions they
/// call. The first node has the index `first_index`.
std::vector<Diagnostic> find_unsupported(std::span<const Node> nodes, const Functions& functions,
                                         int first_index = 0);

}  // namespace ingot::onnx
