// What an engine file holds. It is data: loading compiles it again, and skips only the tuning.
#pragma once

#include <memory>
#include <string>

#include "engine/sections.h"
#include "ingot/options.h"
#include "onnx/model.h"
#include "plan/backend.h"

namespace ingot::engine {

struct Recipe {
  onnx::Model model;
  BuildOptions options;
  /// For every target that the engine has been built on.
  plan::TuningCache tuning;
};

/// Kernels assume that an element narrower than its byte holds one of its type's values.
bool has_valid_elements(const Tensor& tensor);

/// Holds one weight in memory at a time.
void write_engine_file(const std::string& path, const Recipe& recipe);
/// The weights stay in the file until they are loaded.
Recipe read_engine_file(const std::shared_ptr<const SectionReader>& file);

/// A timing cache is such a file with nothing but its tuning. One that is absent or empty counts.
bool is_timing_cache(const std::string& path);
/// Throws if the file is something else.
plan::TuningCache read_timing_cache(const std::string& path);
void add_to_timing_cache(const std::string& path, plan::TuningCache tuning);

}  // namespace ingot::engine
