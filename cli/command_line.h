// How a file adds subcommands. Only main.cpp sees the parsing library, which is slow to compile.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "commands.h"

namespace ingot::cli {

struct Option {
  /// "-o,--output". A name without dashes is a positional argument.
  std::string name;
  /// How help shows the value: "FILE.npz". Empty for a flag.
  std::string form;
  /// Empty to leave it out of the help.
  std::string help;
  /// Called for each use. An `Error` from it is wrong usage.
  std::function<void(const std::string& value)> read;
  bool required = false;
  bool repeats = false;
};

Option flag(std::string name, std::string help, bool& is_set);
Option text_option(std::string name, std::string form, std::string help, std::string& value);
Option required(Option option);
/// Throws unless the text is a number from `least` to `most`.
double parse_number(const std::string& text, double least, double most);

struct Result {
  /// For standard output.
  std::string text;
  int status = 0;
};

struct Subcommand {
  std::string name;
  std::string help;
  /// Lines that start with "  ingot".
  std::string examples;
  /// `--json` is added to them.
  std::vector<Option> options;
  /// An `Error` from it is reported, and the exit status is 1.
  std::function<Result(bool json)> execute;
};

/// A file adds a subcommand by defining one: `const Registration kDoctor(doctor);`.
struct Registration {
  using Make = Subcommand (*)();
  explicit Registration(Make make) { all().push_back(make); }

  static std::vector<Make>& all() {
    static std::vector<Make> makers;
    return makers;
  }
};

// Options that several subcommands have. They write to `arguments`, which must outlive them.

Option device_option(Arguments& arguments);
Option plugin_option();
Option threads_option(Arguments& arguments);
Option line_option(Arguments& arguments);
Option keep_fp32_option(std::vector<std::string>& patterns);
/// The model, --device, --threads, and what is compiled: --precision and the like.
std::vector<Option> model_options(Arguments& arguments);
/// --input and --inputs.
void add_input_options(std::vector<Option>& options, Arguments& arguments);
Option shape_option(Arguments& arguments);

}  // namespace ingot::cli
