#include "commands.h"

#include <chrono>
#include <filesystem>

#include "base/fail.h"
#include "command_line.h"
#include "exports.h"
#include "images.h"
#include "ingot/arrays.h"
#include "ingot/samples.h"
#include "progress_line.h"

namespace ingot::cli {
namespace {

/// A damaged engine file is still reported as one.
bool names_engine(const std::string& path) {
  return is_engine_file(path) || path.ends_with(".ingot");
}

Report run_command(const Arguments& arguments) {
  check_keeps_model(arguments, arguments.output_path);
  Arguments arrays = arguments;
  const NamedTensors images = take_images(arrays);
  NamedTensors inputs = read_inputs(arrays);
  Report report = open(arguments);
  for (const NamedTensor& image : images) {
    inputs.push_back(prepare_image(image, report.engine, arguments));
  }
  report.outputs = report.engine.context().run(inputs).named();
  if (!arguments.output_path.empty()) {
    write_npz(arguments.output_path, *report.outputs);
    report.written = arguments.output_path;
  }
  return report;
}

Report build_command(const Arguments& arguments) {
  if (!names_engine(arguments.source)) {
    check_keeps_model(arguments, arguments.output_path);
  } else if (!arguments.options.shapes.empty()) {
    fail(ErrorCode::kInvalidValue,
         "'{}' is an engine file, which keeps its shapes; --shape needs the ONNX model",
         arguments.source);
  } else if (arguments.save.strip_weights) {
    check_keeps_model(arguments, arguments.output_path);
  }
  Report report = open(arguments);
  report.engine.save(arguments.output_path, arguments.save);
  report.written = arguments.output_path;
  return report;
}

/// Tunes for the given inputs, or else generates some.
Report open_with_inputs(const Arguments& arguments) {
  check_keeps_model(arguments, arguments.output_path);
  const NamedTensors given = read_inputs(arguments);
  Arguments tuned = arguments;
  for (const NamedTensor& input : given) {
    const std::vector<std::int64_t> shape = input.tensor.shape();
    if (arguments.options.shapes.empty()) tuned.options.shapes[input.name] = {shape, shape, shape};
  }
  Report report = open(tuned);
  report.inputs_generated = given.empty();
  report.inputs = given.empty() ? report.engine.example_inputs(arguments.options.shapes) : given;
  return report;
}

Report bench_command(const Arguments& arguments) {
  Report report = open_with_inputs(arguments);
  const bool traced = !arguments.output_path.empty();
  BenchmarkOptions options = arguments.benchmark;
  options.profile = options.profile || traced;
  Benchmark& result = report.benchmark.emplace(benchmark(report.engine, *report.inputs, options));
  if (traced) {
    write_text(arguments.output_path, to_trace(report.engine, result));
    report.written = arguments.output_path;
  }
  if (!arguments.benchmark.profile) result.profile.clear();
  if (arguments.benchmark.profile) {
    const Device device = report.engine.device();
    report.limits = device.kind == Device::Kind::kCpu
                        ? measure_cpu_limits(arguments.runtime.threads)
                        : measure_gpu_limits(device, report.engine.build_options().precision);
  }
  return report;
}

Report write_page(const Arguments& arguments) {
  Report report = open_with_inputs(arguments);
  std::vector<Step> steps;
  std::string untimed_reason;
  try {
    steps = profile(report.engine, *report.inputs);
  } catch (const Error& error) {
    // The rest of the page is still of use.
    if (!report.inputs_generated) throw;
    steps = report.engine.steps();
    untimed_reason = error.what();
  }
  const std::string title = std::filesystem::path(arguments.source).filename();
  write_text(arguments.output_path,
             to_html(title, report.engine, *report.inputs, steps, untimed_reason));
  report.written = arguments.output_path;
  return report;
}

Report inspect_command(const Arguments& arguments) {
  if (!arguments.output_path.empty()) return write_page(arguments);
  Report report = open(arguments);
  report.describe = true;
  report.shapes = arguments.options.shapes;
  return report;
}

constexpr const char* kRunExamples =
    R"(  ingot run model.onnx --input images=cat.npy
  ingot run model.onnx --input images=cat.jpg --scale 1/255 --mean 0 --channel-order rgb
  ingot run bert.ingot --inputs tokens.npz -o outputs.npz --device cuda)";
constexpr const char* kBuildExamples =
    R"(  ingot build model.onnx -o model.ingot --precision fp16
  ingot build bert.onnx -o bert.ingot --shape ids=1x1:8x128:64x512
  ingot build model.ingot -o model.ingot --device cuda    (adds this GPU's tuning))";
constexpr const char* kBenchExamples =
    R"(  ingot bench model.onnx --profile
  ingot bench model.onnx --trace trace.json
  ingot bench bert.ingot --shape ids=8x128 --json
  ingot bench bert.ingot --inputs tokens.npz --device cpu --threads 4)";
constexpr const char* kInspectExamples =
    R"(  ingot inspect model.onnx --precision fp16
  ingot inspect model.onnx --html model.html
  ingot inspect model.ingot --json)";

/// A subcommand on a model. `add_options` gives it options beside the common ones.
Subcommand on_model(Subcommand subcommand, Report (*command)(const Arguments&),
                    void (*add_options)(std::vector<Option>&, Arguments&)) {
  const auto arguments = std::make_shared<Arguments>();
  subcommand.options = model_options(*arguments);
  add_options(subcommand.options, *arguments);
  subcommand.execute = [arguments, command](bool json) {
    const Report report = command(*arguments);
    return Result{json ? to_json(report) : to_text(report)};
  };
  return subcommand;
}

