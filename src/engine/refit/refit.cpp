// The parts of Engine that read and replace weights.
#include <mutex>
#include <utility>

#include "base/elements.h"
#include "base/file.h"
#include "base/phase.h"
#include "engine/core.h"
#include "engine/guarded.h"
#include "engine/promotion.h"
#include "engine/refit/replacements.h"
#include "engine/safetensors.h"
#include "ingot/arrays.h"
#include "onnx/reader.h"

namespace ingot {
namespace {

using engine::Core;
using engine::Replacement;

constexpr ErrorCode kFailed = ErrorCode::kRefitFailed;

/// `choose` checks what the caller gave, under the engine's lock.
DiagnosticSnapshot refit_with(Core& core, const RefitOptions& options,
                              const std::function<std::vector<Replacement>()>& choose) {
  const std::optional<int> line = core.options().line;
  try {
    return engine::guarded([&] {
      core.check_refittable();
      if (is_reporting()) {
        fail(kFailed,
             "a refit waits for runs, and this one was called by a signal handler or a progress "
             "function that has interrupted one: refit from another thread, or after the run");
      }
      const std::lock_guard lock(core.mutex());
      std::vector<Replacement> replacements = choose();
      const std::size_t count = replacements.size();
      core.weights().replace(
          std::move(replacements), [&](const plan::Sources& changed, bool must_compile) {
            if (options.samples)
              engine::refuse_overflows(core.model(), core.options(), *options.samples);
            return core.stage_weights(changed, must_compile);
          });
      std::string summary = fmt::format("replaced {} weight{}", count, count == 1 ? "" : "s");
      if (const std::size_t missing = core.weights().missing_count()) {
        summary += fmt::format(", and {} more must be given before a run", missing);
      }
      return DiagnosticSnapshot{.line = line, .summary = summary};
    });
  } catch (const Error& error) {
    throw error.on_line(line);
  }
}

std::vector<Replacement> from_model(Core& core, onnx::Model model, const RefitOptions& options) {
  if (core.options().line == 8) {
    fail(kFailed,
         "refit from ONNX needs line 10 or 11, and the engine is held to line 8: give "
         "the weights by name");
  }
  return replacements_by_place(core.weights(), core.model(), std::move(model), options.partial);
}

/// Dense, on the host, and out of the caller's reach.
Tensor own_copy(const Core& core, const NamedTensor& given) {
  const Tensor& tensor = given.tensor;
  if (!tensor.defined()) fail(kFailed, "no tensor is given for the weight '{}'", given.name);
  StridedTensor view = strided(tensor);
  if (!given.strides.empty()) view.strides = given.strides;
  if (view.strides.size() != view.shape.size()) {
    fail(kFailed, "the weight '{}' has {} strides for {} axes", given.name, view.strides.size(),
         view.shape.size());
  }
  if (tensor.device().kind == Device::Kind::kCpu) return densify(view);
  if (engine::is_dense(given)) return to_host(tensor);
  if (tensor.device() != core.backend().device()) {
    fail(kFailed, "the weight '{}' is on {} and is not contiguous", given.name,
         name_of(tensor.device()));
  }
  const std::unique_ptr<plan::Queue> queue = core.backend().make_queue();
  queue->begin(0);
  const Tensor dense = queue->densify(view, view.dtype);
  return queue->to_host({&dense, 1})[0];
}

LazyTensor checked(const Tensor& tensor, const std::string& name) {
  if (!engine::has_valid_elements(tensor)) {
    fail(kFailed, "the weight '{}' has values outside {}", name, name_of(tensor.dtype()));
  }
  return in_memory(tensor, name);
}

/// PyTorch's checkpoints are zip files too, and the ONNX reader says so.
bool is_npz(const InputFile& file) {
  constexpr std::uint64_t kEnoughForFirstName = 512;
  const std::vector<std::byte> bytes = file.read(0, std::min(file.size(), kEnoughForFirstName));
  const std::string_view start(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return start.starts_with("PK") &&
         (file.path().ends_with(".npz") || start.find(".npy") != start.npos);
}

std::vector<Replacement> from_file(Core& core, const std::string& path,
                                   const RefitOptions& options) {
  if (is_engine_file(path)) {
    fail(kFailed, "'{}' is an engine file; expected an ONNX model, npz or safetensors", path);
  }
  const auto file = std::make_shared<const InputFile>(path);
  std::vector<LazyTensor> tensors;
  if (engine::is_safetensors(*file)) {
    tensors = engine::open_safetensors(file);
  } else if (is_npz(*file)) {
    for (const NamedTensor& array : read_npz(path)) {
      tensors.push_back(checked(array.tensor, array.name));
    }
  } else {
    return from_model(core, onnx::read_model(path), options);
  }
  return replacements_by_name(core.weights(), tensors, options.partial);
}

}  // namespace

DiagnosticSnapshot Engine::refit(const NamedTensors& weights, const RefitOptions& options) const {
  return refit_with(*core_, options, [&] {
    std::vector<LazyTensor> tensors;
    for (const NamedTensor& given : weights) {
      tensors.push_back(checked(own_copy(*core_, given), given.name));
    }
    return replacements_by_name(core_->weights(), tensors, true);
  });
}

DiagnosticSnapshot Engine::refit(const std::string& path, const RefitOptions& options) const {
  return refit_with(*core_, options, [&] { return from_file(*core_, path, options); });
}

DiagnosticSnapshot Engine::refit(std::span<const std::byte> model,
                                 const RefitOptions& options) const {
  return refit_with(*core_, options,
                    [&] { return from_model(*core_, onnx::read_model(model), options); });
}

std::vector<TensorSpec> Engine::refittable_weights() const {
  const std::lock_guard lock(core_->mutex());
  std::vector<TensorSpec> specs;
  for (const engine::SourceWeight& weight : core_->weights().all()) {
    if (!weight.is_refittable()) continue;
    TensorSpec& spec = specs.emplace_back(TensorSpec{weight.name, weight.tensor->dtype});
    for (const std::int64_t size : weight.tensor->shape) {
      spec.shape.push_back({size, std::to_string(size)});
    }
  }
  return specs;
}

std::vector<std::string> Engine::missing_weights() const {
  const std::lock_guard lock(core_->mutex());
  return core_->weights().missing();
}

Tensor Engine::weight(const std::string& name) const {
  return engine::guarded([&] {
    core_->check_refittable();
    const std::lock_guard lock(core_->mutex());
    const engine::SourceWeight* weight = core_->weights().find(name);
    if (!weight) fail(ErrorCode::kInvalidValue, "the engine has no weight '{}'", name);
    return densify(strided(weight->load()));
  });
}

}  // namespace ingot
