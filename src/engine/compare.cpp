#include "ingot/compare.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "engine/core.h"
#include "engine/guarded.h"
#include "eval/eval.h"
#include "onnx/node_order.h"

namespace ingot {
namespace {

using Names = std::vector<std::string>;
using Values = std::map<std::string, Tensor>;

constexpr double kUnlike = std::numeric_limits<double>::infinity();
/// What cancels to less than this is judged against it.
constexpr double kLeastMagnitude = 1e-6;

double error_between(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) return kUnlike;
  if (actual.dtype() == DType::kString || expected.dtype() == DType::kString) {
    const bool same =
        actual.dtype() == expected.dtype() &&
        std::ranges::equal(elements<std::string>(actual), elements<std::string>(expected));
    return same ? 0 : kUnlike;
  }
  const std::vector<double> got = to_doubles(actual);
  const std::vector<double> wanted = to_doubles(expected);
  double error = 0;
  double norm = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (std::isfinite(got[i]) && std::isfinite(wanted[i])) {
      error += (got[i] - wanted[i]) * (got[i] - wanted[i]);
      norm += std::max(wanted[i] * wanted[i], kLeastMagnitude * kLeastMagnitude);
    } else if (got[i] != wanted[i] && !(std::isnan(got[i]) && std::isnan(wanted[i]))) {
      return kUnlike;
    }
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

double usual_tolerance(Precision precision, const onnx::Model& model) {
  const auto uses = [&](DType dtype) {
    return std::ranges::any_of(model.graph.initializers,
                               [&](const onnx::TensorPtr& each) { return each->dtype == dtype; });
  };
  if (precision == Precision::kBf16 || uses(DType::kBfloat16)) return 1e-1;
  // A value near a step of quantisation may round either way.
  if (precision != Precision::kFp32 || uses(DType::kFloat16) || uses(DType::kInt8) ||
      uses(DType::kUint8)) {
    return 2e-2;
  }
  return 1e-4;
}

/// A dense host tensor of the type.
Tensor plain(const NamedTensor& given, DType dtype) {
  StridedTensor view = strided(given.tensor);
  if (!given.strides.empty()) view.strides = given.strides;
  if (view.device.kind != Device::Kind::kCpu) {
    fail(ErrorCode::kInvalidValue, "'{}' is on a GPU, but a comparison takes host tensors",
         given.name);
  }
  return convert(densify(view), dtype);
}

class Search {
 public:
  Search(const Engine& engine, const NamedTensors& inputs, const NamedTensors& expected)
      : engine_(engine), recipe_(engine::Core::of(engine)->recipe()), inputs_(inputs) {
    expect(expected);
    const std::vector<onnx::Node>& nodes = recipe_.model.graph.nodes;
    for (const int index : onnx::execution_order(nodes)) {
      for (const std::string& name : nodes[index].outputs) {
        if (name.empty()) continue;
        makers_[name] = index;
        order_.push_back(name);
      }
    }
  }

  const onnx::Model& model() const { return recipe_.model; }

  void expect(const NamedTensors& values) {
    for (const NamedTensor& value : values)
      expected_[value.name] = plain(value, value.tensor.dtype());
  }

  void evaluate_reference(const onnx::Model& model) {
    const std::set<std::string> given = engine::Core::of(engine_)->variant_for(inputs_);
    const onnx::ImportedModel imported =
        engine::import_with_meanings(model, given, recipe_.options.quantized_outputs);
    std::vector<Tensor> inputs;
    for (const onnx::TensorInfo& input : imported.inputs) {
      inputs.push_back(
          plain(*std::ranges::find(inputs_, input.name, &NamedTensor::name), input.dtype));
    }
    const std::vector<Tensor> results = eval::run_graph(*imported.graph, inputs);
    for (std::size_t i = 0; i < results.size(); ++i)
      expected_[imported.outputs[i].name] = results[i];
  }