void add_run_options(std::vector<Option>& options, Arguments& arguments) {
  add_input_options(options, arguments);
  add_image_options(options, arguments);
  options.push_back(text_option("-o,--output", "FILE.npz", "Save the outputs instead of printing",
                                arguments.output_path));
}

Option engine_output_option(Arguments& arguments) {
  return required(
      text_option("-o,--output", "FILE.ingot", "The engine file to write", arguments.output_path));
}

Option state_option(Arguments& arguments) {
  const auto read = [&](const std::string& text) {
    const std::size_t equals = text.find('=');
    if (equals == std::string::npos)
      fail(ErrorCode::kInvalidValue, "got '{}'; expected IN=OUT", text);
    arguments.options.state[text.substr(0, equals)] = text.substr(equals + 1);
  };
  return {"--state", "IN=OUT", "An input that each context feeds from an output; repeat for each",
          read,      false,    true};
}

void add_build_options(std::vector<Option>& options, Arguments& arguments) {
  options.push_back(state_option(arguments));
  options.push_back(line_option(arguments));
  options.push_back(shape_option(arguments));
  options.push_back(engine_output_option(arguments));
  options.push_back(
      flag("--refittable", "Let 'ingot refit' replace the weights", arguments.options.refittable));
  options.push_back(flag("--strip-weights", "Leave the weights out, for 'ingot refit' to supply",
                         arguments.save.strip_weights));
}

void add_bench_options(std::vector<Option>& options, Arguments& arguments) {
  add_input_options(options, arguments);
  options.push_back(shape_option(arguments));
  options.push_back(flag("--profile", "Time each step too", arguments.benchmark.profile));
  options.push_back(text_option("--trace", "FILE.json", "Write the runs and steps, for Perfetto",
                                arguments.output_path));
  options.push_back({"--seconds", "S", "How long to measure (default 1)", [&](const auto& text) {
                       arguments.benchmark.seconds = parse_number(text, 0, 600);
                     }});
}

void add_inspect_options(std::vector<Option>& options, Arguments& arguments) {
  options.push_back(text_option("--html", "FILE.html",
                                "Write a page with the graph, the memory plan and the times",
                                arguments.output_path));
  add_input_options(options, arguments);
  options.push_back(shape_option(arguments));
}

const Registration kRun([] {
  return on_model({"run", "Run a model once", kRunExamples}, run_command, add_run_options);
});
const Registration kBuild([] {
  return on_model({"build", "Write an engine file", kBuildExamples}, build_command,
                  add_build_options);
});
const Registration kBench([] {
  return on_model({"bench", "Time a model, on generated inputs unless given some", kBenchExamples},
                  bench_command, add_bench_options);
});
const Registration kInspect([] {
  return on_model({"inspect", "Show the inputs, outputs and compiled steps", kInspectExamples},
                  inspect_command, add_inspect_options);
});

}  // namespace

Report open(const Arguments& arguments) {
  const auto began = std::chrono::steady_clock::now();
  const bool loaded = names_engine(arguments.source);
  BuildOptions options = arguments.options;
  options.precision = arguments.precision.value_or(options.precision);
  if (loaded &&
      (!arguments.samples.empty() || !options.keep_fp32.empty() || options.quantized_outputs)) {
    fail(ErrorCode::kInvalidValue,
         "'{}' is an engine file, which keeps its options; --samples, --keep-fp32 and "
         "--quantized-outputs need the ONNX model",
         arguments.source);
  }
  if (loaded && (options.line || !options.state.empty())) {
    fail(ErrorCode::kInvalidValue, "'{}' is an engine file; --line and --state need the ONNX model",
         arguments.source);
  }
  options.samples = samples_of(arguments);
  options.refittable = options.refittable || arguments.save.strip_weights;
  std::optional<Engine> engine;
  show_progress([&] {
    engine = loaded ? load(arguments.source, arguments.runtime)
                    : build(arguments.source, options, arguments.runtime);
  });
  Report report{.engine = *engine, .loaded = loaded};
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - began;
  report.seconds_to_open = taken.count();

  const Precision precision = report.engine.build_options().precision;
  if (arguments.precision && *arguments.precision != precision) {
    fail(ErrorCode::kInvalidValue,
         "'{}' is an engine built in {}; for {}, build another from the ONNX model",
         arguments.source, name_of(precision), name_of(*arguments.precision));
  }
  if (options.refittable && !report.engine.build_options().refittable) {
    fail(ErrorCode::kInvalidValue,
         "'{}' is an engine that is not refittable; build another from the ONNX model",
         arguments.source);
  }
  if (!parse_device(arguments.runtime.device)) report.no_gpu_reason = gpu_unavailable_reason();
  return report;
}

void check_keeps_model(const Arguments& arguments, const std::string& output_path) {
  std::error_code absent;
  if (std::filesystem::equivalent(arguments.source, output_path, absent)) {
    fail(ErrorCode::kInvalidValue, "the output '{}' would replace the model; choose another name",
         output_path);
  }
}

std::shared_ptr<const Samples> samples_of(const Arguments& arguments) {
  if (arguments.samples.empty()) return nullptr;
  return std::make_shared<const Samples>(read_samples(arguments.samples));
}

NamedTensors read_inputs(const Arguments& arguments) {
  NamedTensors inputs;
  if (!arguments.input_archive.empty()) inputs = read_npz(arguments.input_archive);
  for (const auto& [name, path] : arguments.input_files) inputs.push_back({name, read_npy(path)});
  return inputs;
}

}  // namespace ingot::cli
