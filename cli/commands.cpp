#include "commands.h"

#include <chrono>
#include <filesystem>

#include "base/fail.h"
#include "ingot/arrays.h"

namespace ingot::cli {
namespace {

/// A damaged engine file is still reported as one.
bool names_engine(const std::string& path) {
  return is_engine_file(path) || path.ends_with(".ingot");
}

Report open(const Arguments& arguments) {
  const auto began = std::chrono::steady_clock::now();
  const bool loaded = names_engine(arguments.source);
  const BuildOptions options{arguments.precision.value_or(Precision::kFp32), arguments.shapes};
  Report report{.engine = loaded ? load(arguments.source, arguments.runtime)
                                 : build(arguments.source, options, arguments.runtime),
                .loaded = loaded};
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - began;
  report.seconds_to_open = taken.count();

  const Precision precision = report.engine.build_options().precision;
  if (arguments.precision && *arguments.precision != precision) {
    fail(ErrorCode::kInvalidValue,
         "'{}' is an engine built in {}; for {}, build another from the ONNX model",
         arguments.source, name_of(precision), name_of(*arguments.precision));
  }
  if (!parse_device(arguments.runtime.device)) report.no_gpu_reason = gpu_unavailable_reason();
  return report;
}

NamedTensors read_inputs(const Arguments& arguments) {
  NamedTensors inputs;
  if (!arguments.input_archive.empty()) inputs = read_npz(arguments.input_archive);
  for (const auto& [name, path] : arguments.input_files) inputs.push_back({name, read_npy(path)});
  return inputs;
}

void check_keeps_model(const Arguments& arguments) {
  std::error_code absent;
  if (std::filesystem::equivalent(arguments.source, arguments.output_path, absent)) {
    fail(ErrorCode::kInvalidValue, "the output '{}' would replace the model; choose another name",
         arguments.output_path);
  }
}

}  // namespace

Report run_command(const Arguments& arguments) {
  check_keeps_model(arguments);
  const NamedTensors inputs = read_inputs(arguments);
  Report report = open(arguments);
  report.outputs = report.engine.run(inputs).named();
  if (!arguments.output_path.empty()) {
    write_npz(arguments.output_path, *report.outputs);
    report.written = arguments.output_path;
  }
  return report;
}

Report build_command(const Arguments& arguments) {
  if (!names_engine(arguments.source)) {
    check_keeps_model(arguments);
  } else if (!arguments.shapes.empty()) {
    fail(ErrorCode::kInvalidValue,
         "'{}' is an engine file, which keeps its shapes; --shape needs the ONNX model",
         arguments.source);
  }
  Report report = open(arguments);
  report.engine.save(arguments.output_path);
  report.written = arguments.output_path;
  return report;
}

Report bench_command(const Arguments& arguments) {
  const NamedTensors given = read_inputs(arguments);
  Arguments tuned = arguments;
  for (const NamedTensor& input : given) {
    const std::vector<std::int64_t> shape = input.tensor.shape();
    if (arguments.shapes.empty()) tuned.shapes[input.name] = {shape, shape, shape};
  }
  Report report = open(tuned);
  report.inputs_generated = given.empty();
  report.inputs = given.empty() ? report.engine.example_inputs(arguments.shapes) : given;
  report.benchmark = benchmark(report.engine, *report.inputs, arguments.benchmark);
  return report;
}

Report inspect_command(const Arguments& arguments) {
  Report report = open(arguments);
  report.describe = true;
  return report;
}

}  // namespace ingot::cli