  void find_inner_values(const CompareOptions& options) {
    Names tensors = order_;
    std::erase_if(tensors, [&](const std::string& name) {
      const std::string& op = model().graph.nodes[makers_.at(name)].op_type;
      return op == "Constant" || op == "Identity" || op.starts_with("Optional") ||
             op.find("Sequence") != std::string::npos;
    });
    try {
      if (options.more_expected) expect(options.more_expected(tensors));
      if (options.expected.empty()) evaluate_reference(with_outputs(tensors).model);
    } catch (const Error&) {
      // Some have no one rank, so they cannot be outputs. The search then stops at the model's own.
      return;
    }
  }

  Difference judge(const std::string& name, const Tensor& actual) const {
    const auto expected = expected_.find(name);
    if (expected == expected_.end()) {
      fail(ErrorCode::kInvalidValue, "the expected values lack the output '{}'", name);
    }
    Difference difference{name, {}, error_between(actual, expected->second)};
    if (const auto maker = makers_.find(name); maker != makers_.end()) {
      const onnx::Node& node = model().graph.nodes[maker->second];
      difference.node = {maker->second, node.name, node.op_type};
    }
    return difference;
  }

  /// Each trial has one output, so that the layers before it fuse as they do in the whole model.
  Difference bisect(Difference departed, double tolerance) const {
    const RuntimeOptions runtime{.device = name_of(engine_.device())};
    Names suspects = order_;
    std::erase_if(suspects, [&](const std::string& name) { return !expected_.contains(name); });
    while (true) {
      const std::set<std::string> sources = sources_of(departed.name);
      std::erase_if(suspects, [&](const std::string& name) { return !sources.contains(name); });
      if (suspects.empty()) return departed;
      const std::string tried = suspects[suspects.size() / 2];
      const Engine part = engine::Core::make_engine(with_outputs({tried}), runtime);
      const Difference found = judge(tried, part.run(inputs_).at(0));
      if (found.error > tolerance) {
        departed = found;
        continue;
      }
      const std::set<std::string> cleared = sources_of(tried);
      std::erase_if(suspects, [&](const std::string& name) {
        return name == tried || cleared.contains(name);
      });
    }
  }

 private:
  engine::Recipe with_outputs(const Names& names) const {
    engine::Recipe recipe = recipe_;
    recipe.model.graph.outputs.clear();
    for (const std::string& name : names) recipe.model.graph.outputs.push_back({name, {}});
    return recipe;
  }

  /// All that a value is made from, however indirectly.
  std::set<std::string> sources_of(const std::string& value) const {
    std::set<std::string> sources;
    for (Names pending = {value}; !pending.empty();) {
      const auto maker = makers_.find(pending.back());
      pending.pop_back();
      if (maker == makers_.end()) continue;
      for (const std::string_view name : names_used(model().graph.nodes[maker->second])) {
        if (sources.emplace(name).second) pending.emplace_back(name);
      }
    }
    return sources;
  }

  const Engine& engine_;
  engine::Recipe recipe_;
  const NamedTensors& inputs_;
  Values expected_;
  std::map<std::string, int> makers_;
  /// The nodes' outputs, each after its sources.
  Names order_;
};

}  // namespace

Comparison compare(const Engine& engine, const NamedTensors& inputs,
                   const CompareOptions& options) {
  return engine::guarded([&] {
    if (!(options.tolerance.value_or(0) >= 0)) {
      fail(ErrorCode::kInvalidValue, "the tolerance is {}; expected zero or more",
           *options.tolerance);
    }
    const NamedTensors outputs = engine.run(inputs).named();
    Search search(engine, inputs, options.expected);
    if (options.expected.empty()) search.evaluate_reference(search.model());
    Comparison comparison{options.tolerance.value_or(
        usual_tolerance(engine.build_options().precision, search.model()))};
    for (const NamedTensor& output : outputs) {
      comparison.outputs.push_back(search.judge(output.name, output.tensor));
    }
    const auto departed = std::ranges::find_if(comparison.outputs, [&](const Difference& each) {
      return each.error > comparison.tolerance;
    });
    if (departed == comparison.outputs.end()) return comparison;
    search.find_inner_values(options);
    comparison.first_departure = search.bisect(*departed, comparison.tolerance);
    return comparison;
  });
}

}  // namespace ingot
