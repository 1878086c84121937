// Defining a network in code. Every class here is a handle that keeps its network alive, and every
// getter returns a copy. A call that throws changes nothing. All are safe from any thread.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ingot/attributes.h"
#include "ingot/dimension.h"
#include "ingot/engine.h"

namespace ingot {

namespace network {
class Definition;
class Access;
}  // namespace network

class NetworkHandle {
 public:
  NetworkHandle(std::shared_ptr<network::Definition> network, int index);
  // Moving copies, so that no handle is ever empty.
  NetworkHandle(const NetworkHandle& other);
  NetworkHandle& operator=(const NetworkHandle& other);

  /// The TensorRT API line that the network is held to, if any.
  std::optional<int> line() const;
  /// The same for handles that are equal.
  std::size_t hash() const { return index_; }

 protected:
  bool refers_to_same(const NetworkHandle& other) const;
  void release();

 private:
  friend class network::Access;
  std::atomic<std::shared_ptr<network::Definition>> network_;
  int index_;
};

/// An input of a network, or an output of one of its layers.
class NetworkTensor : public NetworkHandle {
 public:
  using NetworkHandle::NetworkHandle;
  bool operator==(const NetworkTensor& other) const { return refers_to_same(other); }

  /// Unique in its network.
  std::string name() const;
  void set_name(const std::string& name) const;
  DType dtype() const;
  Dimensions shape() const;
};

class Layer : public NetworkHandle {
 public:
  using NetworkHandle::NetworkHandle;
  bool operator==(const Layer& other) const { return refers_to_same(other); }

  std::string name() const;
  void set_name(const std::string& name) const;
  /// An ONNX operator, or Condition, ConditionalInput, ConditionalOutput, TripLimit, Iterator,
  /// Recurrence, LoopOutput or RNNv2.
  std::string kind() const;
  /// An optional one that is left out is absent.
  std::vector<std::optional<NetworkTensor>> inputs() const;
  std::vector<std::optional<NetworkTensor>> outputs() const;
  /// The first.
  NetworkTensor output() const;
  /// For an ONNX operator, whose outputs must keep their types and their fixed sizes.
  void set_input(int index, const NetworkTensor& tensor) const;
};

/// What conditionals and loops share. Their layers belong to the network.
class ControlFlow : public NetworkHandle {
 public:
  using NetworkHandle::NetworkHandle;

  std::string name() const;
  void set_name(const std::string& name) const;
  /// Releases only this handle, which then throws when used. It may be repeated.
  void close() { release(); }
};

/// A layer is inside a branch if it depends on a result of `add_input` and feeds that side of
/// `add_output`. Only the branch taken runs.
class IfConditional : public ControlFlow {
 public:
  using ControlFlow::ControlFlow;

  Layer set_condition(const NetworkTensor& condition) const;
  Layer add_input(const NetworkTensor& tensor) const;
  Layer add_output(const NetworkTensor& if_true, const NetworkTensor& if_false) const;
};

/// Its output is the initial value on the first trip, and then the last trip's next value.
class Recurrence : public Layer {
 public:
  using Layer::Layer;

  void set_next(const NetworkTensor& next) const;
};

/// A tensor, or a constant made from an array, a number, a size or a list of sizes. A number takes
/// the type of the tensors that it is computed with. `{}` leaves an optional input out.
using Operand = std::variant<std::monostate, NetworkTensor, Tensor, std::int64_t, double, Dimension,
                             Dimensions>;

enum class LoopOutput : std::uint8_t { kLast, kConcatenate, kReverse };
LoopOutput parse_loop_output(std::string_view name);

/// A layer is inside the loop if it depends on an iterator or a recurrence.
class Loop : public ControlFlow {
 public:
  using ControlFlow::ControlFlow;

  /// The most trips. Without a count, it is the length of the first iterator.
  Layer set_count(const Operand& count) const;
  /// Tested before each trip, on that trip's recurrences and iterators.
  Layer set_while(const NetworkTensor& condition) const;
  /// Each trip takes one position along the axis, which is removed.
  Layer add_iterator(const NetworkTensor& tensor, int axis = 0, bool reverse = false) const;
  /// Only along `varying_axes` may the next value differ in size.
  Recurrence add_recurrence(const Operand& initial,
                            const std::vector<int>& varying_axes = {}) const;
  /// A recurrence's value after the last trip, or any tensor's values along a new axis, which is
  /// cut or padded with zeros to `length`.
  Layer add_output(const NetworkTensor& tensor, LoopOutput kind = LoopOutput::kLast, int axis = 0,
                   const std::optional<Dimension>& length = {}) const;
};

struct RnnOptions {
  /// "relu", "tanh", "lstm" or "gru".
  std::string cell = "lstm";
  int layers = 1;
  std::int64_t hidden_size = 0;
  bool bidirectional = false;
  /// "linear", or "skip" to add the features to the first layer's gates as they are.
  std::string input_mode = "linear";
  /// As the setters of `Rnn` take them.
  std::optional<NetworkTensor> hidden_state;
  std::optional<NetworkTensor> cell_state;
  std::optional<NetworkTensor> sequence_lengths;
  std::string name;
};

/// [hidden, the layer's input width], [hidden, hidden], [hidden] and [hidden]. An undefined tensor
/// is one that is not given, or not yet set.
struct GateWeights {
  Tensor input;
  Tensor recurrent;
  Tensor input_bias;
  Tensor recurrent_bias;
};

/// Its output is [batch, steps, directions * hidden]. States are [batch, layers * directions,
/// hidden], forward first.
class Rnn : public Layer {
 public:
  using Layer::Layer;

