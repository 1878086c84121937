#include "engine/refit/weight_table.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>

#include "base/checked.h"
#include "base/elements.h"
#include "engine/faults.h"
#include "engine/refit/data_tensors.h"

namespace ingot::engine {
namespace {

using Kind = passes::Assumption::Kind;

/// Gives a stripped weight its place on the device. No run sees it, but a kernel may be chosen by
/// a scale, which is never zero.
Tensor placeholder(const LazyTensor& tensor) {
  if (!is_float(tensor.dtype) || checked_count(tensor.shape) != 1)
    return {tensor.dtype, tensor.shape};
  return tensor_of_doubles(tensor.dtype, tensor.shape, std::array{1.0});
}

/// Zero points that the kernels rely on stay in a stripped file, so that it loads with the same.
bool is_strippable(const SourceWeight& weight) {
  const auto pins_it = [](const passes::Assumption& assumption) {
    return assumption.kind == Kind::kSymmetricWeights || assumption.kind == Kind::kUnshifted;
  };
  return weight.is_refittable() && weight.tensor->dtype != DType::kString &&
         std::ranges::none_of(weight.assumptions, pins_it);
}

/// Among int8 zero points that calibration chose, one that is 0 is so by chance.
bool is_shifted_int8(const SourceWeight& weight) {
  return weight.tensor->dtype == DType::kInt8 && checked_count(weight.tensor->shape) == 1 &&
         (is_stripped(weight.load) || to_integers(weight.load())[0] != 0);
}

}  // namespace

WeightTable::WeightTable(onnx::Model& model, bool refittable) {
  if (!refittable) return;
  std::vector<TensorPlace> places;
  model = map_tensors(std::move(model), [&](const onnx::TensorPtr& tensor, const TensorPlace& at) {
    places.push_back(at);
    SourceWeight& weight = weights_.emplace_back(SourceWeight{.load = tensor->load});
    weight.tensor = with_load(*tensor, [this, &weight] { return read(weight); });
    by_tensor_[weight.tensor.get()] = &weight;
    return weight.tensor;
  });
  name_weights(places);

  // The trials run on a copy, whose tensors come in the same order.
  std::vector<const LazyTensor*> copies;
  const onnx::Model copy = map_tensors(snapshot(model), [&](const auto& tensor, const auto&) {
    copies.push_back(tensor.get());
    return tensor;
  });
  const plan::Sources data = choose_data(copy);
  for (std::size_t i = 0; i < weights_.size(); ++i) {
    if (data.contains(copies[i])) data_.insert(weights_[i].tensor.get());
    weights_[i].is_missing = is_stripped(weights_[i].load);
    missing_count_ += weights_[i].is_missing;
  }
  if (std::ranges::any_of(weights_, is_shifted_int8)) broken_.insert(Kind::kUnshifted);
}

/// Branches and functions may reuse a name, and then add their path to it.
void WeightTable::name_weights(const std::vector<TensorPlace>& places) {
  std::unordered_map<std::string, int> counts;
  for (const TensorPlace& place : places) ++counts[place.name];
  for (std::size_t i = 0; i < places.size(); ++i) {
    const auto& [name, path] = places[i];
    SourceWeight& weight = weights_[i];
    weight.name = counts[name] == 1 ? name : path + name;
    while (!by_name_.emplace(weight.name, &weight).second) weight.name += fmt::format("#{}", i);
    if (is_stripped(weight.load)) weight.load = Stripped{weight.name};
  }
}

Tensor WeightTable::read(SourceWeight& weight) const {
  if (is_watching_ && !weight.is_structure) {
    // Kept, since a refit compares with it after its file may have been overwritten.
    weight.load = in_memory(weight.load()).load;
    weight.is_structure = true;
  }
  return is_stripped(weight.load) ? placeholder(*weight.tensor) : weight.load();
}

/// A stripped scale is taken to be positive, and checked when it comes.
bool WeightTable::holds(const passes::Assumption& assumption) const {
  const Load& load = find(assumption.tensor)->load;
  const Load& other = find(assumption.other)->load;
  if (is_stripped(load) || is_stripped(other)) return assumption.kind == Kind::kPositive;
  return assumption.holds(load(), other());
}

bool WeightTable::grant(const passes::Assumption& assumption) {
  if (!is_data(*assumption.tensor) || !is_data(*assumption.other) ||
      broken_.contains(assumption.kind) || !holds(assumption)) {
    return false;
  }
  for (SourceWeight* weight : {find(assumption.tensor), find(assumption.other)}) {
    weight->is_used = true;
    if (!std::ranges::contains(weight->assumptions, assumption))
      weight->assumptions.push_back(assumption);
  }
  return true;
}

std::vector<std::string> WeightTable::missing() const {
  std::vector<std::string> names;
  for (const SourceWeight& weight : weights_) {
    if (weight.is_missing) names.push_back(weight.name);
  }
  return names;
}

std::shared_ptr<void> WeightTable::watch_reads() {
  is_watching_ = true;
  return {nullptr, [this](void*) { is_watching_ = false; }};
}

void WeightTable::note_uses(const ir::Graph& graph) {
  if (weights_.empty()) return;
  for (const ir::Node& node : graph.nodes) {
    const auto* constant = node.as<ir::Constant>();
    if (auto* weight = constant ? find(constant->source.get()) : nullptr) weight->is_used = true;
    for (const ir::Graph* region : regions_of(node)) note_uses(*region);
  }
}

std::shared_lock<FairMutex> WeightTable::begin_run() {
  if (weights_.empty()) return {};
  std::shared_lock lock(runs_);
  if (missing_count_ == 0) return lock;
  Faults faults;
  for (const std::string& name : missing()) {
    faults.add(ErrorCode::kRefitFailed,
               "the weight '{}' is missing: a stripped engine needs a refit before it runs", name);
  }
  faults.throw_if_any();
  return lock;
}

SourceWeight* WeightTable::find(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

SourceWeight* WeightTable::find(const LazyTensor* tensor) const {
  const auto found = by_tensor_.find(tensor);
  return found == by_tensor_.end() ? nullptr : found->second;
}

onnx::Model WeightTable::snapshot(onnx::Model model, bool strip_weights) const {
  if (weights_.empty()) return model;
  return map_tensors(std::move(model), [&](const onnx::TensorPtr& tensor, const TensorPlace&) {
    const SourceWeight& weight = *find(tensor.get());
    const bool strips = strip_weights && is_strippable(weight);
    return with_load(*tensor, strips ? Stripped{weight.name} : weight.load);
  });
}

void WeightTable::replace(std::vector<Replacement> replacements, const Stage& stage) {
  plan::Sources changed;
  for (const auto& [weight, load] : replacements) changed.insert(weight->tensor.get());
  const auto exchange = [&] {
    for (auto& [weight, load] : replacements) std::swap(weight->load, load);
  };
  exchange();
  std::vector<plan::Commit> commits;
  std::set<Kind> broken_before = broken_;
  try {
    for (const auto& [weight, load] : replacements) {
      for (const passes::Assumption& assumption : weight->assumptions) {
        if (!holds(assumption)) broken_.insert(assumption.kind);
      }
    }
    commits = stage(changed, broken_ != broken_before);
  } catch (...) {
    exchange();
    broken_.swap(broken_before);
    throw;
  }
  const std::lock_guard lock(runs_);
  for (const plan::Commit& commit : commits) commit();
  for (const auto& [weight, load] : replacements) {
    if (weight->is_missing && !is_stripped(weight->load)) {
      weight->is_missing = false;
      --missing_count_;
    }
  }
}

}  // namespace ingot::engine
