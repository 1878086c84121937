#include "base/fail.h"
#include "engine/text.h"
#include "trtexec.h"

namespace ingot::cli {
namespace {

struct Described {
  /// With its older spellings, after commas.
  const char* name;
  const char* help;
};

constexpr Described kSwitches[] = {
    {"--fp16", "Compute float32 layers in float16"},
    {"--bf16", "Compute them in bfloat16"},
    {"--int8", "Quantise a float model, by --calib or --loadInputs"},
    {"--best", "As --fp16, and with --calib as --int8 too"},
    {"--noTF32", "Compute them in float32, not TF32"},
    {"--refit", "Build a refittable engine"},
    {"--stripWeights,--stripAllWeights", "Save a refittable engine without its weights"},
    {"--skipInference,--buildOnly", "Do not run the engine"},
    {"--noDataTransfers", "Keep inputs and outputs on the device"},
    {"--dumpOutput", "Print the outputs"},
    {"--dumpProfile", "Print the time of each step"},
    {"--dumpLayerInfo", "Print the steps"},
};

constexpr Described kFiles[] = {
    {"--onnx", "The model to build"},
    {"--loadEngine", "An engine file to open instead"},
    {"--saveEngine", "The engine file to write"},
    {"--calib", "TensorRT's calibration cache, or a folder of samples"},
    {"--timingCacheFile", "Tuning choices to start from, and to add to"},
    {"--exportTimes", "Write the time of each run, as JSON"},
    {"--exportOutput", "Write the outputs, as JSON"},
    {"--exportProfile", "Write the time of each step, as JSON"},
    {"--exportLayerInfo", "Write the steps, as JSON"},
};

constexpr Described kShapes[] = {
    {"--shapes", "The shapes to run"},
    {"--minShapes", "The least shapes to tune for"},
    {"--optShapes", "The usual shapes"},
    {"--maxShapes", "The largest shapes to tune for; larger ones still run"},
};

struct Idle {
  /// Separated by spaces. One that takes a value ends in "=".
  const char* names;
  const char* reason;
};

constexpr Idle kIdle[] = {
    {"--fp8 --int4", "the layers that the model quantises run as it says"},
    {"--memPoolSize= --workspace=", "scratch memory is what the shapes need"},
    {"--builderOptimizationLevel= --avgTiming= --minTiming= --tacticSources= --noBuilderCache "
     "--sparsity= --maxAuxStreams= --preview=",
     "Ingot has one way to build"},
    {"--useCudaGraph", "on a GPU, runs always go through a CUDA graph"},
    {"--explicitBatch", "the batch is always an axis of the inputs"},
    {"--stronglyTyped", "layers keep the model's types unless --fp16 or --bf16 is given"},
    {"--versionCompatible --vc --hardwareCompatibilityLevel= --excludeLeanRuntime",
     "an engine file opens on any device and in later releases"},
    {"--precisionConstraints= --layerPrecisions= --layerOutputTypes=",
     "Ingot chooses the layers that stay in float32"},
    {"--inputIOFormats= --outputIOFormats=",
     "inputs and outputs keep the model's types and layout"},
    {"--useDLACore= --allowGPUFallback", "Ingot does not use a DLA"},
    {"--plugins= --staticPlugins= --dynamicPlugins=", "TensorRT's plugins cannot be loaded"},
    {"--verbose --profilingVerbosity= --separateProfileRun --avgRuns= --percentile=",
     "the report has one form, and steps are always timed in runs of their own"},
    {"--useSpinWait --threads --exposeDMA --useManagedMemory --idleTime= --sleepTime=",
     "each stream runs without pause, from a thread of its own"},
};

std::string first_name(std::string_view names) { return std::string(engine::split(names, ',')[0]); }

std::string unquoted(std::string_view name) {
  const bool quoted = name.size() >= 2 && name.starts_with('\'') && name.ends_with('\'');
  return std::string(quoted ? name.substr(1, name.size() - 2) : name);
}

/// Reads "images:1x3x8x8,'ids:0':1x9". A name may hold colons, and a scalar's shape is "scalar".
void read_shapes(const std::string& text, ShapesByName& shapes) {
  for (const std::string_view entry : engine::split(text, ',')) {
    const std::size_t colon = entry.rfind(':');
    std::vector<std::int64_t> shape;
    bool valid = colon != std::string_view::npos && colon > 0;
    if (valid && !entry.ends_with(":scalar") && !entry.ends_with(':')) {
      for (const std::string_view part : engine::split(entry.substr(colon + 1), 'x')) {
        const std::optional<std::int64_t> size = engine::parse_size(part);
        valid = valid && size;
        shape.push_back(size.value_or(0));
      }
    }
    if (!valid) fail(ErrorCode::kInvalidValue, "got '{}'; expected NAME:1x3x224x224", entry);
    shapes[unquoted(entry.substr(0, colon))] = shape;
  }
}

void read_input_files(const std::string& text, Arguments& arguments) {
  for (const std::string_view entry : engine::split(text, ',')) {
    const std::size_t colon = entry.rfind(':');
    if (colon == std::string_view::npos) {
      fail(ErrorCode::kInvalidValue, "got '{}'; expected NAME:FILE", entry);
    }
    arguments.input_files.emplace_back(unquoted(entry.substr(0, colon)), entry.substr(colon + 1));
  }
}

std::vector<Option> run_options(Arguments& arguments) {
  constexpr double kSecondsInADay = 86400;
  BenchmarkOptions& benchmark = arguments.benchmark;
  benchmark = {.seconds = 3, .warm_up_seconds = 0.2, .least_runs = 10, .back_to_back = false};
  return {
      {"--loadInputs", "NAME:FILE,...", "Raw elements, or npy files (default: generated)",
       [&](const std::string& text) { read_input_files(text, arguments); }},
      {"--warmUp", "MS", "How long to run before measuring (default 200)",
       [&](const std::string& text) {
         benchmark.warm_up_seconds = parse_number(text, 0, 1000 * kSecondsInADay) / 1000;
       }},
      {"--duration", "S", "How long to measure (default 3)",
       [&](const std::string& text) { benchmark.seconds = parse_number(text, 0, kSecondsInADay); }},
      {"--iterations", "N", "The least runs on each stream (default 10)",
       [&](const std::string& text) {
         benchmark.least_runs = std::max(1, static_cast<int>(parse_number(text, 0, 1e8)));
       }},
      {"--infStreams,--streams", "N", "Contexts that run at once (default 1)",
       [&](const std::string& text) {
         benchmark.streams = static_cast<int>(parse_number(text, 1, 256));
       }},
      {"--device", "N|auto|cpu", "A GPU's number; auto, the default, prefers a GPU",
       [&](const std::string& text) {
         device_option(arguments).read(engine::parse_size(text) ? "cuda:" + text : text);
       }},
  };
}

Option idle_option(std::string_view spelling, const char* reason, TrtexecFlags& flags) {
  const bool has_value = spelling.ends_with('=');
  const std::string name(spelling.substr(0, spelling.size() - (has_value ? 1 : 0)));
  const std::string note = fmt::format("{} has no effect here: {}", name, reason);
  return {name, has_value ? "VALUE" : "", "",
          [&flags, note](const std::string&) { flags.notes.insert(note); }};
}

}  // namespace

std::vector<Option> trtexec_options(TrtexecFlags& flags) {
  std::vector<Option> options;
  for (const Described& flag : kFiles) {
    options.push_back(
        {flag.name, "FILE", flag.help,
         [&flags, name = flag.name](const std::string& path) { flags.files[name] = path; }});
  }
  for (const Described& flag : kShapes) {
    options.push_back({flag.name, "NAME:1x3x8x8,...", flag.help,
                       [&flags, name = flag.name](const std::string& text) {
                         read_shapes(text, flags.shapes[name]);
                       }});
  }
  for (const Described& flag : kSwitches) {
    options.push_back(
        {flag.name, "", flag.help, [&flags, name = first_name(flag.name)](const std::string&) {
           flags.switches.insert(name);
         }});
  }
  for (const Option& option : run_options(flags.arguments)) options.push_back(option);
  for (const Idle& idle : kIdle) {
    for (const std::string_view spelling : engine::split(idle.names, ' ')) {
      options.push_back(idle_option(spelling, idle.reason, flags));
    }
  }
  for (Option& option : options) option.repeats = true;
  return options;
}

}  // namespace ingot::cli
