// Outputs that a context feeds back as inputs of its next run.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/compiled_model.h"

namespace ingot::engine {

/// An engine's pairs of an input and an output, and where their sizes come from.
class StatePairs {
 public:
  struct Axis {
    enum class Kind : std::uint8_t {
      kFixed,
      kShared,   ///< An axis of another input has the same size.
      kGuessed,  ///< The model does not say, so it starts as the first input's batch.
      kGrowing,  ///< Each run adds to it, so it starts empty.
    };
    Kind kind = Kind::kFixed;
    /// At the start, unless `input` gives it.
    std::int64_t size = 0;
    std::string input;
    int input_axis = 0;
  };
  struct Pair {
    onnx::TensorInfo input;
    std::size_t output = 0;
    std::vector<Axis> axes;
    /// Those that may be the batch.
    std::vector<int> row_axes;
  };

  StatePairs(const Signature& signature, const std::map<std::string, std::string>& names);

  const std::vector<Pair>& pairs() const { return pairs_; }
  /// What callers see: the inputs and outputs that are not state.
  const std::vector<onnx::TensorInfo>& inputs() const { return inputs_; }
  const std::vector<onnx::TensorInfo>& outputs() const { return outputs_; }
  const std::shared_ptr<const std::vector<std::string>>& output_names() const {
    return output_names_;
  }
  std::vector<Tensor> without_state(const Outputs& all) const;

 private:
  Axis axis_for(const Dim& before, const Dim& after, const Signature& signature) const;
  std::vector<int> row_axes(const Pair& pair) const;

  std::vector<Pair> pairs_;
  std::vector<onnx::TensorInfo> inputs_;
  std::vector<onnx::TensorInfo> outputs_;
  std::shared_ptr<const std::vector<std::string>> output_names_;
  std::vector<std::size_t> output_positions_;
};

/// One context's state. Its tensors are never written to, and never reach a caller.
class StreamState {
 public:
  StreamState(const StatePairs& pairs, plan::Queue& queue) : pairs_(pairs), queue_(queue) {}

  /// The caller's inputs, and then the state.
  NamedTensors with_state(const NamedTensors& inputs) const;
  /// Takes the outputs of a run that succeeded.
  void advance(const Outputs& all);

  void reset();
  void reset_rows(const std::vector<std::int64_t>& rows, std::optional<int> axis);
  NamedTensors copy() const;
  void set(const NamedTensors& state);

 private:
  Tensor tensor_for(std::size_t index, const NamedTensors& inputs) const;
  Tensor host_copy(const NamedTensor& tensor, DType dtype) const;

  const StatePairs& pairs_;
  plan::Queue& queue_;
  /// Empty at the start, when the sizes are not known.
  std::vector<Tensor> held_;
  bool caller_chose_sizes_ = false;
};

}  // namespace ingot::engine
