// trtexec's --int8, for a model that is not quantised yet.
#include <algorithm>
#include <filesystem>

#include "base/fail.h"
#include "engine/quantize/given_scales.h"
#include "ingot/quantize.h"
#include "progress_line.h"
#include "scratch_folder.h"
#include "trtexec.h"

namespace ingot::cli {
namespace {

namespace fs = std::filesystem;

/// The path of a file in a new folder, which goes when the result does.
std::shared_ptr<const std::string> scratch_model() {
  const auto folder = std::make_shared<ScratchFolder>();
  return {new std::string(folder->path() / "int8.onnx"),
          [folder](const std::string* path) { delete path; }};
}

/// trtexec takes a cache that is not there to mean that it should make one.
std::string calibration_of(const TrtexecFlags& flags) {
  std::error_code absent;
  const bool exists = flags.has("--calib") && fs::exists(flags.files.at("--calib"), absent);
  return exists ? flags.files.at("--calib") : "";
}

bool has_real_ranges(const TrtexecFlags& flags) {
  return !calibration_of(flags).empty() || !flags.arguments.input_files.empty();
}

/// Null if it may be quantised.
const char* reason_to_leave(const TrtexecFlags& flags, const Arguments& arguments) {
  if (flags.has("--loadEngine")) return "the engine is built already";
  if (engine::is_quantized(arguments.source)) {
    return "the model is quantised already, and runs as it says";
  }
  if (arguments.options.refittable) {
    return "a refit takes the model that was built; write a quantised one with `ingot quantize`";
  }
  if (flags.has("--saveEngine") && !has_real_ranges(flags)) {
    return "a saved engine would give wrong results without real ranges; give --calib or "
           "--loadInputs";
  }
  return nullptr;
}

std::string calibrate(const TrtexecFlags& flags, const std::string& model,
                      const std::string& output) {
  const std::string given = calibration_of(flags);
  if (!given.empty() && !fs::is_directory(given)) {
    return fmt::format(
        "{} layers are quantised, by the scales of {}",
        engine::quantize_by_scales(model, engine::read_calibration_cache(given), output), given);
  }
  const auto one_run = [&] {
    const BuildOptions options{.shapes = tuning_hints(flags)};
    return make_samples({inputs_for(build(model, options, {.device = "cpu"}), flags)});
  };
  const bool is_real = has_real_ranges(flags);
  const QuantizeOptions for_timing{.calibration = Calibration::kMinMax, .max_error = 2};
  const QuantizeReport report = quantize(model, given.empty() ? one_run() : read_samples(given),
                                         output, is_real ? QuantizeOptions() : for_timing);
  return fmt::format(
      "{} of {} layers are quantised, {}",
      std::ranges::count(report.layers, true, &QuantizedLayer::quantized), report.layers.size(),
      is_real ? fmt::format("with an error of {:.2e} on the given inputs", report.error)
              : "for generated inputs: trust the times, but not the outputs");
}

}  // namespace

std::shared_ptr<const std::string> quantize_as_asked(TrtexecFlags& flags,
                                                     const Arguments& arguments) {
  const char* asking = flags.has("--int8") ? "--int8" : "--calib";
  if (!flags.has(asking)) return nullptr;
  const char* reason = flags.has("--int8") || flags.has("--best")
                           ? reason_to_leave(flags, arguments)
                           : "it needs --int8 or --best";
  if (reason != nullptr) {
    flags.notes.insert(fmt::format("{} has no effect here: {}", asking, reason));
    return nullptr;
  }
  std::shared_ptr<const std::string> path = scratch_model();
  show_progress([&] {
    flags.notes.insert(fmt::format("{}: {}", asking, calibrate(flags, arguments.source, *path)));
  });
  return path;
}

}  // namespace ingot::cli
