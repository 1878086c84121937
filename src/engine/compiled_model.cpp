#include "engine/compiled_model.h"

#include <algorithm>
#include <utility>

#include "base/phase.h"
#include "engine/usual_sizes.h"
#include "passes/passes.h"

namespace ingot::engine {
namespace {

onnx::ImportedModel import_model(const onnx::Model& model, const std::set<std::string>& overridden,
                                 WeightTable& weights) {
  Phase("importing").advance();
  const auto watch = weights.watch_reads();
  return onnx::import_model(model, overridden);
}

/// Guesses sizes afterwards, since passes may add symbols.
SymbolValues optimize(ir::Graph& graph, SymbolValues hinted, const plan::Backend& backend,
                      WeightTable& weights) {
  Phase("optimising").advance();
  const auto watch = weights.watch_reads();
  passes::Options options = backend.pass_options();
  options.is_data = [&](const LazyTensor& tensor) { return weights.is_data(tensor); };
  passes::optimize(graph, options);
  weights.note_uses(graph);
  return usual_sizes(graph, std::move(hinted));
}

bool on_host(const NamedTensor& input) { return input.tensor.device().kind == Device::Kind::kCpu; }

/// Work that made an input on the GPU is only known to precede the default stream's.
std::optional<Stream> stream_for(const NamedTensors& inputs) {
  return std::ranges::all_of(inputs, on_host) ? std::nullopt : std::optional<Stream>(0);
}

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

CompiledModel::CompiledModel(const onnx::Model& model, const std::set<std::string>& overridden,
                             const ShapeHints& hints, plan::Backend& backend,
                             plan::TuningCache& tuning, WeightTable& weights)
    : CompiledModel(import_model(model, overridden, weights), hints, backend, tuning, weights) {}

CompiledModel::CompiledModel(onnx::ImportedModel model, const ShapeHints& hints,
                             plan::Backend& backend, plan::TuningCache& tuning,
                             WeightTable& weights)
    : device_(backend.device()),
      weights_(weights),
      signature_(model),
      usual_(optimize(*model.graph, signature_.match_hints(hints), backend, weights)),
      schedule_(std::move(model.graph), backend, usual_, tuning) {}

std::vector<Step> CompiledModel::steps() const { return to_steps(schedule_.describe()); }

CompiledModel::Call CompiledModel::begin(plan::Queue& queue, const NamedTensors& inputs,
                                         std::optional<Stream> stream,
                                         const NamedTensors& destinations) const {
  Call call{.weights = weights_.begin_run(), .symbols = signature_.unbound_symbols()};
  const auto matched = signature_.match_inputs(inputs, device_, call.symbols);
  if (!destinations.empty()) {
    call.destinations = signature_.match_destinations(destinations, inputs, device_, call.symbols);
  }
  queue.begin(stream);
  call.inputs.reserve(matched.size());
  for (std::size_t i = 0; i < matched.size(); ++i) {
    call.inputs.push_back(dense_input(queue, *matched[i], signature_.inputs()[i].dtype));
  }
  return call;
}

Outputs CompiledModel::run(plan::Queue& queue, const NamedTensors& inputs) const {
  Call call = begin(queue, inputs, stream_for(inputs));
  return {signature_.output_names(),
          queue.to_host(schedule_.run(queue, call.symbols, call.inputs))};
}

Outputs CompiledModel::enqueue(plan::Queue& queue, const NamedTensors& inputs, Stream stream,
                               const NamedTensors& destinations) const {
  Call call = begin(queue, inputs, stream, destinations);
  return {signature_.output_names(),
          schedule_.run(queue, call.symbols, call.inputs, call.destinations)};
}

std::vector<Step> CompiledModel::profile(plan::Queue& queue, const NamedTensors& inputs) const {
  Call call = begin(queue, inputs, stream_for(inputs));
  return to_steps(schedule_.profile(queue, call.symbols, call.inputs));
}

}  // namespace ingot::engine
