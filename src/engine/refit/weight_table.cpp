#include "engine/refit/weight_table.h"

#include <mutex>
#include <utility>

#include "engine/faults.h"
#include "engine/refit/data_tensors.h"

namespace ingot::engine {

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
    if (is_stripped(weights_[i].load)) missing_.push_back(weights_[i].name);
  }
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
  // Zeros give a stripped weight its place on the device. No run sees them.
  if (is_stripped(weight.load)) return {weight.tensor->dtype, weight.tensor->shape};
  return weight.load();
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
  Faults faults;
  for (const std::string& name : missing_) {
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
    const bool strips = strip_weights && weight.is_refittable() && tensor->dtype != DType::kString;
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
  std::vector<std::string> missing = missing_;
  try {
    std::erase_if(missing, [&](const auto& name) { return !is_stripped(find(name)->load); });
    commits = stage(changed);
  } catch (...) {
    exchange();
    throw;
  }
  const std::lock_guard lock(runs_);
  for (const plan::Commit& commit : commits) commit();
  missing_.swap(missing);
}

}  // namespace ingot::engine
