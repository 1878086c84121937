// What the handles to one network share: a flat list of layers, as they were added. An importer
// infers each one's types on the way; which branch or loop it is in is found only on export.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/fail.h"
#include "ingot/network.h"
#include "onnx/importer.h"

namespace ingot::network {

constexpr int kNone = -1;

struct Value {
  std::string name;
  /// The importer's name for it, which never changes. Empty if its type could not be inferred.
  std::string key;
  /// kNone for an input.
  int layer = kNone;
};

/// Each comment gives the layer's inputs.
enum class LayerKind : std::uint8_t {
  kOperator,
  kConstant,
  kCondition,          ///< (condition)
  kConditionalInput,   ///< (tensor)
  kConditionalOutput,  ///< (if true, if false)
  kTripLimit,          ///< (count or condition)
  kIterator,           ///< (tensor)
  kRecurrence,         ///< (initial, next)
  kLoopOutput,         ///< (tensor, optional length)
  kRnn,                ///< (x, optional hidden state, cell state and sequence lengths)
};

struct RnnData {
  /// Without its tensors, which would keep the network alive for ever.
  RnnOptions options;
  std::int64_t features = 0;
  /// By layer, direction and gate, in ONNX's order.
  std::vector<GateWeights> gates;
};

struct LayerData {
  LayerKind kind = LayerKind::kOperator;
  std::string name;
  /// Values, or kNone for one that is left out.
  std::vector<int> inputs;
  std::vector<int> outputs;

  /// An operator, without its name, inputs or outputs.
  onnx::Node node;
  /// The values that the node's graphs use, by their names there.
  std::map<std::string, int> captures;
  onnx::TensorPtr constant;
  std::shared_ptr<RnnData> rnn;

  /// The conditional or loop whose boundary it is.
  int control = kNone;
  int axis = 0;
  bool reverse = false;
  /// A loop's output of a last value: the recurrence's layer.
  int recurrence = kNone;
};

/// A conditional or a loop. Its members are layers.
struct Control {
  bool is_loop = false;
  std::string name;
  int condition = kNone;
  int count = kNone;
  std::vector<int> iterators;
  std::vector<int> recurrences;
  std::vector<int> outputs;
  /// An output's shape already counts on the number of trips.
  bool trips_are_used = false;
};

/// An input or an output of the network.
struct Port {
  std::string name;
  int value = kNone;
};

struct Input {
  int value = kNone;
  onnx::Type type;
};

class Definition : public std::enable_shared_from_this<Definition> {
 public:
  /// `header` gives all but the graph. Unless `keeps_opset`, operators may raise it.
  Definition(std::optional<int> line, onnx::Model header, bool keeps_opset);

  int add_input(const std::string& name, onnx::Type type);
  int add_constant(const onnx::TensorPtr& tensor);
  /// Infers its outputs' types, unless told not to. Empty names leave outputs out.
  int add_operator(LayerData layer, const std::vector<std::string>& output_names,
                   bool infer = true);
  /// Returns its only output.
  int op(const std::string& type, std::vector<int> inputs,
         std::vector<onnx::Attribute> attributes = {});
  /// A layer whose outputs have these types.
  int add_layer(LayerData layer, const std::vector<ir::Type>& outputs);
  /// A layer whose output is its first input.
  int add_alias(LayerData layer);
  int add_control(Control control);
  /// The types of the operator's outputs, were its inputs these.
  std::vector<ir::Type> try_inputs(int layer, const std::vector<int>& inputs);

  void rename(int value, const std::string& name);
  /// `wanted`, or if a tensor has had that name, one like it.
  std::string free_name(const std::string& wanted);
  /// kNone if there is none.
  int find(const std::string& name) const;
  ir::Type type_of(int value) const;
  /// "float32[n, 4]".
  std::string type_text(int value) const;
  std::optional<Shape> known_sizes(int value) const;
  Dimension axis_of(int value, int axis);
  Dim new_size(Interval bounds = {});
  /// The name under which other inputs share this size, if it is a named axis of an input.
  std::string input_axis_name(const Dim& size) const;

  /// `wanted`, or else a name for the next layer of this kind.
  std::string layer_name(const std::string& wanted, const std::string& kind) const;
  /// The same faults, naming the layer.
  Error at_layer(const Error& error, int layer) const;

  struct Checkpoint {
    std::size_t values, layers, inputs;
    onnx::Opsets opsets;
  };
  Checkpoint checkpoint() const;
  void roll_back(const Checkpoint& checkpoint);

  const std::optional<int> line;
  onnx::Model header;
  // Adding to a deque moves nothing.
  std::deque<Value> values;
  std::deque<LayerData> layers;
  std::deque<Control> controls;
  std::vector<Input> inputs;
  std::vector<Port> outputs;
  std::unordered_set<std::string> output_names;

  /// A plugin's callback may read the network while one of its layers is added.
  std::recursive_mutex mutex;
  bool is_being_edited = false;

 private:
  int add_value(const std::string& name, std::string key, int layer);
  void check_free(const std::string& name) const;
  std::string new_key(const std::string& name);
  void infer(const LayerData& layer, int index, std::vector<std::string> output_keys);
  void note_opset(const onnx::Node& node);

  bool keeps_opset_;
  onnx::Importer importer_;
  std::unordered_map<std::string, int> by_name_;
  std::unordered_set<std::string> keys_;
  std::int64_t next_suffix_ = 1;
  /// By symbol: the first input that has it as an axis.
  struct InputAxis {
    int value, axis;
    std::string name;
  };
  std::unordered_map<int, InputAxis> input_axes_;
};

std::string kind_of(const LayerData& layer);
/// Whether what was inferred from a tensor of type `old` still holds for one of type `replacement`.
bool can_stand_for(const ir::Type& replacement, const ir::Type& old);
/// Whether no run can give the shapes the same sizes.
bool always_differ(const Shape& a, const Shape& b);
Tensor host_copy(const Tensor& tensor);
onnx::TensorPtr weight_of(Tensor tensor, std::string name = {});

// operands.cpp

/// The operand as a value, or kNone. A number takes the type `like`, if it has one.
int value_of(Definition& network, const Operand& operand, std::optional<DType> like = {});
int value_of(Definition& network, const NetworkTensor& tensor);
/// Refuses all but one bool.
void check_condition(const Definition& network, int value);

// open_model.cpp

std::shared_ptr<Definition> open_model(const onnx::Model& model, std::optional<int> line);

}  // namespace ingot::network
