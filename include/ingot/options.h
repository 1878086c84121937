#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ingot/device.h"

namespace ingot {

/// Where an engine runs. An engine file records none of this.
struct RuntimeOptions {
  /// "cpu", "cuda", "cuda:N", or "auto": the first GPU if it can be used, and otherwise the CPU.
  std::string device = "auto";
  /// CPU threads. Zero means as many as the process's affinity and quota allow.
  int threads = 0;
  /// How many calls of `Engine::run` may be under way at once. Each has its own scratch memory.
  int concurrent_runs = 8;
  /// A file of tuning choices, which engines share. It is read if it exists, and then added to.
  std::string timing_cache = {};
};

/// The shapes that an input is likely to have. They guide tuning; any valid shape still runs.
struct ShapeHint {
  std::vector<std::int64_t> least;
  std::vector<std::int64_t> usual;
  std::vector<std::int64_t> most;

  bool operator==(const ShapeHint&) const = default;
};
using ShapeHints = std::map<std::string, ShapeHint>;
using InputShapes = std::map<std::string, std::vector<std::int64_t>>;

struct Samples;

/// A node of the model that an fp16 build keeps in float32, since it would overflow on the samples.
struct PromotedLayer {
  int index = -1;
  std::string name;
  std::string op_type;
  /// The largest magnitude that the samples gave.
  double largest = 0;
  /// If not, only its result is stored in float32.
  bool computes_in_fp32 = false;
};

/// What is compiled. An engine file records all of this but the samples.
struct BuildOptions {
  Precision precision = Precision::kFp32;
  ShapeHints shapes;
  /// Lets `Engine::refit` replace the weights.
  bool refittable = false;
  /// The TensorRT API line that the engine is held to: 8, 10 or 11.
  std::optional<int> line;
  /// From an input's name to the output that each context feeds back into it. Runs neither take
  /// nor return these.
  std::map<std::string, std::string> state;
  /// Leaves an output that ends in DequantizeLinear as integers, with its scales in its descriptor.
  bool quantized_outputs = false;
  /// Layers that stay in float32 under fp16 and bf16: operators, or names with * for any text.
  std::vector<std::string> keep_fp32;
  /// An fp16 build runs these (ingot/samples.h), and adds to `promoted`.
  std::shared_ptr<const Samples> samples;
  std::vector<PromotedLayer> promoted;
};

struct RefitOptions {
  /// A file need not cover every weight. Weights given by name never must.
  bool partial = false;
  /// An fp16 engine runs these with the new weights, and refuses them if a layer would overflow.
  std::shared_ptr<const Samples> samples;
};

struct SaveOptions {
  /// Leaves out the weights of a refittable engine. It then runs only after a refit.
  bool strip_weights = false;
};

/// Reads "NAME=8x128", or with the least and the most, "NAME=1x1:8x128:64x512".
std::pair<std::string, ShapeHint> parse_shape_hint(std::string_view text);

/// Reads `RuntimeOptions::device`. "auto" gives nothing.
std::optional<Device> parse_device(std::string_view text);

/// Why that GPU cannot be used, with the cure; nothing if it can.
std::optional<std::string> gpu_unavailable_reason(int index = 0);

}  // namespace ingot
