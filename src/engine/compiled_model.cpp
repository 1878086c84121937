#include "engine/compiled_model.h"

#include <algorithm>
#include <utility>

#include "base/phase.h"
#include "engine/line.h"
#include "engine/promotion.h"
#include "engine/usual_sizes.h"
#include "plan/regions.h"

namespace ingot::engine {
namespace {

MeaningfulModel import_model(const onnx::Model& model, std::set<std::string> overridden,
                             const BuildOptions& options, WeightTable& weights) {
  Phase("importing").advance();
  const auto watch = weights.watch_reads();
  // State is always given, even to an input that has a default.
  for (const auto& [input, output] : options.state) overridden.insert(input);
  MeaningfulModel imported = import_with_meanings(model, overridden, options.quantized_outputs);
  check_expressible(*imported.graph, options.line);
  return imported;
}

/// Guesses sizes afterwards, since passes may add symbols.
SymbolValues optimize(ir::Graph& graph, SymbolValues hinted, const BuildOptions& build,
                      const plan::Backend& backend, WeightTable& weights) {
  Phase("optimising").advance();
  const auto watch = weights.watch_reads();
  passes::Options options = backend.pass_options();
  options.is_data = [&](const LazyTensor& tensor) { return weights.is_data(tensor); };
  options.grant = [&](const passes::Assumption& assumption) { return weights.grant(assumption); };
  optimize_for_build(graph, options, build);
  if (backend.runs_regions()) plan::bound_regions(graph);
  weights.note_uses(graph);
  return usual_sizes(graph, std::move(hinted));
}

bool on_host(const NamedTensor& input) { return input.tensor.device().kind == Device::Kind::kCpu; }

Tensor dense_input(plan::Queue& queue, const NamedTensor& input, DType dtype) {
  const Tensor& tensor = input.tensor;
  const bool dense = is_dense(input);
  const bool aligned = is_aligned(tensor);
  if (dense && aligned && tensor.dtype() == dtype) return tensor;
  StridedTensor view = strided(tensor);
  if (!dense) view.strides = input.strides;
  if (!on_host(input)) return queue.densify(view, dtype);
  return convert(dense && aligned ? tensor : densify(view), dtype);
}

std::vector<Step> to_steps(const std::vector<plan::LayerReport>& reports) {
  std::vector<Step> steps;
  for (const auto& [report, on_reference, output, origins, place] : reports) {
    Step& step = steps.emplace_back(Step{.kind = report.kind,
                                         .tactic = report.tactic,
                                         .output = output,
                                         .on_reference = on_reference,
                                         .milliseconds = report.milliseconds,
                                         .flops = report.work.flops,
                                         .bytes = report.work.bytes});
    for (const ir::Origin& origin : origins) {
      step.sources.push_back({origin.index, origin.name, origin.op_type});
    }
  }
  return steps;
}

}  // namespace

std::optional<Stream> stream_for(const NamedTensors& inputs) {
  return std::ranges::all_of(inputs, on_host) ? std::nullopt : std::optional<Stream>(0);
}

CompiledModel::CompiledModel(const onnx::Model& model, const std::set<std::string>& overridden,
                             const BuildOptions& options, plan::Backend& backend,
                             plan::TuningCache& tuning, WeightTable& weights)
    : CompiledModel(import_model(model, overridden, options, weights), options, backend, tuning,
                    weights) {}

CompiledModel::CompiledModel(MeaningfulModel model, const BuildOptions& options,
                             plan::Backend& backend, plan::TuningCache& tuning,
                             WeightTable& weights)
    : device_(backend.device()),
      weights_(weights),
      signature_(model),
      usual_(optimize(*model.graph, signature_.match_hints(options.shapes), options, backend,
                      weights)),
      outputs_(model, backend, usual_, tuning),
      schedule_(std::move(model.graph), backend, usual_, tuning),
      index_(weights.all().empty() ? plan::WeightIndex() : schedule_.index_weights()) {}

plan::Commit CompiledModel::stage_successor(std::shared_ptr<CompiledModel> successor) {
  return [this, successor = std::move(successor)] {
    latest_.load()->successor_ = successor;
    latest_ = successor.get();
  };
}

SymbolValues CompiledModel::sizes_for(const ShapeHints& shapes) const {
  const SymbolValues given = signature().match_hints(shapes);
  SymbolValues sizes = signature().unbound_symbols();
  for (const onnx::TensorInfo& input : signature().inputs()) {
    for (const Dim& axis : input.shape) {
      if (axis.is_constant()) continue;
      const int id = axis.as_symbol().value().id;
      sizes[id] = given[id] == kUnknownSize ? usual()[id] : given[id];
    }
  }
  return sizes;
}

std::vector<Step> CompiledModel::steps() const { return to_steps(schedule().describe()); }

OutputPlan::Compute CompiledModel::compute(plan::Queue& queue, Call& call) const {
  return [this, &queue, &call](std::span<const Tensor> destinations) {
    return schedule().run(queue, call.symbols, call.inputs, destinations);
  };
}

CompiledModel::Call CompiledModel::begin(plan::Queue& queue, const NamedTensors& inputs,
                                         std::optional<Stream> stream,
                                         const NamedTensors& destinations) const {
  Call call{.weights = weights_.begin_run(), .symbols = signature().unbound_symbols()};
  const auto matched = signature().match_inputs(inputs, device_, call.symbols);
  if (!destinations.empty()) {
    call.destinations = signature().match_destinations(destinations, inputs, device_, call.symbols);
  }
  queue.begin(stream == kOwnStream ? std::nullopt : stream);
  call.inputs.reserve(matched.size());
  for (std::size_t i = 0; i < matched.size(); ++i) {
    call.inputs.push_back(dense_input(queue, *matched[i], signature().inputs()[i].dtype));
  }
  return call;
}

Outputs CompiledModel::run(plan::Queue& queue, const NamedTensors& inputs) const {
  Call call = begin(queue, inputs, stream_for(inputs));
  return {signature().output_names(),
          queue.to_host(outputs().run(compute(queue, call), queue, call.symbols, {}))};
}

PackedOutputs CompiledModel::run_packed(plan::Queue& queue, const NamedTensors& inputs) const {
  Call call = begin(queue, inputs, stream_for(inputs));
  return outputs().run_packed(compute(queue, call), queue, call.symbols);
}

Outputs CompiledModel::enqueue(plan::Queue& queue, const NamedTensors& inputs,
                               std::optional<Stream> stream,
                               const NamedTensors& destinations) const {
  Call call = begin(queue, inputs, stream, destinations);
  return {signature().output_names(),
          outputs().run(compute(queue, call), queue, call.symbols, call.destinations)};
}

std::vector<Step> CompiledModel::profile(plan::Queue& queue, const NamedTensors& inputs) const {
  Call call = begin(queue, inputs, stream_for(inputs));
  return to_steps(schedule().profile(queue, call.symbols, call.inputs));
}

}  // namespace ingot::engine