  RnnOptions options() const;
  /// The input's feature count.
  std::int64_t data_length() const;
  NetworkTensor final_hidden() const;
  /// Only an LSTM has one.
  std::optional<NetworkTensor> final_cell() const;

  std::optional<NetworkTensor> hidden_state() const;
  std::optional<NetworkTensor> cell_state() const;
  std::optional<NetworkTensor> sequence_lengths() const;
  void set_hidden_state(const std::optional<NetworkTensor>& state) const;
  void set_cell_state(const std::optional<NetworkTensor>& state) const;
  /// Integers, [batch].
  void set_sequence_lengths(const std::optional<NetworkTensor>& lengths) const;

  /// The gates are input, forget, cell and output (LSTM), update, reset and hidden (GRU), or input.
  void set_gate_weights(int layer, std::string_view gate, const GateWeights& weights,
                        bool reverse = false) const;
  GateWeights gate_weights(int layer, std::string_view gate, bool reverse = false) const;
};

/// A fixed size, a name that equal axes share, or an expression of earlier inputs' sizes. -1 or ""
/// is a size of its own.
using InputAxis = std::variant<std::int64_t, std::string, Dimension>;

struct LayerOptions {
  std::string name;
  /// How many outputs. By default, those that the operator requires.
  std::optional<int> outputs;
};

class Network : public NetworkHandle {
 public:
  /// `line` is 8, 10 or 11. The opset starts at 23 and rises as operators need, unless one is
  /// given.
  explicit Network(std::optional<int> line = {}, std::optional<std::int64_t> opset = {});
  /// Opens a model for editing. Its opset stays.
  static Network from_onnx(const std::string& path, std::optional<int> line = {});

  NetworkTensor add_input(const std::string& name, DType dtype,
                          const std::vector<InputAxis>& shape) const;
  /// Copies the elements.
  NetworkTensor add_constant(const std::string& name, const Tensor& array) const;
  /// Any ONNX operator or plugin. Outside the default domain, `type` is "domain:Name".
  Layer add_layer(const std::string& type, const std::vector<Operand>& inputs,
                  const Attributes& attributes = {}, const LayerOptions& options = {}) const;
  /// The first output of `add_layer`.
  NetworkTensor op(const std::string& type, const std::vector<Operand>& inputs,
                   const Attributes& attributes = {}, const LayerOptions& options = {}) const;
  IfConditional add_if_conditional(const std::string& name = {}) const;
  Loop add_loop(const std::string& name = {}) const;
  /// `x` is [batch, steps, features].
  Rnn add_rnn(const NetworkTensor& x, const RnnOptions& options) const;

  void mark_output(const std::string& name, const NetworkTensor& tensor) const;
  /// Returns the tensor that it was.
  NetworkTensor unmark_output(const std::string& name) const;
  /// The input is one no longer, and what read it reads `tensor`, which must fit its type.
  void replace_input(const std::string& name, const NetworkTensor& tensor) const;

  std::vector<NetworkTensor> inputs() const;
  std::vector<std::pair<std::string, NetworkTensor>> outputs() const;
  /// In the order that they were added.
  std::vector<Layer> layers() const;
  NetworkTensor tensor(const std::string& name) const;
  std::int64_t opset() const;
  std::map<std::string, std::string> metadata() const;
  void set_metadata(const std::string& key, const std::string& value) const;

  /// Layers that feed no output are left out. Past 1 GiB, weights go to `path` + ".data".
  void save_onnx(const std::string& path) const;

 private:
  explicit Network(std::shared_ptr<network::Definition> network)
      : NetworkHandle(std::move(network), 0) {}
};

/// The engine is held to the network's line. Later changes to the network do not reach it.
Engine build(const Network& network, const BuildOptions& options = {},
             const RuntimeOptions& runtime = {});

}  // namespace ingot
