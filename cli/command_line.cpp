#include "command_line.h"

#include <charconv>
#include <utility>

#include "base/fail.h"
#include "engine/line.h"
#include "ingot/plugin.h"

namespace ingot::cli {

Option flag(std::string name, std::string help, bool& is_set) {
  return {std::move(name), "", std::move(help), [&](const std::string&) { is_set = true; }};
}

Option text_option(std::string name, std::string form, std::string help, std::string& value) {
  return {std::move(name), std::move(form), std::move(help),
          [&](const std::string& text) { value = text; }};
}

Option required(Option option) {
  option.required = true;
  return option;
}

double parse_number(const std::string& text, double least, double most) {
  double value = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value);
  if (error != std::errc() || end != last || !(value >= least && value <= most)) {
    fail(ErrorCode::kInvalidValue, "got '{}'; expected a number from {} to {}", text, least, most);
  }
  return value;
}

Option device_option(Arguments& arguments) {
  return {"--device", "auto|cpu|cuda[:N]", "auto, the default, prefers a GPU",
          [&](const std::string& text) {
            parse_device(text);
            arguments.runtime.device = text;
          }};
}

Option threads_option(Arguments& arguments) {
  return {"--threads", "N", "CPU threads (default: all allowed)", [&](const std::string& text) {
            arguments.runtime.threads = static_cast<int>(parse_number(text, 0, 4096));
          }};
}

Option keep_fp32_option(std::vector<std::string>& patterns) {
  return {
      .name = "--keep-fp32",
      .form = "PATTERN",
      .help = "Layers that stay in float32: an operator, or a name with * for any text; repeatable",
      .read = [&](const std::string& text) { patterns.push_back(text); },
      .repeats = true};
}

Option line_option(Arguments& arguments) {
  return {"--line", "8|10|11", "The TensorRT API line to keep to", [&](const std::string& text) {
            const int line = static_cast<int>(parse_number(text, 0, 99));
            engine::check_line(line);
            arguments.options.line = line;
          }};
}

Option plugin_option() {
  return {"--plugin",
          "LIBRARY",
          "Load custom operators from a shared library; repeat for each",
          [](const std::string& path) { load_plugins(path); },
          false,
          true};
}

std::vector<Option> model_options(Arguments& arguments) {
  return {
      required(text_option("model", "FILE", "An ONNX model or an engine file", arguments.source)),
      device_option(arguments),
      threads_option(arguments),
      plugin_option(),
      text_option("--timing-cache", "FILE", "Tuning choices to start from, and to add to",
                  arguments.runtime.timing_cache),
      {"--precision", "fp32|tf32|fp16|bf16", "How float32 layers are computed",
       [&](const std::string& text) { arguments.precision = parse_precision(text); }},
      text_option("--samples", "DIR", "Real inputs, to find the layers that would overflow fp16",
                  arguments.samples),
      keep_fp32_option(arguments.options.keep_fp32),
      flag("--quantized-outputs", "Leave outputs that end in DequantizeLinear as integers",
           arguments.options.quantized_outputs),
  };
}

void add_input_options(std::vector<Option>& options, Arguments& arguments) {
  const auto read = [&](const std::string& text) {
    const std::size_t equals = text.find('=');
    if (equals == std::string::npos) {
      fail(ErrorCode::kInvalidValue, "got '{}'; expected NAME=FILE.npy", text);
    }
    arguments.input_files.emplace_back(text.substr(0, equals), text.substr(equals + 1));
  };
  options.push_back({"--input", "NAME=FILE.npy", "One input; repeat for each", read, false, true});
  options.push_back(text_option("--inputs", "FILE.npz", "Inputs by name", arguments.input_archive));
}

Option shape_option(Arguments& arguments) {
  const auto read = [&](const std::string& text) {
    const auto [name, hint] = parse_shape_hint(text);
    arguments.options.shapes[name] = hint;
  };
  return {.name = "--shape",
          .form = "NAME=SHAPE",
          .help = "An input's usual shape (8x128), or least:usual:most; repeat for each",
          .read = read,
          .repeats = true};
}

}  // namespace ingot::cli
