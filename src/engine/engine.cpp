#include "ingot/engine.h"

#include <algorithm>
#include <random>
#include <utility>

#include "engine/core.h"
#include "engine/guarded.h"
#include "engine/shared_run.h"
#include "onnx/reader.h"

namespace ingot {
namespace {

using engine::guarded;

std::vector<TensorSpec> to_specs(const std::vector<onnx::TensorInfo>& infos) {
  std::vector<TensorSpec> specs;
  for (const onnx::TensorInfo& info : infos) {
    TensorSpec& spec = specs.emplace_back(TensorSpec{info.name, info.dtype});
    for (const Dim& dim : info.shape) {
      spec.shape.push_back(
          {dim.is_constant() ? std::optional(dim.value()) : std::nullopt, dim.text()});
    }
  }
  return specs;
}

Tensor example_tensor(DType dtype, const std::vector<std::int64_t>& shape, std::mt19937& random) {
  if (dtype == DType::kString) return {dtype, shape};
  const Tensor values = uninitialized(DType::kFloat32, shape);
  std::normal_distribution<float> normal;
  const bool varied = is_float(dtype);
  std::ranges::generate(elements<float>(values), [&] { return varied ? normal(random) : 1.0F; });
  return convert(values, dtype);
}

template <class Source>
onnx::Model read_model(const Source& source, const BuildOptions& options) try {
  return onnx::read_model(source);
} catch (const Error& error) {
  throw error.on_line(options.line);
}

}  // namespace

std::vector<TensorSpec> Engine::inputs() const { return to_specs(core_->state_pairs().inputs()); }

std::vector<TensorSpec> Engine::optional_inputs() const {
  return to_specs(core_->compiled().signature().optional_inputs());
}

std::vector<TensorSpec> Engine::outputs() const { return to_specs(core_->state_pairs().outputs()); }

std::map<std::string, std::string> Engine::metadata() const {
  return {core_->model().metadata.begin(), core_->model().metadata.end()};
}

BuildOptions Engine::build_options() const { return core_->options(); }

Device Engine::device() const { return core_->backend().device(); }

std::string Engine::device_description() const { return core_->backend().description(); }

std::vector<Step> Engine::steps() const { return core_->compiled().steps(); }

Outputs Engine::run(const NamedTensors& inputs) const {
  return guarded([&] {
    const engine::CompiledModel& compiled = core_->compiled_for(inputs);
    return compiled.run(*engine::borrow_for_shared_run(*core_), inputs);
  });
}

NamedTensors Engine::example_inputs(const ShapeHints& shapes) const {
  return guarded([&] {
    const engine::CompiledModel& compiled = core_->compiled();
    const SymbolValues sizes = compiled.sizes_for(shapes);
    std::mt19937 random;
    NamedTensors inputs;
    for (const auto& [name, dtype, shape] : core_->state_pairs().inputs()) {
      inputs.push_back({name, example_tensor(dtype, evaluate(shape, sizes), random)});
    }
    return inputs;
  });
}

void Engine::save(const std::string& path, const SaveOptions& options) const {
  guarded([&] { engine::write_engine_file(path, core_->recipe(options)); });
}

Engine build(const std::string& path, const BuildOptions& options, const RuntimeOptions& runtime) {
  return guarded([&] {
    if (is_engine_file(path)) {
      fail(ErrorCode::kModelDeserializeFailed,
           "'{}' is an engine file; expected an ONNX model. Open it with load", path);
    }
    return engine::Core::make_engine({read_model(path, options), options}, runtime);
  });
}

Engine build(std::span<const std::byte> model, const BuildOptions& options,
             const RuntimeOptions& runtime) {
  return guarded(
      [&] { return engine::Core::make_engine({read_model(model, options), options}, runtime); });
}

Engine load(const std::string& path, const RuntimeOptions& runtime) {
  return guarded([&] {
    const auto file = std::make_shared<const engine::SectionReader>(path);
    Engine loaded = engine::Core::make_engine(engine::read_engine_file(file), runtime);
    file->check_unread();
    return loaded;
  });
}

std::vector<SupportedOperator> supported_operators() {
  std::vector<SupportedOperator> all;
  for (const onnx::SupportedOperator& op : onnx::supported_operators()) {
    all.push_back({op.family, op.domain, op.name, op.first_opset, op.limits});
  }
  return all;
}

std::string version() { return INGOT_VERSION; }

}  // namespace ingot
