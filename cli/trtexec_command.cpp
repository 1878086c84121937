#include <algorithm>
#include <cstdio>

#include "base/fail.h"
#include "base/file.h"
#include "engine/engine_file.h"
#include "exports.h"
#include "ingot/arrays.h"
#include "trtexec.h"

namespace ingot::cli {
namespace {

constexpr const char* kExamples =
    R"(  ingot trtexec --onnx=model.onnx --saveEngine=model.plan --fp16
  ingot trtexec --onnx=bert.onnx --minShapes=ids:1x1 --optShapes=ids:8x128 --maxShapes=ids:64x512
  ingot trtexec --loadEngine=model.plan --shapes=images:8x3x224x224 --dumpProfile

Other flags of trtexec, such as --memPoolSize, are accepted, and each says that it has no effect.)";

ShapesByName shapes_of(const TrtexecFlags& flags, const std::string& flag) {
  return flags.has(flag) ? flags.shapes.at(flag) : ShapesByName();
}

/// For each input, the shape of the first of these flags that names it.
ShapesByName first_shapes(const TrtexecFlags& flags, const std::vector<std::string>& order) {
  ShapesByName shapes;
  for (const std::string& flag : order) shapes.merge(shapes_of(flags, flag));
  return shapes;
}

Precision precision_of(const TrtexecFlags& flags) {
  if (flags.has("--fp16") || flags.has("--best")) return Precision::kFp16;
  if (flags.has("--bf16")) return Precision::kBf16;
  return flags.has("--noTF32") ? Precision::kFp32 : Precision::kTf32;
}

Arguments source_arguments(TrtexecFlags& flags) {
  if (flags.has("--onnx") == flags.has("--loadEngine")) {
    fail(ErrorCode::kInvalidValue, "give either --onnx=FILE or --loadEngine=FILE");
  }
  Arguments arguments = flags.arguments;
  if (flags.has("--onnx")) {
    arguments.source = flags.files.at("--onnx");
    arguments.precision = precision_of(flags);
    arguments.options.shapes = tuning_hints(flags);
    arguments.options.refittable = flags.has("--refit") || flags.has("--stripWeights");
    return arguments;
  }
  arguments.source = flags.files.at("--loadEngine");
  if (!is_engine_file(arguments.source)) {
    fail(ErrorCode::kModelDeserializeFailed,
         "'{}' is not one of Ingot's engine files. TensorRT's cannot be read: build from the ONNX "
         "model, with --onnx and --saveEngine",
         arguments.source);
  }
  for (const char* flag :
       {"--fp16", "--bf16", "--best", "--noTF32", "--refit", "--minShapes", "--maxShapes"}) {
    if (!flags.has(flag)) continue;
    flags.notes.insert(fmt::format("{} has no effect here: the engine is built already", flag));
  }
  return arguments;
}

/// A script's own cache is TensorRT's, which its other steps may still need.
std::string timing_cache_of(TrtexecFlags& flags) {
  if (!flags.has("--timingCacheFile")) return "";
  const std::string& path = flags.files.at("--timingCacheFile");
  if (engine::is_timing_cache(path)) return path;
  flags.notes.insert(
      fmt::format("'{0}' is not Ingot's timing cache, so it uses '{0}.ingot-cache'", path));
  return path + ".ingot-cache";
}

Tensor read_raw(const std::string& path, const NamedTensor& like) {
  const Tensor& tensor = like.tensor;
  const InputFile file(path);
  if (file.size() != tensor.byte_size() || tensor.dtype() == DType::kString) {
    fail(ErrorCode::kInvalidValue,
         "'{}' has {} bytes; expected {}, for input '{}' as {}{}. Give its shape with --shapes",
         path, file.size(), tensor.byte_size(), like.name, name_of(tensor.dtype()),
         ingot::to_text(tensor.shape()));
  }
  return {tensor.dtype(), tensor.shape(), file.read_all()};
}

void run(const TrtexecFlags& flags, Report& report) {
  const NamedTensors inputs = inputs_for(report.engine, flags);
  report.inputs = inputs;
  report.inputs_generated = flags.arguments.input_files.empty();
  if (flags.has("--dumpOutput") || flags.has("--exportOutput")) {
    const NamedTensors outputs = report.engine.context().run(inputs).named();
    if (flags.has("--dumpOutput")) report.outputs = outputs;
    if (flags.has("--exportOutput")) {
      write_text(flags.files.at("--exportOutput"), to_trtexec_outputs(outputs));
    }
  }
  BenchmarkOptions options = flags.arguments.benchmark;
  options.transfers = !flags.has("--noDataTransfers");
  options.profile = flags.has("--dumpProfile") || flags.has("--exportProfile");
  Benchmark& result = report.benchmark.emplace(benchmark(report.engine, inputs, options));
  if (flags.has("--exportTimes")) {
    write_text(flags.files.at("--exportTimes"), to_trtexec_times(result));
  }
  if (flags.has("--exportProfile")) {
    write_text(flags.files.at("--exportProfile"), to_trtexec_profile(result.profile));
  }
  if (!flags.has("--dumpProfile")) result.profile.clear();
}

/// The lines that scripts look for in trtexec's output.
std::string summary(const Benchmark& result) {
  return fmt::format(
      "\n[I] Throughput: {:.6g} qps\n"
      "[I] Latency: min = {:.6g} ms, max = {:.6g} ms, mean = {:.6g} ms, median = {:.6g} ms, "
      "percentile(90%) = {:.6g} ms, percentile(95%) = {:.6g} ms, percentile(99%) = {:.6g} ms\n",
      result.runs_per_second, result.least, result.most, result.mean, result.median, result.p90,
      result.p95, result.p99);
}

Result execute(TrtexecFlags& flags, bool json) {
  Arguments arguments = source_arguments(flags);
  for (const auto& [flag, path] : flags.files) {
    const bool replaces_engine =
        flag == "--saveEngine" && !flags.has("--onnx") && !flags.has("--stripWeights");
    if (flag != "--onnx" && flag != "--loadEngine" && !replaces_engine) {
      check_keeps_model(arguments, path);
    }
  }
  arguments.runtime.timing_cache = timing_cache_of(flags);
  const std::shared_ptr<const std::string> quantized = quantize_as_asked(flags, arguments);
  if (quantized) arguments.source = *quantized;
  for (const std::string& note : flags.notes) fmt::print(stderr, "ingot: {}\n", note);

  Report report = open(arguments);
  report.describe = flags.has("--dumpLayerInfo");
  std::string saved;
  if (flags.has("--saveEngine")) {
    const std::string& path = flags.files.at("--saveEngine");
    report.engine.save(path, {.strip_weights = flags.has("--stripWeights")});
    saved = fmt::format("wrote {}\n", path);
  }
  if (flags.has("--exportLayerInfo")) {
    write_text(flags.files.at("--exportLayerInfo"), to_trtexec_layers(report.engine.steps()));
  }
  if (!flags.has("--skipInference")) run(flags, report);
  if (json) return {to_json(report)};
  return {to_text(report) + (report.benchmark ? summary(*report.benchmark) : "") + saved +
          "&&&& PASSED ingot trtexec\n"};
}

const Registration kTrtexec([] {
  const auto flags = std::make_shared<TrtexecFlags>();
  return Subcommand{"trtexec", "Build and time a model, with the flags of TensorRT's trtexec",
                    kExamples, trtexec_options(*flags),
                    [flags](bool json) { return execute(*flags, json); }};
});

}  // namespace

