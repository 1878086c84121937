// Which inputs and outputs of a model are its cache, and the rewrite that lets one grow in place.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "onnx/importer.h"

namespace ingot::engine {

struct CacheEntry {
  /// As the model declares it.
  onnx::TensorInfo past;
  std::string present;
  /// The axis along which it grows in place, if it does. Then the output has that axis first, so
  /// that new positions follow the old in memory, and the input has only the sizes: it is empty,
  /// with one more axis.
  std::optional<int> growing_axis = {};
  /// The type in which it is kept between runs.
  DType stored = past.dtype;
};

/// Pairs inputs with outputs by name.
std::vector<CacheEntry> find_cache(const onnx::ImportedModel& model);
/// Does nothing unless the present is the past joined to something, and nothing else reads the
/// past.
/// A float32 entry is then kept as `floats`.
void grow_in_place(onnx::ImportedModel& model, CacheEntry& entry, DType floats);
/// Does nothing unless the present is empty, or is the past itself, as for cross-attention. It is
/// then empty, and a float32 entry is kept as `floats`.
void keep_if_unchanged(onnx::ImportedModel& model, CacheEntry& entry, DType floats);

}  // namespace ingot::engine
