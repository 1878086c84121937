// Calibrates, ranks the layers by the error that each causes, and finds how many may be quantised.
#include "ingot/quantize.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/file.h"
#include "base/phase.h"
#include "engine/core.h"
#include "engine/guarded.h"
#include "engine/promotion.h"
#include "engine/quantize/qdq.h"
#include "engine/samples.h"
#include "onnx/editing.h"
#include "onnx/reader.h"

namespace ingot {
namespace {

using engine::Layer;

constexpr ErrorCode kInvalid = ErrorCode::kInvalidValue;
constexpr std::size_t kMostRankingSamples = 8;

/// One less the cosine similarity; for other types than floats, the share of elements that differ.
double error_between(const Tensor& expected, const Tensor& actual) {
  if (expected.shape() != actual.shape()) return 1;
  if (expected.dtype() == DType::kString) {
    return std::ranges::equal(elements<std::string>(expected), elements<std::string>(actual)) ? 0
                                                                                              : 1;
  }
  const std::vector<double> a = to_doubles(expected);
  const std::vector<double> b = to_doubles(actual);
  double different = 0;
  double ab = 0;
  double aa = 0;
  double bb = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (!std::isfinite(a[i])) continue;
    different += a[i] != b[i] ? 1 : 0;
    ab += a[i] * b[i];
    aa += a[i] * a[i];
    bb += b[i] * b[i];
  }
  if (different == 0) return 0;
  if (!is_float(expected.dtype())) return different / static_cast<double>(a.size());
  // A single number has no direction, so its relative error stands for the angle.
  const double cosine =
      a.size() == 1 ? 1 - (aa - 2 * ab + bb) / (2 * std::max(aa, bb)) : ab / std::sqrt(aa * bb);
  return std::isfinite(cosine) ? std::max(0.0, 1 - cosine) : 1;
}

/// Labels and counts flip for small causes, so they matter only where there are no floats.
double error_between(const Outputs& expected, const Outputs& actual) {
  const NamedTensors all = expected.named();
  const auto is_real = [](const NamedTensor& output) { return is_float(output.tensor.dtype()); };
  const bool has_floats = std::ranges::any_of(all, is_real);
  double worst = 0;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (has_floats && !is_real(all[i])) continue;
    worst = std::max(worst, error_between(all[i].tensor, actual.at(i)));
  }
  return worst;
}

void check_finite(const NamedTensors& inputs) {
  for (const NamedTensor& input : inputs) {
    if (input.tensor.dtype() != DType::kFloat32 || !input.strides.empty()) continue;
    const Tensor host = to_host(input.tensor);
    if (std::ranges::any_of(elements<float>(host), [](float x) { return std::isnan(x); })) {
      fail(kInvalid, "input '{}' holds NaN", input.name);
    }
  }
}

class Quantizer {
 public:
  Quantizer(const onnx::Model& model, const Samples& samples, const QuantizeOptions& options)
      : samples_(samples), options_(options), model_(onnx::with_opset_13(model)) {
    // The original is the judge, so that a fault of the upgrade would show as error too.
    const Engine original = compile(model);
    engine::for_each_sample(samples, model, [&](const NamedTensors& inputs) {
      check_finite(inputs);
      expected_.push_back(original.run(inputs));
    });
    layers_ = engine::find_layers(model_);
    if (layers_.empty()) {
      fail(ErrorCode::kUnsupportedGraph,
           "the model has nothing to quantise; expected a Conv, Gemm or MatMul with constant "
           "float32 weights, outside any branch or loop");
    }
  }

  onnx::Model run(QuantizeReport& report) {
    const std::vector<bool> kept = kept_layers();
    calibrate();
    std::vector<const Layer*> ranked;
    const Phase ranking("ranking layers", layers_.size());
    for (const Layer& layer : layers_) {
      ranking.advance();
      if (!kept[report.layers.size()]) ranked.push_back(&layer);
      report.layers.push_back({layer.node, measure({&layer}, kMostRankingSamples).mean});
    }
    const auto entry = [&](const Layer* layer) -> QuantizedLayer& {
      return report.layers[layer - layers_.data()];
    };
    std::ranges::stable_sort(ranked, {}, [&](const Layer* layer) { return entry(layer).error; });
    const Errors errors = keep_within_budget(ranked);
    for (const Layer* layer : ranked) entry(layer).quantized = true;
    report.error = errors.mean;
    report.worst_error = errors.worst;
    return engine::with_qdq(model_, ranked, scales_);
  }

 private:
  struct Errors {
    double mean = 0;
    double worst = 0;
  };

  Engine compile(onnx::Model model) const {
    return engine::Core::make_engine({std::move(model)}, {"cpu", options_.threads});
  }

