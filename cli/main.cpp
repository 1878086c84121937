// The command line: its grammar, its help and its exit status.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <functional>

#include "commands.h"

namespace ingot::cli {
namespace {

constexpr int kRefused = 1;
constexpr int kWrongUsage = 2;

constexpr const char* kExamples = R"(Examples:
  ingot run model.onnx --input images=cat.npy
  ingot build model.onnx -o model.ingot --precision fp16
  ingot bench model.ingot --profile
  ingot inspect model.ingot

Exit status: 0 done, 1 refused (the cause is on stderr), 2 wrong usage.)";
constexpr const char* kRunExamples = R"(Examples:
  ingot run model.onnx --input images=cat.npy
  ingot run bert.ingot --inputs tokens.npz -o outputs.npz --device cuda)";
constexpr const char* kBuildExamples = R"(Examples:
  ingot build model.onnx -o model.ingot --precision fp16
  ingot build bert.onnx -o bert.ingot --shape ids=1x1:8x128:64x512
  ingot build model.ingot -o model.ingot --device cuda    (adds this GPU's tuning))";
constexpr const char* kBenchExamples = R"(Examples:
  ingot bench model.onnx --profile
  ingot bench bert.ingot --shape ids=8x128 --json
  ingot bench bert.ingot --inputs tokens.npz --device cpu --threads 4)";
constexpr const char* kInspectExamples = R"(Examples:
  ingot inspect model.onnx --precision fp16
  ingot inspect model.ingot --json)";

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "ingot " + version());
    app_.require_subcommand(0, 1);

    CLI::App& run = add_command("run", "Run a model once", kRunExamples, run_command);
    add_inputs(run);
    run.add_option("-o,--output", arguments_.output_path, "Save the outputs instead of printing")
        ->type_name("FILE.npz");

    CLI::App& build = add_command("build", "Write an engine file", kBuildExamples, build_command);
    add_shapes(build);
    build.add_option("-o,--output", arguments_.output_path, "The engine file to write")
        ->type_name("FILE.ingot")
        ->required();

    CLI::App& bench = add_command("bench", "Time a model, on generated inputs unless given some",
                                  kBenchExamples, bench_command);
    add_inputs(bench);
    add_shapes(bench);
    bench.add_flag("--profile", arguments_.benchmark.profile, "Time each step too");
    bench.add_option("--seconds", arguments_.benchmark.seconds, "How long to measure (default 1)")
        ->check(CLI::Range(0.0, 600.0).description(""));

    add_shapes(add_command("inspect", "Show the inputs, outputs and compiled steps",
                           kInspectExamples, inspect_command));
    app_.footer(kExamples);
  }

  int execute(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kWrongUsage;
    }
    if (!command_) {
      std::fputs(app_.help().c_str(), stderr);
      return kWrongUsage;
    }
    try {
      const Report report = command_(arguments_);
      return print(json_ ? to_json(report) : to_text(report));
    } catch (const Error& error) {
      std::fprintf(stderr, "ingot: %s\n", error.what());
      if (json_) print(to_json(error.snapshot()));
      return kRefused;
    }
  }

 private:
  using Command = Report (*)(const Arguments&);

  static int print(const std::string& text) {
    if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && !std::fflush(stdout)) {
      return 0;
    }
    std::perror("ingot: cannot write to standard output");
    return kRefused;
  }

  /// `read` is called for each use of the option. An `Error` from it is wrong usage.
  static CLI::Option* add_parsed(CLI::App& app, const std::string& name, const std::string& form,
                                 const std::string& help,
                                 const std::function<void(const std::string&)>& read) {
    const auto read_all = [name, read](const CLI::results_t& values) {
      try {
        for (const std::string& value : values) read(value);
      } catch (const Error& error) {
        throw CLI::ValidationError(name, error.what());
      }
      return true;
    };
    return app.add_option(name, read_all, help)->type_name(form);
  }

  CLI::App& add_command(const std::string& name, const std::string& help, const char* examples,
                        Command command) {
    CLI::App& app = *app_.add_subcommand(name, help);
    app.footer(examples)->callback([this, command] { command_ = command; });
    app.add_option("model", arguments_.source, "An ONNX model or an engine file")
        ->type_name("FILE")
        ->required();
    add_parsed(app, "--device", "auto|cpu|cuda[:N]", "auto, the default, prefers a GPU",
               [this](const std::string& text) {
                 parse_device(text);
                 arguments_.runtime.device = text;
               });
    app.add_option("--threads", arguments_.runtime.threads, "CPU threads (default: all allowed)")
        ->type_name("N")
        ->check(CLI::Range(0, 4096).description(""));
    add_parsed(app, "--precision", "fp32|tf32|fp16|bf16", "How float32 layers are computed",
               [this](const std::string& text) { arguments_.precision = parse_precision(text); });
    app.add_flag("--json", json_, "Report as JSON");
    return app;
  }

  void add_inputs(CLI::App& app) {
    const auto read = [this](const std::string& text) {
      const std::size_t equals = text.find('=');
      if (equals == std::string::npos) {
        throw CLI::ValidationError("--input", "got '" + text + "'; expected NAME=FILE.npy");
      }
      arguments_.input_files.emplace_back(text.substr(0, equals), text.substr(equals + 1));
    };
    add_parsed(app, "--input", "NAME=FILE.npy", "One input; repeat for each", read)->take_all();
    app.add_option("--inputs", arguments_.input_archive, "Inputs by name")->type_name("FILE.npz");
  }

  void add_shapes(CLI::App& app) {
    const auto read = [this](const std::string& text) {
      const auto [name, hint] = parse_shape_hint(text);
      arguments_.shapes[name] = hint;
    };
    add_parsed(app, "--shape", "NAME=SHAPE",
               "An input's usual shape (8x128), or least:usual:most; repeat for each", read)
        ->take_all();
  }

  CLI::App app_{"Compiles ONNX models and runs them on an NVIDIA GPU or a CPU.", "ingot"};
  Arguments arguments_;
  Command command_ = nullptr;
  bool json_ = false;
};

}  // namespace
}  // namespace ingot::cli

int main(int argc, char** argv) try {
  return ingot::cli::CommandLine().execute(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "ingot: %s\n", error.what());
  return ingot::cli::kRefused;
}
