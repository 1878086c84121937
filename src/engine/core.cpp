#include "engine/core.h"

#include <algorithm>
#include <mutex>
#include <ranges>
#include <utility>

#include "base/fail.h"
#include "cpu/backend.h"
#include "cuda/backend.h"
#include "engine/promotion.h"
#include "onnx/containers.h"

namespace ingot::engine {
namespace {

/// Each holds its own weights, and none can be dropped while a context may have run it.
constexpr std::size_t kMostVariants = 64;
constexpr int kMostThreads = 4096;

}  // namespace

std::unique_ptr<plan::Backend> make_backend(const RuntimeOptions& runtime, Precision precision) {
  if (runtime.threads < 0 || runtime.threads > kMostThreads) {
    fail(ErrorCode::kInvalidValue, "threads is {}; expected 1 to {}, or 0 for all", runtime.threads,
         kMostThreads);
  }
  if (runtime.concurrent_runs < 1) {
    fail(ErrorCode::kInvalidValue, "concurrent_runs is {}; expected at least 1",
         runtime.concurrent_runs);
  }
  const Device device = choose_device(runtime.device);
  if (device.kind == Device::Kind::kCuda) return cuda::make_backend(device.index, precision);
  return cpu::make_backend(runtime.threads, precision);
}

Device choose_device(std::string_view text) {
  if (const std::optional<Device> device = parse_device(text)) return *device;
  return cuda::unavailable_reason(0) ? Device{} : Device{Device::Kind::kCuda, 0};
}

Engine Core::make_engine(Recipe recipe, const RuntimeOptions& runtime) {
  const std::optional<int> line = recipe.options.line;
  try {
    const std::string& cache = runtime.timing_cache;
    if (!cache.empty()) recipe.tuning.merge(read_timing_cache(cache));
    promote_layers(recipe.model, recipe.options, runtime.threads);
    auto core = std::make_shared<Core>(std::move(recipe), runtime);
    if (!cache.empty()) add_to_timing_cache(cache, core->recipe_.tuning);
    return Engine(std::move(core));
  } catch (const Error& error) {
    throw error.on_line(line);
  }
}

Core::Core(Recipe recipe, const RuntimeOptions& runtime)
    : recipe_(std::move(recipe)),
      runtime_(runtime),
      backend_(make_backend(runtime, recipe_.options.precision)),
      weights_(recipe_.model, recipe_.options.refittable),
      compiled_(recipe_.model, {}, recipe_.options, *backend_, recipe_.tuning, weights_),
      state_pairs_(compiled_.signature(), recipe_.options.state),
      pool_(*backend_, runtime.concurrent_runs) {}

QueuePool& Core::pool() { return pool_; }

std::set<std::string> Core::variant_for(const NamedTensors& inputs) const {
  const Signature& signature = compiled_.signature();
  std::set<std::string> overridden;
  const auto find = [&](const std::string& name) {
    const auto found = std::ranges::find(inputs, name, &NamedTensor::name);
    return found == inputs.end() ? nullptr : &found->tensor;
  };
  onnx::mark_forms(model().graph, find, overridden);
  if (signature.optional_inputs().empty()) return overridden;
  for (const NamedTensor& input : inputs) {
    if (signature.is_optional(input.name)) overridden.insert(input.name);
  }
  return overridden;
}

const CompiledModel& Core::compiled_for(const NamedTensors& inputs) {
  const std::set<std::string> overridden = variant_for(inputs);
  if (overridden.empty()) return compiled_;

  const std::lock_guard lock(mutex_);
  if (variants_.size() == kMostVariants && !variants_.contains(overridden)) {
    fail(ErrorCode::kInvalidValue,
         "runs have given more than {} different sets of optional inputs; give the same ones in "
         "every run",
         kMostVariants);
  }
  return variants_
      .try_emplace(overridden, recipe_.model, overridden, recipe_.options, *backend_,
                   recipe_.tuning, weights_)
      .first->second;
}

Recipe Core::recipe(const SaveOptions& options) const {
  if (options.strip_weights) check_refittable();
  const std::lock_guard lock(mutex_);
  Recipe copy = recipe_;
  copy.model = weights_.snapshot(std::move(copy.model), options.strip_weights);
  return copy;
}

void Core::check_refittable() const {
  if (options().refittable) return;
  fail(ErrorCode::kRefitFailed,
       "the engine was not built refittable; build it again with --refittable or refittable=True");
}

std::vector<plan::Commit> Core::stage_weights(const plan::Sources& changed, bool must_compile) {
  std::vector<plan::Commit> commits;
  const auto stage = [&](CompiledModel& model, const std::set<std::string>& overridden) {
    if (auto staged = must_compile ? std::nullopt : model.stage_weights(changed)) {
      commits.append_range(*staged | std::views::as_rvalue);
    } else {
      commits.push_back(model.stage_successor(std::make_shared<CompiledModel>(
          recipe_.model, overridden, recipe_.options, *backend_, recipe_.tuning, weights_)));
    }
  };
  stage(compiled_, {});
  for (auto& [overridden, variant] : variants_) stage(variant, overridden);
  return commits;
}

}  // namespace ingot::engine
