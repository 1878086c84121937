// Lowers ONNX nodes to the graph of primitives, inferring types and shapes on the way.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "onnx/model.h"

namespace ingot::onnx {

struct TensorInfo {
  std::string name;
  DType dtype = DType::kFloat32;
  /// An input's axes are constants or whole symbols; inputs may share a symbol.
  Shape shape;
};

struct ImportedModel {
  std::unique_ptr<ir::Graph> graph;
  /// One for each of the graph's inputs and outputs, in order.
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// The model's inputs that have a default and that became constants. Importing the model again
  /// with some of them `overridden` gives a graph that takes those.
  std::vector<TensorInfo> optional_inputs;
};

/// Throws one `Error` for all the unsupported operators; otherwise each diagnostic names its node.
/// `overridden` also holds the marks of onnx/containers.h.
ImportedModel import_model(const Model& model, const std::set<std::string>& overridden = {});

/// Builds a graph one node at a time. A call that throws leaves the importer usable.
class Importer {
 public:
  explicit Importer(Opsets opsets, std::vector<Function> functions = {});
  Importer(Importer&&) noexcept;
  Importer& operator=(Importer&&) noexcept;
  ~Importer();

  /// Axes of the same name share a symbol.
  void add_input(const ValueInfo& input);
  void add_initializer(const TensorPtr& tensor);
  /// Its inputs must have been defined. `index` is what diagnostics call it.
  void add_node(const Node& node, int index);
  void add_output(const ValueInfo& output);

  /// For inference only: an input of any shape, after which the importer cannot be finished.
  void add_placeholder(const std::string& name, DType dtype, Shape shape);
  Dim new_size(std::string name, Interval bounds = {});

  TensorInfo describe(const std::string& name) const;
  /// The elements of a small integer tensor, if they do not depend on data.
  std::optional<std::vector<Dim>> known_sizes(const std::string& name) const;
  ImportedModel finish() &&;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct SupportedOperator {
  std::string family;
  std::string domain;
  std::string name;
  std::int64_t first_opset = 1;
  /// What Ingot lacks of it, if anything.
  std::string limits;
};

std::vector<SupportedOperator> supported_operators();

}  // namespace ingot::onnx
