// Shows, without a GPU, what float16 does to a model. The reference evaluator runs the graph that a
// GPU would get, built without and with the samples, on the first of them.
//
//   cmake --build build --target float16_reference && build/float16_reference MODEL.onnx SAMPLES
#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "engine/promotion.h"
#include "eval/eval.h"
#include "ingot/arrays.h"
#include "ingot/samples.h"
#include "onnx/importer.h"
#include "onnx/reader.h"

namespace ingot {
namespace {

std::string error_text(const Tensor& expected, const Tensor& actual) {
  const std::vector<double> a = to_vector<double>(expected);
  const std::vector<double> b = to_vector<double>(actual);
  double difference = 0;
  double size = 0;
  double largest = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    difference += (a[i] - b[i]) * (a[i] - b[i]);
    size += a[i] * a[i];
    largest = std::max(largest, std::abs(a[i] - b[i]));
  }
  return fmt::format("relative error {:.1e}, largest difference {:.2g}",
                     std::sqrt(difference / size), largest);
}

std::string outcome(const onnx::Model& model, const BuildOptions& options,
                    const NamedTensors& sample, const Tensor& expected) try {
  const onnx::ImportedModel imported = onnx::import_model(model);
  engine::optimize_for_build(*imported.graph,
                             {.precision = Precision::kFp16, .compiles_maps = true}, options);
  std::vector<Tensor> inputs;
  for (const onnx::TensorInfo& input : imported.inputs) {
    inputs.push_back(
        to_host(std::ranges::find(sample, input.name, &NamedTensor::name)->tensor, input.dtype));
  }
  return error_text(expected, eval::run_graph(*imported.graph, inputs).at(0));
} catch (const Error& error) {
  return error.what();
}

void compare(const std::string& path, const std::string& folder) {
  const onnx::Model model = onnx::read_model(path);
  const auto samples = std::make_shared<const Samples>(read_samples(folder));
  const NamedTensors sample = samples->load(0);
  const Tensor expected = build(path, {}, {"cpu"}).run(sample).at(0);
  BuildOptions options{.precision = Precision::kFp16};
  fmt::print("without samples: {}\n", outcome(model, options, sample, expected));
  options.samples = samples;
  engine::promote_layers(model, options, 0);
  for (const PromotedLayer& layer : options.promoted) {
    fmt::print("  {} reaches {:.3g}{}\n", layer.name, layer.largest,
               layer.computes_in_fp32 ? ", and computes in float32" : "");
  }
  fmt::print("with samples: {}\n", outcome(model, options, sample, expected));
}

}  // namespace
}  // namespace ingot

int main(int argc, char** argv) try {
  if (argc != 3)
    ingot::fail(ingot::ErrorCode::kInvalidValue, "expected a model and a folder of npz files");
  ingot::compare(argv[1], argv[2]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