ShapeHints tuning_hints(const TrtexecFlags& flags) {
  const ShapesByName least =
      first_shapes(flags, {"--minShapes", "--optShapes", "--shapes", "--maxShapes"});
  const ShapesByName usual =
      first_shapes(flags, {"--optShapes", "--shapes", "--maxShapes", "--minShapes"});
  const ShapesByName most =
      first_shapes(flags, {"--maxShapes", "--optShapes", "--shapes", "--minShapes"});
  ShapeHints hints;
  for (const auto& [name, shape] : usual) hints[name] = {least.at(name), shape, most.at(name)};
  return hints;
}

NamedTensors inputs_for(const Engine& engine, const TrtexecFlags& flags) {
  NamedTensors arrays;
  ShapesByName shapes = first_shapes(flags, {"--shapes", "--optShapes"});
  for (const auto& [name, path] : flags.arguments.input_files) {
    if (!path.ends_with(".npy")) continue;
    shapes[name] = arrays.emplace_back(NamedTensor{name, read_npy(path)}).tensor.shape();
  }
  ShapeHints hints;
  for (const auto& [name, shape] : shapes) hints[name] = {shape, shape, shape};
  NamedTensors inputs = engine.example_inputs(hints);
  for (const auto& [name, path] : flags.arguments.input_files) {
    const auto input = std::ranges::find(inputs, name, &NamedTensor::name);
    if (input == inputs.end()) {
      fail(ErrorCode::kInvalidValue, "--loadInputs names '{}', which is not an input", name);
    }
    const auto array = std::ranges::find(arrays, name, &NamedTensor::name);
    input->tensor = array != arrays.end() ? array->tensor : read_raw(path, *input);
  }
  return inputs;
}

}  // namespace ingot::cli
