// `ingot compare`. docs/compare.md lists the fields of its JSON.
#include "ingot/compare.h"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "command_line.h"
#include "ingot/arrays.h"

namespace ingot::cli {
namespace {

using Json = nlohmann::ordered_json;

struct CompareArguments : Arguments {
  std::string expected_archive;
  std::optional<double> tolerance;
};

Json describe(const Difference& difference) {
  return {{"name", difference.name},
          {"node", difference.node.index},
          {"node_name", difference.node.name},
          {"node_operator", difference.node.op_type},
          {"error", std::isinf(difference.error) ? Json("Infinity") : Json(difference.error)}};
}

std::string as_json(const Comparison& comparison, const Engine& engine) {
  Json json = {{"device", name_of(engine.device())}, {"tolerance", comparison.tolerance}};
  for (const Difference& output : comparison.outputs) json["outputs"].push_back(describe(output));
  json["first_departure"] =
      comparison.first_departure ? describe(*comparison.first_departure) : Json();
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string as_text(const Comparison& comparison, const Engine& engine) {
  std::string text = fmt::format("on {}, with a tolerance of {:g}\n", name_of(engine.device()),
                                 comparison.tolerance);
  for (const Difference& output : comparison.outputs) {
    text += fmt::format("  {}: error {:.2g}\n", output.name, output.error);
  }
  if (!comparison.first_departure) return text + "every output agrees\n";
  const auto& [name, node, error] = *comparison.first_departure;
  return text + fmt::format("first to depart: '{}', from node {} '{}' ({}), with error {:.2g}\n",
                            name, node.index, node.name, node.op_type, error);
}

Result run_comparison(const CompareArguments& arguments, bool json) {
  NamedTensors inputs = read_inputs(arguments);
  CompareOptions options{arguments.tolerance, {}};
  if (!arguments.expected_archive.empty()) options.expected = read_npz(arguments.expected_archive);
  const Engine engine = open(arguments).engine;
  if (inputs.empty()) inputs = engine.example_inputs(arguments.options.shapes);
  const Comparison comparison = compare(engine, inputs, options);
  return {(json ? as_json : as_text)(comparison, engine), comparison.first_departure ? 1 : 0};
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
  options.push_back({"--tolerance", "ERROR", "The largest relative error that agrees",
                     [arguments](const std::string& text) {
                       arguments->tolerance = parse_number(text, 0, 1e9);
                     }});
  return Subcommand{"compare", "Name the first layer that departs from the reference", kExamples,
                    options, [arguments](bool json) { return run_comparison(*arguments, json); }};
});

}  // namespace
}  // namespace ingot::cli
