// What each command does, once its arguments have been parsed.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ingot/benchmark.h"
#include "ingot/engine.h"

namespace ingot {
struct ImagePreparation;
}

namespace ingot::cli {

struct Arguments {
  /// An ONNX model or an engine file.
  std::string source;
  RuntimeOptions runtime;
  BuildOptions options;
  /// In place of the options' own, since an engine file must agree only if one was asked for.
  std::optional<Precision> precision;
  /// A folder.
  std::string samples;
  /// Input names with their npy files.
  std::vector<std::pair<std::string, std::string>> input_files;
  std::string input_archive;
  /// Null unless an option says how to prepare images.
  std::shared_ptr<ImagePreparation> image;
  std::string output_path;
  SaveOptions save;
  BenchmarkOptions benchmark;
};

/// What a command has to say. Parts that it has nothing for are absent.
struct Report {
  Engine engine;
  /// Why `auto` chose the CPU.
  std::optional<std::string> no_gpu_reason;
  bool loaded = false;
  double seconds_to_open = 0;
  /// The engine's inputs, outputs, metadata and steps are wanted.
  bool describe = false;
  /// Those to describe its outputs for.
  ShapeHints shapes;
  std::optional<NamedTensors> inputs;
  bool inputs_generated = false;
  std::optional<NamedTensors> outputs;
  std::optional<Benchmark> benchmark;
  std::optional<DeviceLimits> limits;
  std::optional<std::string> written;
};

/// Builds the model or loads the engine.
Report open(const Arguments& arguments);
/// Null if none are given.
std::shared_ptr<const Samples> samples_of(const Arguments& arguments);
NamedTensors read_inputs(const Arguments& arguments);
/// Throws if writing there would replace the model.
void check_keeps_model(const Arguments& arguments, const std::string& output_path);

/// Its name, or else its operator and index.
std::string label_of(const SourceNode& node);
/// Text from a model must not break lines or drive the terminal.
std::string printable(std::string text);
std::string to_text(const Report& report);
std::string to_json(const Report& report);

}  // namespace ingot::cli
