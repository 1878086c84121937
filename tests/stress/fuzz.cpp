// libFuzzer targets: `ingot_fuzz --NAME FOLDER`. Any input may be refused, but none may crash, leak
// or give an internal error.
#include <unistd.h>

#include <cstdio>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>

#include "engine/npy.h"
#include "engine/sections.h"
#include "ingot/arrays.h"
#include "ingot/outputs.h"
#include "ingot/progress.h"
#include "mutate.h"

namespace ingot {
namespace {

const RuntimeOptions kCpu{.device = "cpu", .threads = 1};
constexpr std::string_view kMark = "<section>";
/// A section's mark, tag and byte of flags.
constexpr std::size_t kHeadBytes = kMark.size() + 5;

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
  const std::clock_t deadline = std::clock() + CLOCKS_PER_SEC / 4;
  watch_progress([&](const Progress&) { return std::clock() < deadline; },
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
  if (input.starts_with(kMark)) {
    engine::SectionWriter writer(input_path());
    while (input.size() >= kHeadBytes) {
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

std::string mutate_sections(std::string_view input, std::minstd_rand& random) {
  const std::size_t mark = input.rfind(kMark, random() % (input.size() + 1));
  if (mark == input.npos || mark + kHeadBytes > input.size()) return mutate_bytes(input);
  const std::size_t start = mark + kHeadBytes;
  const std::string_view contents = input.substr(start, input.find(kMark, start) - start);
  return std::string(input).replace(start, contents.size(), mutate_message(contents, random));
}

/// What is read can be written, and reads back the same.
void fuzz_npy(std::string_view input) {
  const std::string written = engine::encode_npy(read_npy(as_file(input)));
  const Tensor again = engine::decode_npy(std::as_bytes(std::span(written)), "the copy");
  if (engine::encode_npy(again) != written) std::abort();
}

void fuzz_shapes(std::string_view input) {
  if (input.contains('=')) {
    parse_shape_hint(input);
  } else {
    parse_device(input);
  }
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
    {"--npy", fuzz_npy},
    {"--npz", [](std::string_view input) { read_npz(as_file(input)); }},
    {"--safetensors", [](std::string_view input) { read_safetensors(as_file(input)); }},
    {"--shapes", fuzz_shapes},
    {"--descriptor", fuzz_descriptor},
};
Target target = nullptr;

}  // namespace
}  // namespace ingot

extern "C" int LLVMFuzzerInitialize(int* count, char*** words) {
  const auto found = ingot::kTargets.find(*count > 1 ? (*words)[1] : "");
  if (found == ingot::kTargets.end()) {
    std::fputs("The first argument must name a target, such as --onnx.\n", stderr);
    std::exit(2);
  }
  ingot::target = found->second;
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t capacity,
                                               unsigned seed) {
  using namespace ingot;
  std::minstd_rand random(seed);
  const std::string_view input(data, size);
  if (target == fuzz_onnx) return mutate_message(input, random).copy(data, capacity);
  if (target == fuzz_engine && random() % 8) {
    return mutate_sections(input, random).copy(data, capacity);
  }
  return mutate_bytes(input).copy(data, capacity);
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
