// Building, loading and running engines. Engine and Context are shared owning handles: copies refer
// to the same thing, and no order of destruction is wrong. Every failure is an `Error`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/error.h"
#include "ingot/options.h"
#include "ingot/tensor.h"

namespace ingot {

namespace engine {
class Core;
struct ContextState;
}  // namespace engine

struct LogicalOutputDesc;
struct PackedOutputs;

struct Axis {
  /// Absent where the size varies from run to run.
  std::optional<std::int64_t> size;
  /// "768", "batch" or "2*length".
  std::string text;
};

struct TensorSpec {
  std::string name;
  DType dtype = DType::kFloat32;
  std::vector<Axis> shape;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
  /// Empty for a dense tensor. An input may be a view instead: its first element is at
  /// `tensor.memory()`, and its neighbours along each axis are this many elements apart.
  std::vector<std::int64_t> strides = {};
};
using NamedTensors = std::vector<NamedTensor>;

/// A run's results, in the model's order. No later run changes them.
class Outputs {
 public:
  Outputs(std::shared_ptr<const std::vector<std::string>> names, std::vector<Tensor> tensors);

  std::size_t size() const { return tensors_.size(); }
  Tensor at(std::size_t index) const;
  Tensor at(std::string_view name) const;
  NamedTensors named() const;

 private:
  std::shared_ptr<const std::vector<std::string>> names_;
  std::vector<Tensor> tensors_;
};

/// A node of the ONNX model.
struct SourceNode {
  int index = -1;
  std::string name;
  std::string op_type;
};

/// One thing that the device does in a run.
struct Step {
  /// "Conv", "MatMul", "Map".
  std::string kind;
  /// How the device computes it.
  std::string tactic;
  /// "float16[batch, 768]".
  std::string output;
  /// The reference evaluator runs it, on the host.
  bool on_reference = false;
  std::vector<SourceNode> sources;
  /// Only a profile fills these. `bytes` is the least that the step must read and write.
  double milliseconds = 0;
  double flops = 0;
  double bytes = 0;
};

/// A CUDA stream's handle. Zero is the default stream. A CPU engine ignores it.
using Stream = std::uintptr_t;
/// For `enqueue`: a stream that belongs to the context, and is ordered with no other.
constexpr Stream kOwnStream = ~Stream{0};

/// Scratch memory and an ordered queue of work. It serves one thread at a time: a call that finds
/// another under way throws.
class Context {
 public:
  // Moving copies, so that no handle is ever empty.
  Context(const Context&) = default;
  Context& operator=(const Context&) = default;

  /// Waits, and returns host tensors. Inputs on a GPU are read in the default stream's order.
  Outputs run(const NamedTensors& inputs) const;
  /// Returns tensors on the engine's device, which later work on `stream` may read. Outputs named
  /// in `destinations` are written to that memory. A failure on the device is thrown by
  /// `synchronize` or by a later call.
  Outputs enqueue(const NamedTensors& inputs, Stream stream = 0,
                  const NamedTensors& destinations = {}) const;
  /// Waits for all that was enqueued.
  void synchronize() const;
  /// The tensor on the engine's device, ready for later work on `stream`.
  Tensor to_device(const Tensor& tensor, Stream stream = 0) const;
  /// Runs, and times each step.
  std::vector<Step> profile(const NamedTensors& inputs) const;
  std::optional<int> line() const;

  // For an engine with `BuildOptions::state`. Only a run that succeeds changes the state.

  /// Back to zeros, of whatever batch size the next run has.
  void reset() const;
  /// Zeros these rows. `axis` is needed where the model does not show which one is the batch.
  void reset(const std::vector<std::int64_t>& rows, std::optional<int> axis = {}) const;
  /// Host copies, by the inputs' names. There are none while the sizes are not known.
  NamedTensors state() const;
  /// Takes what `state` returns, and copies it.
  void set_state(const NamedTensors& state) const;

