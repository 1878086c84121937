#include "engine/promotion.h"

#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "base/fail.h"
#include "cpu/backend.h"
#include "engine/compiled_model.h"
#include "engine/faults.h"
#include "engine/samples.h"
#include "passes/precision.h"

namespace ingot::engine {
namespace {

using passes::Width;

/// Half of the largest float16, since other inputs will go further than the samples.
constexpr double kSafeMagnitude = 65504.0 / 2;

/// The nodes of a branch or a loop are numbered afresh, so the index alone is not enough.
using LayerKey = std::tuple<int, std::string, std::string>;

bool matches(const std::string& pattern, const ir::Origin& layer) {
  return names_layer(pattern, layer.name, layer.op_type);
}

bool has_match(const ir::Graph& graph, const std::string& pattern) {
  return std::ranges::any_of(graph.nodes, [&](const ir::Node& node) {
    return std::ranges::any_of(node.origins,
                               [&](const auto& at) { return matches(pattern, at); }) ||
           std::ranges::any_of(regions_of(node),
                               [&](auto* inner) { return has_match(*inner, pattern); });
  });
}

/// The CPU, compiling the graph that a GPU would, with probes in place of its narrowing.
class MeasuringBackend : public plan::Backend {
 public:
  MeasuringBackend(const passes::NarrowingPolicy& policy, int threads)
      : policy_(policy), cpu_(cpu::make_backend(threads, Precision::kFp32)) {}

  passes::Options pass_options() const override {
    return {.precision = Precision::kFp16, .compiles_maps = true, .narrowing = &policy_};
  }
  Device device() const override { return cpu_->device(); }
  std::string description() const override { return cpu_->description(); }
  bool supports(const ir::Node& node) const override { return cpu_->supports(node); }
  bool accepts(const ir::Node& node, int input, const plan::Layout& layout) const override {
    return cpu_->accepts(node, input, layout);
  }
  std::unique_ptr<plan::Block> compile(plan::Plan plan, const SymbolValues& usual,
                                       plan::TuningCache& tuning) override {
    return cpu_->compile(std::move(plan), usual, tuning);
  }
  std::unique_ptr<plan::Queue> make_queue() override { return cpu_->make_queue(); }

 private:
  const passes::NarrowingPolicy& policy_;
  std::unique_ptr<plan::Backend> cpu_;
};

/// Runs the samples in float32 on the CPU. Returns the layers, beyond those that `build` already
/// keeps or has promoted, at which a float16 engine would overflow or come within half of it.
std::vector<PromotedLayer> find_overflows(const onnx::Model& model, const BuildOptions& build,
                                          const Samples& samples, int threads) {
  if (build.precision != Precision::kFp16) return {};
  std::map<LayerKey, PromotedLayer> found;
  const passes::NarrowingPolicy policy{
      .observe = [&](const ir::Origin& at, Width cure, double largest) {
        if (largest <= kSafeMagnitude) return;
        PromotedLayer& layer = found[{at.index, at.name, at.op_type}];
        layer = {at.index, at.name, at.op_type, std::max(layer.largest, largest),
                 layer.computes_in_fp32 || cure == Width::kWide};
      }};
  MeasuringBackend backend(policy, threads);
  plan::TuningCache tuning;
  onnx::Model fixed = model;
  WeightTable weights(fixed, false);
  std::optional<CompiledModel> compiled;
  const std::unique_ptr<plan::Queue> queue = backend.make_queue();
  for_each_sample(samples, model, [&](const NamedTensors& inputs) {
    std::set<std::string> given;
    for (const NamedTensor& input : inputs) given.insert(input.name);
    if (!compiled) compiled.emplace(fixed, given, build, backend, tuning, weights);
    compiled->run(*queue, inputs);
  });
  std::vector<PromotedLayer> layers;
  for (auto& [key, layer] : found) layers.push_back(std::move(layer));
  return layers;
}

}  // namespace

bool names_layer(const std::string& pattern, const std::string& name, const std::string& op_type) {
  return pattern == op_type ||
         (!name.empty() && (pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0));
}

void optimize_for_build(ir::Graph& graph, passes::Options options, const BuildOptions& build) {
  for (const std::string& pattern : build.keep_fp32) {
    if (has_match(graph, pattern)) continue;
    fail(ErrorCode::kInvalidValue,
         "no layer matches '{}', which is to be kept in float32; expected an operator, or a node's "
         "name with * for any text. `ingot inspect` lists them",
         pattern);
  }
  std::map<LayerKey, Width> promoted;
  for (const PromotedLayer& layer : build.promoted) {
    Width& width = promoted[{layer.index, layer.name, layer.op_type}];
    width = std::max(width, layer.computes_in_fp32 ? Width::kWide : Width::kWideResult);
  }
  passes::NarrowingPolicy policy =
      options.narrowing ? *options.narrowing : passes::NarrowingPolicy();
  policy.width_of = [&](const ir::Origin& layer) {
    const auto is_match = [&](const std::string& pattern) { return matches(pattern, layer); };
    if (std::ranges::any_of(build.keep_fp32, is_match)) return Width::kWide;
    const auto found = promoted.find({layer.index, layer.name, layer.op_type});
    return found == promoted.end() ? Width::kAny : found->second;
  };
  options.narrowing = &policy;
  passes::optimize(graph, options);
}

void promote_layers(const onnx::Model& model, BuildOptions& build, int threads) {
  const std::shared_ptr<const Samples> samples = std::exchange(build.samples, nullptr);
  if (!samples) return;
  const std::vector<PromotedLayer> more = find_overflows(model, build, *samples, threads);
  build.promoted.insert(build.promoted.end(), more.begin(), more.end());
}

void refuse_overflows(const onnx::Model& model, const BuildOptions& build, const Samples& samples) {
  Faults faults;
  for (const PromotedLayer& layer : find_overflows(model, build, samples, 0)) {
    Diagnostic& fault = faults.add(ErrorCode::kRefitFailed,
                                   "with the new weights it reaches {:.3g}, which is not safe in "
                                   "float16; build a new engine from them, with the samples",
                                   layer.largest);
    fault.node = layer.index;
    fault.node_name = layer.name;
    fault.node_operator = layer.op_type;
  }
  faults.throw_if_any();
}

}  // namespace ingot::engine
