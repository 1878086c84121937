#include "ingot/decoder.h"

#include <algorithm>
#include <mutex>

#include "base/checked.h"
#include "engine/cache_layout.h"
#include "engine/core.h"
#include "engine/guarded.h"
#include "engine/promotion.h"
#include "ingot/arrays.h"
#include "onnx/operators.h"
#include "onnx/reader.h"

namespace ingot {
namespace engine {
namespace {

using Extents = std::vector<std::int64_t>;

/// A merged decoder has this input, which is false for the first run and true afterwards.
constexpr const char* kBranchInput = "use_cache_branch";

onnx::Model for_decoding(onnx::Model model) {
  constexpr std::size_t kLengths = 5;
  std::set<std::string> checked;
  for (onnx::Node& node : model.graph.nodes) {
    if (node.op_type != "GroupQueryAttention" || node.inputs.size() <= kLengths) continue;
    const std::int64_t checks = checked.insert(node.inputs[kLengths]).second;
    node.attributes.push_back({std::string(onnx::kAppendsAttribute), checks});
  }
  return model;
}

bool is_merged(const onnx::Model& model) {
  return std::ranges::count(model.graph.inputs, kBranchInput, &onnx::ValueInfo::name) != 0;
}

MeaningfulModel import_branch(onnx::Model model, bool has_past) {
  if (is_merged(model)) {
    const Tensor flag(DType::kBool, {1});
    elements<bool>(flag)[0] = has_past;
    std::erase_if(model.graph.inputs, [](const auto& input) { return input.name == kBranchInput; });
    model.graph.initializers.push_back(std::make_shared<LazyTensor>(in_memory(flag, kBranchInput)));
  }
  return import_with_meanings(model, {}, false);
}

StridedTensor with_axis_moved(StridedTensor view, int from, int to) {
  for (Extents* list : {&view.shape, &view.strides}) {
    const std::int64_t moved = list->at(from);
    list->erase(list->begin() + from);
    list->insert(list->begin() + to, moved);
  }
  return view;
}

/// One entry's past, on the device.
struct Held {
  /// With any growing axis first.
  Tensor tensor;
  /// How many elements its memory has room for.
  std::int64_t capacity = 0;
};

}  // namespace

/// The model as compiled for the first run or for the later ones.
struct DecoderStage {
  std::vector<CacheEntry> cache;
  std::optional<CompiledModel> compiled;
};

struct DecoderState {
  DecoderState(const std::string& path, const BuildOptions& options, const RuntimeOptions& runtime)
      : recipe{for_decoding(onnx::read_model(path)), options},
        backend(make_backend(runtime, options.precision)),
        weights(recipe.model, false),
        queues(*backend, runtime.concurrent_runs) {
    const std::string& cache = runtime.timing_cache;
    if (!cache.empty()) recipe.tuning = read_timing_cache(cache);
    promote_layers(recipe.model, recipe.options, runtime.threads);
    compile(later, true);
    if (is_merged(recipe.model)) compile(first, false);
    if (!cache.empty()) add_to_timing_cache(cache, recipe.tuning);
  }

  /// The type in which attention reads its keys, so that no run converts the whole past.
  DType cache_floats() const {
    const Precision precision = backend->pass_options().precision;
    if (!recipe.options.promoted.empty()) return DType::kFloat32;
    if (precision == Precision::kFp16) return DType::kFloat16;
    return precision == Precision::kBf16 ? DType::kBfloat16 : DType::kFloat32;
  }

  void compile(DecoderStage& stage, bool has_past) {
    MeaningfulModel model = import_branch(recipe.model, has_past);
    stage.cache = find_cache(model);
    if (stage.cache.empty()) {
      fail(ErrorCode::kUnsupportedGraph,
           "the model has no cache: no input named 'past...' has an output named 'present...'");
    }
    for (CacheEntry& entry : stage.cache) {
      if (!has_past) continue;
      keep_if_unchanged(model, entry, cache_floats());
      grow_in_place(model, entry, cache_floats());
    }
    stage.compiled.emplace(std::move(model), recipe.options, *backend, recipe.tuning, weights);
  }