  std::vector<bool> kept_layers() const {
    std::vector<bool> kept(layers_.size());
    for (const std::string& pattern : options_.keep_fp32) {
      bool matched = false;
      for (std::size_t i = 0; i < layers_.size(); ++i) {
        const SourceNode& node = layers_[i].node;
        if (engine::names_layer(pattern, node.name, node.op_type)) matched = kept[i] = true;
      }
      if (!matched) {
        fail(kInvalid, "no Conv, Gemm or MatMul that could be quantised matches '{}'", pattern);
      }
    }
    if (std::ranges::count(kept, false) == 0) {
      fail(kInvalid, "every layer is to be kept in float32, which leaves nothing to quantise");
    }
    return kept;
  }

  void calibrate() {
    std::map<std::string, engine::Distribution> distributions;
    for (const Layer& layer : layers_) distributions[layer.input];
    onnx::Model opened = model_;
    opened.graph.outputs.clear();
    for (const auto& entry : distributions) opened.graph.outputs.push_back({entry.first});
    const Engine probe = compile(std::move(opened));
    for (const auto see : {&engine::Distribution::widen, &engine::Distribution::count}) {
      engine::for_each_sample(samples_, model_, [&](const NamedTensors& inputs) {
        for (const NamedTensor& value : probe.run(inputs).named()) {
          (distributions.at(value.name).*see)(elements<float>(value.tensor));
        }
      });
      if (options_.calibration == Calibration::kMinMax) break;
    }
    for (const auto& [name, values] : distributions) scales_[name] = values.choose(options_);
  }

  /// On evenly spread samples.
  Errors measure(const std::vector<const Layer*>& layers, std::size_t most_samples) const {
    const std::size_t count = std::min(most_samples, expected_.size());
    const auto position = [&](std::size_t i) { return i * expected_.size() / count; };
    Samples chosen{.load = [&](std::size_t i) { return samples_.load(position(i)); }};
    for (std::size_t i = 0; i < count; ++i) chosen.names.push_back(samples_.names[position(i)]);
    const Engine candidate = compile(engine::with_qdq(model_, layers, scales_));
    Errors errors;
    std::size_t next = 0;
    engine::for_each_sample(chosen, model_, [&](const NamedTensors& inputs) {
      const double error = error_between(expected_[position(next++)], candidate.run(inputs));
      errors = {errors.mean + error / static_cast<double>(count), std::max(errors.worst, error)};
    });
    return errors;
  }

  /// Shortens the list, least sensitive first, to a length that was measured within the budget.
  Errors keep_within_budget(std::vector<const Layer*>& ranked) const {
    std::ptrdiff_t fits = 0;
    std::ptrdiff_t exceeds = std::ssize(ranked) + 1;
    Errors best;
    Errors last;
    for (std::ptrdiff_t count = exceeds - 1; count > fits; count = (fits + exceeds) / 2) {
      last = measure({ranked.begin(), ranked.begin() + count}, expected_.size());
      if (last.mean <= options_.max_error) {
        fits = count;
        best = last;
      } else {
        exceeds = count;
      }
    }
    if (fits == 0) {
      fail(kInvalid,
           "no layer can be quantised within an error of {:.3g}: the least sensitive alone causes "
           "{:.3g}. Raise --max-error, or try another --calibration",
           options_.max_error, last.mean);
    }
    ranked.resize(fits);
    return best;
  }

  const Samples& samples_;
  const QuantizeOptions& options_;
  onnx::Model model_;
  std::vector<Outputs> expected_;
  std::vector<Layer> layers_;
  std::map<std::string, engine::ByteScale> scales_;
};

void check_arguments(const std::string& model_path, const std::string& output_path,
                     const QuantizeOptions& options) {
  if (!(options.max_error >= 0 && options.max_error <= 2)) {
    fail(kInvalid, "max_error is {}; expected 0 to 2", options.max_error);
  }
  if (!(options.percentile > 50 && options.percentile <= 100)) {
    fail(kInvalid, "percentile is {}; expected more than 50, up to 100", options.percentile);
  }
  if (is_engine_file(model_path)) {
    fail(ErrorCode::kModelDeserializeFailed, "'{}' is an engine file; expected an ONNX model",
         model_path);
  }
  if (std::error_code absent; std::filesystem::equivalent(model_path, output_path, absent)) {
    fail(kInvalid, "the output '{}' would replace the model; choose another name", output_path);
  }
}

}  // namespace

Calibration parse_calibration(std::string_view name) {
  if (name == "min-max") return Calibration::kMinMax;
  if (name == "percentile") return Calibration::kPercentile;
  if (name == "least-error") return Calibration::kLeastError;
  fail(kInvalid, "the calibration is '{}'; expected min-max, percentile or least-error", name);
}

QuantizeReport quantize(const std::string& model_path, const Samples& samples,
                        const std::string& output_path, const QuantizeOptions& options) {
  return engine::guarded([&] {
    check_arguments(model_path, output_path, options);
    // Never committed: it refuses a bad path before the long work.
    const OutputFile trial(output_path);
    QuantizeReport report;
    onnx::save_model(Quantizer(onnx::read_model(model_path), samples, options).run(report),
                     output_path);
    return report;
  });
}

}  // namespace ingot
