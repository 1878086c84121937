// A network as the ONNX model that the reader would yield.
#pragma once

#include <optional>

#include "engine/network/definition.h"
#include "engine/network/nodes.h"
#include "engine/network/placement.h"

namespace ingot::network {

onnx::Model to_model(const Definition& network, std::optional<int> line);

class Exporter {
 public:
  Exporter(const Definition& network, std::optional<int> line);
  onnx::Model run();

 private:
  using Nodes = std::vector<onnx::Node>;

  /// Empty for kNone.
  std::string name_of(int value) const { return value == kNone ? "" : names_[value]; }
  std::string input_of(int layer, int index = 0) const;
  /// As much of the value's type as ONNX can declare.
  onnx::Type type_of(int value) const;
  void write_scope(int scope, Nodes& nodes);
  void write_layer(int index, Nodes& nodes);
  void write_conditional(int index, const NodeWriter& writer);
  /// A graph's output must be made inside it.
  void add_result(onnx::Graph& graph, const NodeWriter& writer, const std::string& name,
                  onnx::Type type) const;

  // export_loop.cpp

  void write_loop(int index, const NodeWriter& writer);
  /// Empty if only the condition ends the loop.
  std::string write_trip_limit(const Control& loop, const NodeWriter& writer) const;
  std::string as_scalar(const std::string& name, int value, const NodeWriter& writer) const;
  /// Whether the loop makes this trip, whose recurrences are the `which` inputs of their layers.
  std::string write_test(const Control& loop, const Nodes& test, const std::string& trip_input,
                         const std::string& trip, int which, const std::string& limit,
                         const NodeWriter& writer) const;
  void write_loop_output(int index, const NodeWriter& writer) const;

  const Definition& network_;
  std::optional<int> line_;
  std::vector<std::vector<Vertex>> scopes_;
  /// By value.
  std::vector<std::string> names_;
  /// By the layer of a recurrence or a stack: the Loop node's output for it.
  std::unordered_map<int, std::string> loop_results_;
  ModelParts parts_;
  std::vector<Diagnostic> unset_weights_;
};

// rnn.cpp

/// One for each gate that lacks any of its weights.
std::vector<Diagnostic> unset_weights(const RnnData& rnn);
/// Takes the names of the layer's inputs and outputs.
void write_rnn(const RnnData& rnn, const std::vector<std::string>& inputs,
               const std::vector<std::string>& outputs, const NodeWriter& writer);

}  // namespace ingot::network
