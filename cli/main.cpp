// Parses the command line, runs the subcommand, and turns its outcome into an exit status.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <map>

#include "command_line.h"

namespace ingot::cli {
namespace {

constexpr int kRefused = 1;
constexpr int kWrongUsage = 2;

constexpr const char* kExamples = R"(Examples:
  ingot run model.onnx --input images=cat.npy
  ingot build model.onnx -o model.ingot --precision fp16
  ingot bench model.ingot --profile
  ingot inspect model.ingot --html model.html
  ingot trtexec --onnx=model.onnx --saveEngine=model.plan --fp16

Exit status: 0 done, 1 refused (the cause is on stderr), 2 wrong usage.)";

/// An empty group is left out of the help.
std::string group_of(const Option& option) { return option.help.empty() ? "" : "Options"; }

void add_option(CLI::App& app, const Option& option) {
  if (option.form.empty()) {
    app.add_flag_callback(
           option.name, [&] { option.read(""); }, option.help)
        ->group(group_of(option));
    return;
  }
  const auto read_all = [&](const CLI::results_t& values) {
    try {
      for (const std::string& value : values) option.read(value);
    } catch (const Error& error) {
      throw CLI::ValidationError(option.name, error.what());
    }
    return true;
  };
  CLI::Option* added = app.add_option(option.name, read_all, option.help);
  added->type_name(option.form)->required(option.required)->group(group_of(option));
  if (option.repeats) added->take_all();
}

int print(const Result& result) {
  const std::string& text = result.text;
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && !std::fflush(stdout)) {
    return result.status;
  }
  std::perror("ingot: cannot write to standard output");
  return kRefused;
}

int execute(const Subcommand& subcommand, bool json) try {
  return print(subcommand.execute(json));
} catch (const Error& error) {
  std::fprintf(stderr, "ingot: %s\n", error.what());
  return print({json ? to_json(error.snapshot()) : "", kRefused});
}

int execute(int argc, char** argv) {
  std::map<std::string, Subcommand> subcommands;
  for (const Registration::Make make : Registration::all()) {
    const Subcommand subcommand = make();
    subcommands[subcommand.name] = subcommand;
  }

  CLI::App app("Compiles ONNX models and runs them on an NVIDIA GPU or a CPU.", "ingot");
  app.set_version_flag("--version", "ingot " + version());
  app.require_subcommand(0, 1);
  bool json = false;
  for (const auto& [name, subcommand] : subcommands) {
    CLI::App& parser = *app.add_subcommand(name, subcommand.help);
    for (const Option& option : subcommand.options) add_option(parser, option);
    parser.add_flag("--json", json, "Report as JSON");
    parser.footer("Examples:\n" + subcommand.examples);
  }
  app.footer(kExamples);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kWrongUsage;
  }
  if (app.get_subcommands().empty()) {
    std::fputs(app.help().c_str(), stderr);
    return kWrongUsage;
  }
  return execute(subcommands.at(app.get_subcommands().front()->get_name()), json);
}

}  // namespace
}  // namespace ingot::cli

int main(int argc, char** argv) try {
  return ingot::cli::execute(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "ingot: %s\n", error.what());
  return ingot::cli::kRefused;
}
