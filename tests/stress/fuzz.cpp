// libFuzzer targets: `ingot_fuzz --NAME FOLDER`. Any input may be refused, but none may crash, leak
// or give an internal error.
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>

#include "engine/sections.h"
#include "ingot/arrays.h"
#include "ingot/outputs.h"
#include "ingot/progress.h"

namespace ingot {
namespace {

const RuntimeOptions kCpu{.device = "cpu", .threads = 1};

/// Holds the input, and external data for a model.
struct Scratch {
  Scratch() {
    std::filesystem::create_directory(folder);
    std::ofstream(folder / "weights.bin") << std::string(4096, '<');
  }
  ~Scratch() { std::filesystem::remove_all(folder); }

  std::filesystem::path folder =
      std::filesystem::temp_directory_path() / ("ingot-fuzz-" + std::to_string(getpid()));
};

std::string input_path() {
  static const Scratch scratch;
  return scratch.folder / "input";
}

std::string as_file(std::string_view input) {
  std::ofstream(input_path(), std::ios::binary) << input;
  return input_path();
}

/// A valid model may take for ever, so the work is cancelled after a while.
void open_and_run(const std::function<Engine()>& open) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(200);
  watch_progress([&](const Progress&) { return Clock::now() < deadline; },
                 [&] {
                   const Engine engine = open();
                   engine.run(engine.example_inputs());
                 });
}

void fuzz_onnx(std::string_view input) {
  open_and_run([&] { return build(as_file(input), {}, kCpu); });
}

/// The input is a whole file, or else its sections: for each, `kMark`, a tag, a byte of flags and
/// the contents. These are given right checksums, so that mutations reach what lies behind them.
void fuzz_engine(std::string_view input) {
  constexpr std::string_view kMark = "<section>";
  if (input.starts_with(kMark)) {
    engine::SectionWriter writer(input_path());
    while (input.size() >= kMark.size() + 5) {
      const std::string_view rest = input.substr(kMark.size());
      const std::string_view contents = rest.substr(0, rest.find(kMark, 5)).substr(5);
      writer.add({rest[0], rest[1], rest[2], rest[3]}, std::as_bytes(std::span(contents)), rest[4]);
      input = rest.substr(5 + contents.size());
    }
    writer.commit();
  } else {
    as_file(input);
  }
  open_and_run([] { return load(input_path(), kCpu); });
}

/// A descriptor that passes its check must be safe to read through.
void fuzz_descriptor(std::string_view input) {
  const LogicalOutputDesc desc = output_desc_from_json(input);
  if (output_desc_from_json(to_json(desc)) != desc) std::abort();
  dequantize(desc, Tensor(DType::kUint8, {256}));
}

using Target = void (*)(std::string_view);
const std::map<std::string_view, Target> kTargets = {
    {"--onnx", fuzz_onnx},
    {"--engine", fuzz_engine},
    {"--npy", [](std::string_view input) { read_npy(as_file(input)); }},
    {"--npz", [](std::string_view input) { read_npz(as_file(input)); }},
    {"--safetensors", [](std::string_view input) { read_safetensors(as_file(input)); }},
    {"--shapes", [](std::string_view input) { parse_shape_hint(input); }},
    {"--descriptor", fuzz_descriptor},
};
Target target = nullptr;

}  // namespace
}  // namespace ingot

// NOLINTBEGIN(readability-identifier-naming,readability-non-const-parameter): libFuzzer's interface
extern "C" int LLVMFuzzerInitialize(int* count, char*** words) {
  const auto found = ingot::kTargets.find(*count > 1 ? (*words)[1] : "");
  if (found == ingot::kTargets.end()) {
    std::fputs("The first argument must name a target, such as --onnx.\n", stderr);
    std::exit(2);
  }
  ingot::target = found->second;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) try {
  ingot::target({data, size});
  return 0;
} catch (const ingot::Error& error) {
  for (const ingot::Diagnostic& fault : error.diagnostics()) {
    if (fault.code == ingot::ErrorCode::kInternalError) throw;
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming,readability-non-const-parameter)
