#include "engine/refit/replacements.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <unordered_set>

#include "base/elements.h"
#include "engine/refit/graph_match.h"
#include "engine/signature.h"

namespace ingot::engine {
namespace {

constexpr ErrorCode kFailed = ErrorCode::kRefitFailed;

bool are_equal(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  if (a.dtype() == DType::kString) {
    return std::ranges::equal(elements<std::string>(a), elements<std::string>(b));
  }
  return a.byte_size() == 0 || std::memcmp(bytes_of(a), bytes_of(b), a.byte_size()) == 0;
}

std::string values_text(const Tensor& tensor) {
  constexpr std::int64_t kMostShown = 8;
  const std::string type = name_of(tensor.dtype()) + to_text(tensor.shape());
  if (tensor.dtype() == DType::kString || tensor.element_count() > kMostShown) return type;
  if (!is_float(tensor.dtype())) return to_text(to_integers(tensor));
  std::string text;
  for (const double value : to_doubles(tensor)) {
    text += fmt::format("{}{:.9g}", text.empty() ? "" : ", ", value);
  }
  return "[" + text + "]";
}

/// Checks one given tensor after another against the engine's.
class Checker {
 public:
  Faults faults;
  std::vector<Replacement> replacements;

  void add(SourceWeight& weight, const LazyTensor& given, const std::string& given_name,
           const NodePlace& place = {}) {
    const LazyTensor& ours = *weight.tensor;
    const std::string label = given_name == weight.name
                                  ? fmt::format("'{}'", weight.name)
                                  : fmt::format("'{}' ('{}' in the file)", weight.name, given_name);
    const bool has_type = converts(given.dtype, ours.dtype);
    const Load load = [load = given.load, dtype = ours.dtype] { return convert(load(), dtype); };
    if (weight.is_structure && has_type) {
      const Tensor was = weight.load();
      const Tensor is = load();
      if (are_equal(was, is)) return;
      return locate(faults.add(kFailed,
                               "the constant {} has changed from {} to {}, but it is part of the "
                               "engine's structure (a shape, an axis or a constant of a fused "
                               "layer): build a new engine",
                               label, values_text(was), values_text(is)),
                    place);
    }
    if (!has_type) {
      locate(faults.add(kFailed, "the weight {} has type {}; expected {}", label,
                        name_of(given.dtype), name_of(ours.dtype)),
             place);
    }
    if (given.shape != ours.shape) {
      locate(faults.add(kFailed, "the weight {} has shape {}; expected {}", label,
                        to_text(given.shape), to_text(ours.shape)),
             place);
    }
    replacements.push_back({&weight, load});
  }

  void add_missing(const SourceWeight& weight, const NodePlace& place = {}) {
    locate(faults.add(kFailed,
                      "the weight '{}' is missing from the file, and the refit is not partial",
                      weight.name),
           place);
  }

  std::vector<Replacement> finish() {
    faults.throw_if_any();
    return std::move(replacements);
  }
};

bool hold_the_same(const onnx::TensorPtr& a, const onnx::TensorPtr& b) {
  return a && b && a->shape == b->shape && are_equal(a->load(), b->load());
}

}  // namespace

std::vector<Replacement> replacements_by_name(const WeightTable& table,
                                              const std::vector<LazyTensor>& given, bool partial) {
  Checker checker;
  std::unordered_set<const SourceWeight*> covered;
  for (const LazyTensor& tensor : given) {
    SourceWeight* weight = table.find(tensor.name);
    if (!weight) {
      checker.faults.add(kFailed, "unknown weight '{}': the engine has none of that name",
                         tensor.name);
    } else if (!covered.insert(weight).second) {
      checker.faults.add(kFailed, "the weight '{}' is given twice", tensor.name);
    } else {
      checker.add(*weight, tensor, tensor.name);
    }
  }
  if (partial) return checker.finish();
  for (const SourceWeight& weight : table.all()) {
    if (weight.is_refittable() && !covered.contains(&weight)) checker.add_missing(weight);
  }
  return checker.finish();
}

std::vector<Replacement> replacements_by_place(const WeightTable& table, const onnx::Model& ours,
                                               onnx::Model theirs, bool partial) {
  Checker checker;
  theirs = map_tensors(std::move(theirs), [](const auto& tensor, const auto&) { return tensor; });
  const std::vector<TensorMatch> matches = match_graphs(ours, theirs, checker.faults);
  std::unordered_map<const SourceWeight*, const TensorMatch*> firsts;
  for (const TensorMatch& match : matches) {
    SourceWeight* weight = table.find(match.ours.get());
    if (!weight) {
      if (hold_the_same(match.ours, match.theirs)) continue;
      locate(checker.faults.add(kFailed, "the default of the attribute '{}' has changed",
                                match.their_name),
             match.place);
      continue;
    }
    const TensorMatch& first = *firsts.try_emplace(weight, &match).first->second;
    if (&first != &match && !weight->is_structure) {
      if (hold_the_same(first.theirs, match.theirs)) continue;
      locate(checker.faults.add(
                 kFailed,
                 "'{}' and '{}' now differ, but the first export merged them into the one weight "
                 "'{}' because they were equal: build a new engine from the new export",
                 first.their_name, match.their_name, weight->name),
             match.place);
    } else if (match.theirs) {
      checker.add(*weight, *match.theirs, match.their_name, match.place);
    } else if (!partial) {
      checker.add_missing(*weight, match.place);
    }
  }
  return checker.finish();
}

}  // namespace ingot::engine