  Recipe recipe;
  std::unique_ptr<plan::Backend> backend;
  WeightTable weights;
  /// Only a merged decoder has the first.
  DecoderStage first;
  DecoderStage later;
  /// A run borrows one, so that a decoding costs only its cache.
  QueuePool queues;
};

struct DecodingState {
  explicit DecodingState(std::shared_ptr<DecoderState> shared)
      : decoder(std::move(shared)), held(decoder->later.cache.size()) {}

  Outputs run(const NamedTensors& given) {
    const QueuePool::Loan loan = decoder->queues.borrow();
    plan::Queue& queue = *loan;
    const std::optional<Stream> stream = stream_for(given);
    queue.begin(stream);
    std::vector<Held> next = held;
    NamedTensors inputs = take_given_pasts(queue, given, next);
    const bool is_first = decoder->first.compiled && !next[0].tensor.defined();
    const DecoderStage& stage = is_first ? decoder->first : decoder->later;
    const NamedTensors own = inputs;
    for (std::size_t i = 0; i < next.size(); ++i) {
      inputs.push_back({stage.cache[i].past.name, past_input(stage, stage.cache[i], next[i], own)});
    }
    NamedTensors results =
        stage.compiled->enqueue(queue, inputs, stream, make_room(queue, stage, inputs, next))
            .named();
    for (std::size_t i = 0; i < next.size(); ++i) {
      const auto present = std::ranges::find(results, stage.cache[i].present, &NamedTensor::name);
      // A merged decoder gives an empty present for what it does not change.
      if (!stage.cache[i].growing_axis && present->tensor.element_count() > 0) {
        next[i] = hold(queue, i, strided(present->tensor));
      }
      results.erase(present);
    }
    Outputs outputs = to_outputs(queue, results);
    held = std::move(next);
    return outputs;
  }

  NamedTensors cache() {
    NamedTensors copies;
    for (std::size_t i = 0; i < held.size(); ++i) {
      if (!held[i].tensor.defined()) continue;
      const CacheEntry& entry = decoder->later.cache[i];
      const StridedTensor view = strided(to_host(held[i].tensor, entry.past.dtype));
      copies.push_back(
          {entry.past.name,
           densify(entry.growing_axis ? with_axis_moved(view, 0, *entry.growing_axis) : view)});
    }
    return copies;
  }

  std::shared_ptr<DecoderState> decoder;
  std::vector<Held> held;
  std::mutex mutex;

 private:
  /// Copies a past that is in the model's own layout.
  Held hold(plan::Queue& queue, std::size_t index, StridedTensor view) const {
    const CacheEntry& entry = decoder->later.cache[index];
    if (view.shape.size() != entry.past.shape.size() ||
        is_float(view.dtype) != is_float(entry.past.dtype)) {
      fail(ErrorCode::kInvalidValue, "'{}' is {}{}; expected {}{}", entry.past.name,
           name_of(view.dtype), to_text(view.shape), name_of(entry.past.dtype),
           to_text(entry.past.shape));
    }
    if (entry.growing_axis) view = with_axis_moved(std::move(view), *entry.growing_axis, 0);
    const Tensor copy = view.device.kind == Device::Kind::kCpu
                            ? queue.to_device(convert(densify(view), entry.stored))
                            : queue.densify(view, entry.stored);
    return {copy, copy.element_count()};
  }

  /// Returns the other inputs.
  NamedTensors take_given_pasts(plan::Queue& queue, const NamedTensors& given,
                                std::vector<Held>& next) const {
    const std::vector<CacheEntry>& entries = decoder->later.cache;
    NamedTensors others;
    for (const NamedTensor& input : given) {
      const auto entry = std::ranges::find_if(
          entries, [&](const CacheEntry& each) { return each.past.name == input.name; });
      if (entry == entries.end()) {
        others.push_back(input);
        continue;
      }
      StridedTensor view = strided(input.tensor);
      if (!input.strides.empty()) view.strides = input.strides;
      if (view.strides.size() != view.shape.size()) {
        fail(ErrorCode::kInvalidValue, "'{}' must have one stride for each axis", input.name);
      }
      next[entry - entries.begin()] = hold(queue, entry - entries.begin(), view);
    }
    return others;
  }

