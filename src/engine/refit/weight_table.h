// The tensors of a refittable engine's model. The compiled model loads each through this table, so
// a refit changes an entry and has the device compute again what depends on it.
#pragma once

#include <deque>
#include <memory>
#include <set>
#include <shared_mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/refit/fair_mutex.h"
#include "engine/refit/model_tensors.h"
#include "passes/assumption.h"
#include "plan/backend.h"

namespace ingot::engine {

struct SourceWeight {
  /// Unique in the engine.
  std::string name;
  /// As the model holds it.
  onnx::TensorPtr tensor;
  /// Its present elements.
  Load load;
  /// Compiling read it, so that it can never change.
  bool is_structure = false;
  /// The compiled graph computes with it.
  bool is_used = false;
  /// It was stripped, and no refit has committed it since.
  bool is_missing = false;
  /// What compiling relied on about it.
  std::vector<passes::Assumption> assumptions;

  bool is_refittable() const { return is_used && !is_structure; }
};

struct Replacement {
  SourceWeight* weight = nullptr;
  Load load;
};

/// Only `begin_run` is safe without the engine's lock.
class WeightTable {
 public:
  /// Points the model's tensors at the table. Unless `refittable`, the table stays empty.
  WeightTable(onnx::Model& model, bool refittable);
  WeightTable(const WeightTable&) = delete;
  WeightTable& operator=(const WeightTable&) = delete;

  /// While the result lives, whatever is loaded becomes structure.
  [[nodiscard]] std::shared_ptr<void> watch_reads();
  bool is_data(const LazyTensor& tensor) const { return data_.contains(&tensor); }
  /// Whether it holds now. Refits then check it.
  bool grant(const passes::Assumption& assumption);
  void note_uses(const ir::Graph& graph);

  /// Holds off refits while the result lives. Throws if weights are missing.
  std::shared_lock<FairMutex> begin_run();

  const std::deque<SourceWeight>& all() const { return weights_; }
  /// Null if there is none.
  SourceWeight* find(const std::string& name) const;
  SourceWeight* find(const LazyTensor* tensor) const;
  std::vector<std::string> missing() const;
  std::size_t missing_count() const { return missing_count_; }

  /// The table's model as it is now, which later refits do not change.
  onnx::Model snapshot(onnx::Model model, bool strip_weights = false) const;

  /// Calls `stage` with the new elements loading, and commits what it returns between runs. If it
  /// throws, nothing has changed. If they break an assumption, it must compile the model again.
  using Stage = std::function<std::vector<plan::Commit>(const plan::Sources&, bool must_compile)>;
  void replace(std::vector<Replacement> replacements, const Stage& stage);

 private:
  void name_weights(const std::vector<TensorPlace>& places);
  Tensor read(SourceWeight& weight) const;
  bool holds(const passes::Assumption& assumption) const;

  std::deque<SourceWeight> weights_;
  std::unordered_map<std::string, SourceWeight*> by_name_;
  std::unordered_map<const LazyTensor*, SourceWeight*> by_tensor_;
  plan::Sources data_;
  bool is_watching_ = false;
  /// Runs share it. A commit holds it alone, as does any change to what is missing.
  FairMutex runs_;
  std::size_t missing_count_ = 0;
  /// Never granted again, so that refits cannot go on compiling.
  std::set<passes::Assumption::Kind> broken_;
};

}  // namespace ingot::engine