 private:
  friend class Engine;
  explicit Context(std::shared_ptr<engine::ContextState> state) : state_(std::move(state)) {}
  std::shared_ptr<engine::ContextState> state_;
};

/// A compiled model, with its weights on a device. Safe from any thread.
class Engine {
 public:
  // Moving copies, so that no handle is ever empty.
  Engine(const Engine&) = default;
  Engine& operator=(const Engine&) = default;

  /// Those that every run must give.
  std::vector<TensorSpec> inputs() const;
  /// Those with a default. The first run that gives a new set of them compiles for that set.
  std::vector<TensorSpec> optional_inputs() const;
  std::vector<TensorSpec> outputs() const;
  /// What a run with inputs of these shapes would give, or the error that their sizes would cause.
  /// A size that depends on data stays absent.
  std::vector<TensorSpec> output_shapes(const InputShapes& shapes) const;
  /// The model's `metadata_props`.
  std::map<std::string, std::string> metadata() const;
  BuildOptions build_options() const;
  Device device() const;
  /// "NVIDIA H100 80GB HBM3", or "AVX-512, 2 threads".
  std::string device_description() const;
  std::vector<Step> steps() const;

  /// As `Context::run`, on one of a pool of contexts. Waits while all are busy.
  Outputs run(const NamedTensors& inputs) const;
  /// As `run`, but gives the buffers as the engine wrote them. See ingot/outputs.h.
  PackedOutputs run_packed(const NamedTensors& inputs) const;
  /// What `run_packed` would say, for the usual shapes unless `shapes` differs.
  std::vector<LogicalOutputDesc> output_descs(const ShapeHints& shapes = {}) const;
  /// The names that descriptors refer to by id.
  std::vector<std::string> names() const;
  Context context() const;
  /// Seeded random floats, and ones for other types, in the usual shapes unless `shapes` differs.
  NamedTensors example_inputs(const ShapeHints& shapes = {}) const;

  /// Replaces the file in one step. Rereads the weights from the engine's source file.
  void save(const std::string& path, const SaveOptions& options = {}) const;

  /// Empty unless the engine was built refittable.
  std::vector<TensorSpec> refittable_weights() const;
  /// Those that were stripped, and that no refit has given yet.
  std::vector<std::string> missing_weights() const;
  /// A copy, as the model holds it.
  Tensor weight(const std::string& name) const;
  /// Replaces all of these weights or, if it throws, none. A run sees the old or the new, never
  /// both. The tensors are copied.
  DiagnosticSnapshot refit(const NamedTensors& weights, const RefitOptions& options = {}) const;
  /// From an npz or safetensors file by name, or from an ONNX model by place in the graph.
  DiagnosticSnapshot refit(const std::string& path, const RefitOptions& options = {}) const;
  /// From an ONNX model that has no external data.
  DiagnosticSnapshot refit(std::span<const std::byte> model,
                           const RefitOptions& options = {}) const;

 private:
  friend class engine::Core;
  explicit Engine(std::shared_ptr<engine::Core> core) : core_(std::move(core)) {}
  std::shared_ptr<engine::Core> core_;
};

/// Compiles an ONNX file.
Engine build(const std::string& path, const BuildOptions& options = {},
             const RuntimeOptions& runtime = {});
/// Compiles an ONNX model that has no external data.
Engine build(std::span<const std::byte> model, const BuildOptions& options = {},
             const RuntimeOptions& runtime = {});
/// Opens an engine file, whichever device and release it was built on.
Engine load(const std::string& path, const RuntimeOptions& runtime = {});
/// Whether the file starts as an engine file does. Throws if it cannot be read.
bool is_engine_file(const std::string& path);

/// The tensor itself if it is on the host. Otherwise waits for it, and copies it.
Tensor to_host(const Tensor& tensor);
/// Makes later work on another stream wait for a tensor that `enqueue` returned.
void share_with_stream(const Tensor& tensor, Stream stream);

struct SupportedOperator {
  std::string family;
  std::string domain;
  std::string name;
  std::int64_t first_opset = 1;
  /// What Ingot lacks of it, if anything.
  std::string limits;
};
std::vector<SupportedOperator> supported_operators();

/// "0.1.0".
std::string version();

}  // namespace ingot
