#include "engine/samples.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/fail.h"
#include "ingot/arrays.h"

namespace ingot {
namespace {

std::string only_input(const onnx::Model& model) {
  std::set<std::string> names;
  for (const onnx::ValueInfo& input : model.graph.inputs) names.insert(input.name);
  for (const onnx::TensorPtr& weight : model.graph.initializers) names.erase(weight->name);
  if (names.size() != 1) {
    fail(ErrorCode::kInvalidValue,
         "it is one array, but the model has {} inputs; expected an npz file with each by name",
         names.size());
  }
  return *names.begin();
}

}  // namespace

Samples read_samples(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    const std::filesystem::path& path = entry->path();
    // macOS leaves a hidden companion beside each file that it copies.
    if (path.filename().string().starts_with('.')) continue;
    if (path.extension() == ".npz" || path.extension() == ".npy") paths.push_back(path);
  }
  if (error) {
    fail(ErrorCode::kInvalidValue, "cannot read the folder of samples '{}': {}", folder,
         error.message());
  }
  if (paths.empty()) {
    fail(ErrorCode::kInvalidValue,
         "'{}' has no samples; expected npz files, each with the inputs of one run, or npy files "
         "for a model of one input",
         folder);
  }
  std::ranges::sort(paths);
  return {paths, [paths](std::size_t index) {
            const std::string& path = paths.at(index);
            if (path.ends_with(".npz")) return read_npz(path);
            return NamedTensors{{"", read_npy(path)}};
          }};
}

Samples make_samples(std::vector<NamedTensors> samples) {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < samples.size(); ++i) names.push_back(std::to_string(i));
  return {std::move(names),
          [samples = std::move(samples)](std::size_t index) { return samples.at(index); }};
}

void engine::for_each_sample(const Samples& samples, const onnx::Model& model,
                             const std::function<void(const NamedTensors&)>& use) {
  if (samples.names.empty()) fail(ErrorCode::kInvalidValue, "no samples are given; expected some");
  for (std::size_t i = 0; i < samples.names.size(); ++i) {
    try {
      NamedTensors inputs = samples.load(i);
      if (inputs.size() == 1 && inputs[0].name.empty()) inputs[0].name = only_input(model);
      use(inputs);
    } catch (const Error& error) {
      std::vector<Diagnostic> faults = error.diagnostics();
      for (Diagnostic& fault : faults) {
        fault.description = fmt::format("sample '{}': {}", samples.names[i], fault.description);
      }
      throw Error(std::move(faults));
    }
  }
}

}  // namespace ingot
