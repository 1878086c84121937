#include <filesystem>

#include "base/fail.h"
#include "command_line.h"

namespace ingot::cli {
namespace {

constexpr const char* kExamples =
    R"(  ingot refit model.ingot finetuned.onnx -o finetuned.ingot
  ingot refit model.ingot head.safetensors --partial -o model.ingot)";

struct RefitArguments : Arguments {
  std::string weights;
  RefitOptions refit;
};

Result execute(const RefitArguments& arguments, bool json) {
  std::error_code absent;
  if (std::filesystem::equivalent(arguments.weights, arguments.output_path, absent)) {
    fail(ErrorCode::kInvalidValue, "the output '{}' would replace the weights; choose another name",
         arguments.output_path);
  }
  RefitOptions options = arguments.refit;
  options.samples = samples_of(arguments);
  const Engine engine = load(arguments.source, arguments.runtime);
  const DiagnosticSnapshot snapshot = engine.refit(arguments.weights, options);
  engine.save(arguments.output_path);
  return {json ? ingot::to_json(snapshot)
               : fmt::format("{} on {}\nwrote {}\n", snapshot.summary, name_of(engine.device()),
                             arguments.output_path)};
}

const Registration kRefit([] {
  const auto arguments = std::make_shared<RefitArguments>();
  return Subcommand{
      "refit",
      "Replace the weights of a refittable engine",
      kExamples,
      {required(text_option("engine", "FILE", "An engine file", arguments->source)),
       required(text_option("weights", "FILE", "A retrained ONNX model, npz or safetensors",
                            arguments->weights)),
       required(text_option("-o,--output", "FILE.ingot", "The engine file to write",
                            arguments->output_path)),
       flag("--partial", "The file need not cover every weight", arguments->refit.partial),
       text_option("--samples", "DIR", "Real inputs, on which the weights must not overflow fp16",
                   arguments->samples),
       device_option(*arguments), threads_option(*arguments), plugin_option()},
      [arguments](bool json) { return execute(*arguments, json); }};
});

}  // namespace
}  // namespace ingot::cli
