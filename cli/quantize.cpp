// ingot quantize.
#include "ingot/quantize.h"

#include <algorithm>

#include "base/fail.h"
#include "command_line.h"
#include "json.h"
#include "progress_line.h"

namespace ingot::cli {
namespace {

struct QuantizeArguments : Arguments {
  QuantizeOptions quantize;
};

std::string report_text(const QuantizeReport& report, const QuantizeArguments& arguments) {
  std::string text = "    error  runs in  layer\n";
  for (const auto& [node, error, quantized] : report.layers) {
    text += fmt::format("{:9.2e}  {:7}  {}\n", error, quantized ? "int8" : "float32",
                        printable(label_of(node)));
  }
  return text +
         fmt::format(
             "\n{} of {} layers are quantised\nerror (1 - cosine similarity) {:.2e} within a "
             "budget of {:.2e}; on the worst sample {:.2e}\nwrote {}\n",
             std::ranges::count(report.layers, true, &QuantizedLayer::quantized),
             report.layers.size(), report.error, arguments.quantize.max_error, report.worst_error,
             arguments.output_path);
}

std::string report_json(const QuantizeReport& report, const QuantizeArguments& arguments) {
  Json json = {{"error", report.error},
               {"worst_error", report.worst_error},
               {"max_error", arguments.quantize.max_error},
               {"written", arguments.output_path}};
  for (const auto& [node, error, quantized] : report.layers) {
    json["layers"].push_back({{"index", node.index},
                              {"name", node.name},
                              {"op_type", node.op_type},
                              {"error", error},
                              {"quantized", quantized}});
  }
  return dump(json);
}

std::vector<Option> quantize_options(QuantizeArguments& arguments) {
  QuantizeOptions& options = arguments.quantize;
  return {required(text_option("model", "FILE.onnx", "A float32 ONNX model", arguments.source)),
          required(text_option("--samples", "DIR", "Real inputs, an npz or npy file for each run",
                               arguments.samples)),
          required(text_option("-o,--output", "FILE.onnx", "The QDQ model to write",
                               arguments.output_path)),
          {"--calibration", "min-max|percentile|least-error",
           "How ranges are chosen (default least-error)",
           [&](const std::string& text) { options.calibration = parse_calibration(text); }},
          {"--percentile", "P", "For --calibration percentile (default 99.999)",
           [&](const std::string& text) { options.percentile = parse_number(text, 50, 100); }},
          {"--max-error", "E", "The budget for 1 - cosine similarity to float32 (default 0.005)",
           [&](const std::string& text) { options.max_error = parse_number(text, 0, 2); }},
          keep_fp32_option(options.keep_fp32),
          threads_option(arguments)};
}

const Registration kQuantize([] {
  const auto arguments = std::make_shared<QuantizeArguments>();
  return Subcommand{
      "quantize", "Write a model whose products run in 8-bit integers",
      "  ingot quantize model.onnx --samples inputs/ -o model.int8.onnx\n"
      "  ingot quantize bert.onnx --samples tokens/ -o bert.int8.onnx --max-error 0.001",
      quantize_options(*arguments), [arguments](bool json) {
        arguments->quantize.threads = arguments->runtime.threads;
        QuantizeReport report;
        show_progress([&] {
          report = quantize(arguments->source, read_samples(arguments->samples),
                            arguments->output_path, arguments->quantize);
        });
        return Result{json ? report_json(report, *arguments) : report_text(report, *arguments)};
      }};
});

}  // namespace
}  // namespace ingot::cli
