// `ingot compare`. docs/compare.md lists the fields of its JSON.
#include "ingot/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "command_line.h"
#include "ingot/arrays.h"
#include "onnx_runtime.h"

namespace ingot::cli {
namespace {

using Json = nlohmann::ordered_json;

struct CompareArguments : Arguments {
  std::string expected_archive;
  std::optional<double> tolerance;
  bool insists_on_reference = false;
};

Json describe(const Difference& difference) {
  return {{"name", difference.name},
          {"node", difference.node.index},
          {"node_name", difference.node.name},
          {"node_operator", difference.node.op_type},
          {"error", std::isinf(difference.error) ? Json("Infinity") : Json(difference.error)}};
}

std::string as_json(const Comparison& comparison, const Engine& engine, const std::string& beside) {
  Json json = {{"device", name_of(engine.device())},
               {"beside", beside},
               {"tolerance", comparison.tolerance}};
  for (const Difference& output : comparison.outputs) json["outputs"].push_back(describe(output));
  json["first_departure"] =
      comparison.first_departure ? describe(*comparison.first_departure) : Json();
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string as_text(const Comparison& comparison, const Engine& engine, const std::string& beside) {
  std::string text = fmt::format("on {}, beside {}, with a tolerance of {:g}\n",
                                 name_of(engine.device()), beside, comparison.tolerance);
  for (const Difference& output : comparison.outputs) {
    text += fmt::format("  {}: error {:.2g}\n", output.name, output.error);
  }
  if (!comparison.first_departure) return text + "every output agrees\n";
  const auto& [name, node, error] = *comparison.first_departure;
  return text + fmt::format("first to depart: '{}', from node {} '{}' ({}), with error {:.2g}\n",
                            name, node.index, node.name, node.op_type, error);
}

/// Whether ONNX Runtime gave every output. If not, says why.
bool ask_onnx_runtime(const std::string& model, const Engine& engine, NamedTensors inputs,
                      CompareOptions& options) try {
  for (NamedTensor& input : inputs) {
    for (const auto& declared : engine.inputs()) {
      if (declared.name == input.name) input.tensor = to_host(input.tensor, declared.dtype);
    }
  }
  const auto ask = std::bind_front(onnx_runtime_values, model, inputs);
  std::vector<std::string> names;
  for (const auto& output : engine.outputs()) names.push_back(output.name);
  NamedTensors values = ask(names);
  for (const auto& output : engine.outputs()) {
    const auto found = std::ranges::find(values, output.name, &NamedTensor::name);
    if (found == values.end() || found->tensor.dtype() != output.dtype) {
      fail(ErrorCode::kInvalidValue, "it does not give '{}' as {}", output.name,
           name_of(output.dtype));
    }
  }
  options.expected = std::move(values);
  options.more_expected = ask;
  return true;
} catch (const Error& error) {
  fmt::print(stderr, "ingot: not using ONNX Runtime: {}\n", error.what());
  return false;
}

Result run_comparison(const CompareArguments& arguments, bool json) {
  NamedTensors inputs = read_inputs(arguments);
  CompareOptions options{arguments.tolerance, {}};
  if (!arguments.expected_archive.empty()) options.expected = read_npz(arguments.expected_archive);
  const Engine engine = open(arguments).engine;
  if (inputs.empty()) inputs = engine.example_inputs(arguments.options.shapes);
  std::string beside = options.expected.empty() ? "the reference evaluator" : "the given values";
  if (options.expected.empty() && !arguments.insists_on_reference &&
      !is_engine_file(arguments.source) &&
      ask_onnx_runtime(arguments.source, engine, inputs, options)) {
    beside = "ONNX Runtime";
  }
  const Comparison comparison = compare(engine, inputs, options);
  return {(json ? as_json : as_text)(comparison, engine, beside),
          comparison.first_departure ? 1 : 0};
}

constexpr const char* kExamples =
    R"(  ingot compare model.onnx --precision fp16 --inputs sample.npz
  ingot compare model.ingot --inputs sample.npz --expected other_runtime.npz)";

const Registration kCompare([] {
  const auto arguments = std::make_shared<CompareArguments>();
  std::vector<Option> options = model_options(*arguments);
  add_input_options(options, *arguments);
  options.push_back(shape_option(*arguments));
  options.push_back(text_option("--expected", "FILE.npz",
                                "Values to agree with, in place of the reference evaluator's",
                                arguments->expected_archive));
  options.push_back(flag("--reference",
                         "Use the reference evaluator, even if ONNX Runtime is installed",
                         arguments->insists_on_reference));
  options.push_back({"--tolerance", "ERROR", "The largest relative error that agrees",
                     [arguments](const std::string& text) {
                       arguments->tolerance = parse_number(text, 0, 1e9);
                     }});
  return Subcommand{"compare", "Name the first layer that departs from the reference", kExamples,
                    options, [arguments](bool json) { return run_comparison(*arguments, json); }};
});

}  // namespace
}  // namespace ingot::cli
