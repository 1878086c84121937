// Arrays of floats and bytes are plainly data. A single number may be a trained gain, or the scale
// that an attention is recognised by: it is data unless hiding it makes the compiled graph worse.
#include "engine/refit/data_tensors.h"

#include <algorithm>
#include <bit>
#include <map>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "base/checked.h"
#include "base/elements.h"
#include "engine/refit/model_tensors.h"
#include "eval/constants.h"
#include "ingot/error.h"
#include "onnx/importer.h"
#include "onnx/node_order.h"
#include "passes/passes.h"
#include "passes/quantized.h"

namespace ingot::engine {
namespace {

/// Each trial imports and rewrites the whole model.
constexpr int kMostTrials = 24;

bool is_one_of(std::string_view op, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, op) != names.end();
}

/// Whether even a single number that it takes was trained or calibrated.
bool takes_parameters(std::string_view op) {
  return is_one_of(op, {"Conv", "ConvTranspose", "Gemm", "MatMul", "PRelu"}) ||
         op.contains("Normalization") || passes::is_quantized_operator(op);
}

/// Whether the numbers that it takes are bounds, fills or exponents, which kernels specialise on.
bool takes_settings(std::string_view op) {
  return is_one_of(op, {"Clip", "Dropout", "Equal", "Greater", "GreaterOrEqual", "Less",
                        "LessOrEqual", "Max", "Min", "Pad", "Pow", "Range", "Where"});
}

/// A model's named tensors, and the operators that read each name.
struct Survey {
  struct Named {
    std::string_view name;
    const LazyTensor* tensor;
    bool is_initializer;
  };
  std::vector<Named> tensors;
  std::unordered_map<std::string_view, std::vector<std::string_view>> readers;

  void add(const onnx::Graph& graph) {
    for (const onnx::TensorPtr& tensor : graph.initializers) {
      tensors.push_back({tensor->name, tensor.get(), true});
    }
    add(graph.nodes);
  }

  void add(const std::vector<onnx::Node>& nodes) {
    for (const onnx::Node& node : nodes) {
      for (const std::string& input : node.inputs) readers[input].push_back(node.op_type);
      for (const onnx::Graph* graph : onnx::graphs_of(node)) add(*graph);
      if (const onnx::TensorPtr tensor = constant_of(node); tensor && !node.outputs.empty()) {
        tensors.push_back({node.outputs[0], tensor.get(), false});
      }
    }
  }
};

/// What hiding a number from the passes can spoil.
struct Quality {
  int patterns = 0;
  int steps = 0;

  void add(const ir::Graph& graph) {
    std::unordered_set<const ir::Node*> constants;
    const auto is_constant = [&](const ir::Value* value) {
      return constants.contains(value->producer);
    };
    for (const ir::Node& node : graph.nodes) {
      if (std::ranges::all_of(node.inputs, is_constant) && eval::is_foldable(node)) {
        constants.insert(&node);
      } else if (!ir::is_view(node.primitive)) {
        ++steps;
      }
      patterns += node.is<ir::Attention>() || node.is<ir::Normalize>();
      for (const ir::Instruction& step : node.program) patterns += step.op == ir::Op::kGelu;
      for (const ir::Graph* region : regions_of(node)) add(*region);
    }
  }
};

/// Numbers of one value and one use, which are tried together.
using Group = std::vector<const LazyTensor*>;

class Trials {
 public:
  Trials(const onnx::Model& model, plan::Sources& data)
      : model_(model), data_(data), best_(measure()) {}

  /// Makes data of each group that costs no pattern and, unless `may_add_steps`, no step.
  void admit(std::span<const Group> groups, bool may_add_steps) {
    if (groups.empty() || ++count_ > kMostTrials) return;
    const plan::Sources before = data_;
    for (const Group& group : groups) data_.insert(group.begin(), group.end());
    const Quality quality = measure();
    if (quality.patterns >= best_.patterns && (may_add_steps || quality.steps <= best_.steps)) {
      best_ = quality;
      return;
    }
    data_ = before;
    if (groups.size() == 1) return;
    admit(groups.first(groups.size() / 2), may_add_steps);
    admit(groups.subspan(groups.size() / 2), may_add_steps);
  }

 private:
  Quality measure() const {
    const onnx::ImportedModel imported = onnx::import_model(model_);
    passes::optimize(*imported.graph, {.is_data = [&](const LazyTensor& tensor) {
      return data_.contains(&tensor);
    }});
    Quality quality;
    quality.add(*imported.graph);
    return quality;
  }

  const onnx::Model& model_;
  plan::Sources& data_;
  Quality best_;
  int count_ = 0;
};

}  // namespace

plan::Sources choose_data(const onnx::Model& model) {
  Survey survey;
  survey.add(model.graph);
  for (const onnx::Function& function : model.functions) survey.add(function.nodes);

  plan::Sources data;
  std::map<std::pair<std::uint64_t, std::string_view>, Group> doubtful;
  for (const auto& [name, tensor, is_initializer] : survey.tensors) {
    const DType dtype = tensor->dtype;
    const std::vector<std::string_view>& readers = survey.readers[name];
    const bool is_wiring = dtype == DType::kInt64 || dtype == DType::kBool;
    const bool is_byte = is_integer(dtype) && size_of(dtype) == 1;
    if (is_stripped(tensor->load) ||
        (!is_wiring && (is_byte || checked_count(tensor->shape) != 1 ||
                        std::ranges::any_of(readers, takes_parameters)))) {
      data.insert(tensor);
    } else if (is_float(dtype) && is_initializer && !std::ranges::all_of(readers, takes_settings)) {
      const double value = to_doubles(tensor->load())[0];
      doubtful[{std::bit_cast<std::uint64_t>(value), readers[0]}].push_back(tensor);
    }
  }
  if (doubtful.empty()) return data;

  // Training starts gains at 0 or 1, where a pass could drop their work altogether.
  std::vector<Group> untrained;
  std::vector<Group> others;
  for (const auto& [key, group] : doubtful) {
    const auto value = std::bit_cast<double>(key.first);
    (value == 0 || value == 1 ? untrained : others).push_back(group);
  }
  Trials trials(model, data);
  trials.admit(untrained, true);
  trials.admit(others, false);
  return data;
}

}  // namespace ingot::engine
