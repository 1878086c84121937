// A model's inputs and outputs, and the checks on what a caller gives for them.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "ingot/engine.h"
#include "onnx/importer.h"

namespace ingot::engine {

/// Whether a caller may give one type for the other.
bool converts(DType given, DType expected);
bool is_bound(const Shape& shape, const SymbolValues& symbols);
bool is_dense(const NamedTensor& view);
/// What kernels assume of the address of a tensor's first element.
std::size_t alignment_of(const Tensor& tensor);
bool is_aligned(const Tensor& tensor);

/// Each check throws one `Error` that lists every fault.
class Signature {
 public:
  explicit Signature(const onnx::ImportedModel& model);

  const std::vector<onnx::TensorInfo>& inputs() const { return inputs_; }
  const std::vector<onnx::TensorInfo>& optional_inputs() const { return optional_inputs_; }
  const std::vector<onnx::TensorInfo>& outputs() const { return outputs_; }
  const std::shared_ptr<const std::vector<std::string>>& output_names() const {
    return output_names_;
  }
  bool is_optional(const std::string& name) const;
  SymbolValues unbound_symbols() const;

  /// The given tensors in the model's order, with their sizes bound in `symbols`. Each has its
  /// input's type or one that converts to it, and is on the host or on `device`.
  std::vector<const NamedTensor*> match_inputs(const NamedTensors& given, Device device,
                                               SymbolValues& symbols) const;
  /// One per output, undefined where the caller gave no memory.
  std::vector<Tensor> match_destinations(const NamedTensors& given, const NamedTensors& inputs,
                                         Device device, const SymbolValues& symbols) const;
  /// The usual value of each symbol that the hints reach. Faults call each one `noun`.
  SymbolValues match_hints(const ShapeHints& hints, const char* noun = "the hint for input") const;

 private:
  class Binder;

  std::vector<onnx::TensorInfo> inputs_;
  std::vector<onnx::TensorInfo> optional_inputs_;
  std::vector<onnx::TensorInfo> outputs_;
  std::shared_ptr<const std::vector<std::string>> output_names_;
  std::shared_ptr<const ir::SymbolTable> symbols_;
  /// Positions in `inputs_`, and -1 for an optional input.
  std::unordered_map<std::string, int> input_positions_;
  /// By input and axis; -1 for a fixed size.
  std::vector<std::vector<int>> axis_symbols_;
};

}  // namespace ingot::engine