  /// A size that no other input tells is zero, unless it is the batch.
  static Extents empty_shape(const DecoderStage& stage, const Shape& declared,
                             const NamedTensors& inputs) {
    Extents shape;
    for (const Dim& size : declared) {
      std::int64_t found = size.is_constant() ? size.value() : 0;
      for (const onnx::TensorInfo& info : stage.compiled->signature().inputs()) {
        const auto given = std::ranges::find(inputs, info.name, &NamedTensor::name);
        if (size.is_constant() || given == inputs.end()) continue;
        const int axis =
            shape.empty() && info.shape.size() > 1
                ? 0
                : static_cast<int>(std::ranges::find(info.shape, size) - info.shape.begin());
        if (axis < given->tensor.rank()) found = given->tensor.dim(axis);
      }
      shape.push_back(found);
    }
    return shape;
  }

  static Tensor past_input(const DecoderStage& stage, const CacheEntry& entry, const Held& past,
                           const NamedTensors& inputs) {
    if (past.tensor.defined() && !entry.growing_axis) return past.tensor;
    Extents shape = past.tensor.defined()
                        ? with_axis_moved(strided(past.tensor), 0, *entry.growing_axis).shape
                        : empty_shape(stage, entry.past.shape, inputs);
    if (entry.growing_axis) shape.push_back(0);
    return {entry.growing_axis ? entry.past.dtype : entry.stored, shape};
  }

  /// Lengthens each growing entry to its present, and returns those as the run's destinations.
  NamedTensors make_room(plan::Queue& queue, const DecoderStage& stage, const NamedTensors& inputs,
                         std::vector<Held>& next) const {
    const Signature& signature = stage.compiled->signature();
    const Device device = decoder->backend->device();
    SymbolValues symbols = signature.unbound_symbols();
    signature.match_inputs(inputs, device, symbols);
    NamedTensors destinations;
    for (std::size_t i = 0; i < next.size(); ++i) {
      const CacheEntry& entry = stage.cache[i];
      if (!entry.growing_axis) continue;
      const Extents shape = evaluate(
          std::ranges::find(signature.outputs(), entry.present, &onnx::TensorInfo::name)->shape,
          symbols);
      const std::int64_t needed = checked_count(shape);
      if (needed > next[i].capacity || !next[i].tensor.defined()) {
        next[i] = enlarged(queue, next[i].tensor, entry.stored, needed);
      }
      next[i].tensor = Tensor(entry.stored, shape, next[i].tensor.memory(), device);
      destinations.push_back({entry.present, next[i].tensor});
    }
    return destinations;
  }

  /// At least doubles, so that all the moves together cost less than twice the final cache.
  static Held enlarged(plan::Queue& queue, const Tensor& old, DType dtype, std::int64_t needed) {
    const std::int64_t count = old.element_count();
    // Repeating is the one way in which any queue copies into more room.
    const Tensor memory =
        count == 0
            ? queue.allocate(dtype, {checked_mul(needed, 2)})
            : queue.densify(
                  {dtype, {needed / count + 1, count}, {0, 1}, old.memory(), old.device()}, dtype);
    return {memory, memory.element_count()};
  }

  static Outputs to_outputs(plan::Queue& queue, const NamedTensors& results) {
    const auto names = std::make_shared<std::vector<std::string>>();
    std::vector<Tensor> tensors;
    for (const NamedTensor& result : results) {
      names->push_back(result.name);
      tensors.push_back(result.tensor);
    }
    return {names, queue.to_host(tensors)};
  }
};

}  // namespace engine

Decoder::Decoder(const std::string& path, const BuildOptions& options,
                 const RuntimeOptions& runtime)
    : state_(engine::guarded(
          [&] { return std::make_shared<engine::DecoderState>(path, options, runtime); })) {}

Decoding Decoder::start() const {
  return engine::guarded([&] { return Decoding(std::make_shared<engine::DecodingState>(state_)); });
}

Device Decoder::device() const { return state_->backend->device(); }

std::vector<std::string> Decoder::grown_in_place() const {
  std::vector<std::string> names;
  for (const engine::CacheEntry& entry : state_->later.cache) {
    if (entry.growing_axis) names.push_back(entry.past.name);
  }
  return names;
}

Outputs Decoding::run(const NamedTensors& inputs) const {
  const std::lock_guard lock(state_->mutex);
  return engine::guarded([&] { return state_->run(inputs); });
}

NamedTensors Decoding::cache() const {
  const std::lock_guard lock(state_->mutex);
  return engine::guarded([&] { return state_->cache(); });
}

}  // namespace ingot
