#include "engine/pipeline/chain.h"

#include <algorithm>

#include "base/fail.h"

namespace ingot::engine {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidValue;

std::string to_text(const TensorSpec& spec) {
  std::string axes;
  for (const Axis& axis : spec.shape) axes += (axes.empty() ? "" : ", ") + axis.text;
  return fmt::format("'{}' ({}[{}])", spec.name, name_of(spec.dtype), axes);
}

std::string to_text(const std::vector<TensorSpec>& specs) {
  std::string text;
  for (const TensorSpec& spec : specs) text += (text.empty() ? "" : ", ") + to_text(spec);
  return text;
}

bool may_feed(const TensorSpec& source, const TensorSpec& input) {
  return source.dtype == input.dtype &&
         std::ranges::equal(source.shape, input.shape, [](const Axis& a, const Axis& b) {
           return !a.size || !b.size || a.size == b.size;
         });
}

/// Keeps the fault of the earliest stage, since those of later ones follow from it.
class FirstFault {
 public:
  template <class Work>
  void attempt(std::size_t stage, Work work) {
    try {
      work();
    } catch (const Error& error) {
      if (!faults_.empty() && stage_ <= stage) return;
      stage_ = stage;
      faults_ = error.diagnostics();
      for (Diagnostic& fault : faults_) {
        fault.description = fmt::format("stage {}: {}", stage, fault.description);
      }
    }
  }
  bool found() const { return !faults_.empty(); }
  void throw_if_found() const {
    if (found()) throw Error(faults_);
  }

 private:
  std::size_t stage_ = 0;
  std::vector<Diagnostic> faults_;
};

}  // namespace

Chain::Chain(std::vector<Engine> stages, const std::vector<Routes>& routes)
    : stages_(std::move(stages)), links_(stages_.size()) {
  if (stages_.empty()) fail(kInvalid, "the pipeline has no stages; expected at least one engine");
  if (!routes.empty() && routes.size() != stages_.size() - 1) {
    fail(kInvalid, "routes are given for {} stages; expected them for each after the first, {}",
         routes.size(), stages_.size() - 1);
  }
  std::vector<Diagnostic> faults;
  for (int stage = 1; stage < std::ssize(stages_); ++stage) {
    link_stage(stage, routes.empty() ? Routes() : routes[stage - 1], faults);
  }
  if (!faults.empty()) throw Error(faults);
  std::vector<std::string> names;
  for (const TensorSpec& output : stages_.back().outputs()) names.push_back(output.name);
  output_names_ = std::make_shared<const std::vector<std::string>>(std::move(names));
}

std::optional<Chain::Link> Chain::find_source(int stage, const std::string& name) const {
  while (--stage >= kPushed) {
    for (const TensorSpec& spec :
         stage == kPushed ? stages_[0].inputs() : stages_[stage].outputs()) {
      if (spec.name == name) return Link{.stage = stage, .source = spec};
    }
  }
  return std::nullopt;
}

void Chain::link_stage(int stage, Routes routes, std::vector<Diagnostic>& faults) {
  const auto refuse = [&](const std::string& cause) {
    faults.push_back(make_diagnostic(kInvalid, fmt::format("stage {} {}", stage, cause)));
  };
  const Engine& engine = stages_[stage];
  const std::size_t known = faults.size();
  if (engine.device() != stages_[0].device()) {
    refuse(fmt::format("is on {}; expected {}, like the first", name_of(engine.device()),
                       name_of(stages_[0].device())));
  }
  for (const TensorSpec& input : engine.inputs()) {
    const auto route = routes.extract(input.name);
    const std::string& name = route ? route.mapped() : input.name;
    std::optional<Link> link = find_source(stage, name);
    if (!link) {
      refuse(
          fmt::format("takes {}, but nothing before it is named '{}'; stage {} gives {}. Routes "
                      "map an input's name to an output's",
                      to_text(input), name, stage - 1, to_text(stages_[stage - 1].outputs())));
    } else if (!may_feed(link->source, input)) {
      refuse(fmt::format("takes {}, but is fed {}", to_text(input), to_text(link->source)));
    } else {
      link->input = input.name;
      links_[stage].push_back(std::move(*link));
    }
  }
  for (const auto& route : routes) {
    refuse(fmt::format("has no input '{}' to route to; it takes {}", route.first,
                       to_text(engine.inputs())));
  }
  // Two models often call their inputs the same, which would quietly skip a stage.
  if (faults.size() == known &&
      std::ranges::count(links_[stage], kPushed, &Link::stage) == std::ssize(links_[stage])) {
    refuse(
        fmt::format("takes {}, and so no output of an earlier stage; stage {} gives {}. Routes "
                    "map an input's name to an output's",
                    to_text(engine.inputs()), stage - 1, to_text(stages_[stage - 1].outputs())));
  }
}

std::vector<LogicalOutputDesc> Chain::output_descs(int stage, const ShapeHints& shapes) const {
  if (stage < 0 || stage >= std::ssize(stages_)) {
    fail(kInvalid, "there is no stage {}; the pipeline has {}", stage, stages_.size());
  }
  std::vector<std::vector<LogicalOutputDesc>> descs;
  for (int at = 0; at <= stage; ++at) {
    ShapeHints given = at == 0 ? shapes : ShapeHints();
    for (const Link& link : links_[at]) {
      const std::string& name = link.source.name;
      if (link.stage == kPushed) {
        if (shapes.contains(name)) given[link.input] = shapes.at(name);
        continue;
      }
      const auto& shape =
          std::ranges::find(descs[link.stage], name, &LogicalOutputDesc::logical_name)->shape;
      if (std::ranges::count(shape, -1) == 0) given[link.input] = {shape, shape, shape};
    }
    descs.push_back(stages_[at].output_descs(given));
  }
  for (std::size_t later = stage + 1; later < links_.size(); ++later) {
    for (int slot = 0; slot < std::ssize(links_[later]); ++slot) {
      const Link& link = links_[later][slot];
      if (link.stage != stage) continue;
      int& route =
          std::ranges::find(descs[stage], link.source.name, &LogicalOutputDesc::logical_name)
              ->route_slot;
      if (route < 0) route = slot;
    }
  }
  return descs[stage];
}

NamedTensors Chain::inputs_of(int stage, const NamedTensors& pushed,
                              const std::vector<Outputs>& results) const {
  if (stage == 0) return pushed;
  NamedTensors inputs;
  for (const Link& link : links_[stage]) {
    // The first stage has run, so each of its inputs is there.
    inputs.push_back(link.stage == kPushed
                         ? *std::ranges::find(pushed, link.source.name, &NamedTensor::name)
                         : NamedTensor{.tensor = results[link.stage].at(link.source.name)});
    inputs.back().name = link.input;
  }
  return inputs;
}

std::optional<Outputs> Chain::run(const std::vector<Context>& contexts, const NamedTensors& inputs,
                                  const std::atomic<bool>& cancelled) const {
  // Work that made an input on the GPU is only known to precede the default stream's.
  const bool from_host = std::ranges::all_of(
      inputs, [](const NamedTensor& input) { return input.tensor.device() == Device(); });
  FirstFault fault;
  std::vector<Outputs> results;
  for (int stage = 0; stage < std::ssize(stages_) && !fault.found() && !cancelled; ++stage) {
    fault.attempt(stage, [&] {
      results.push_back(
          contexts[stage].enqueue(inputs_of(stage, inputs, results), from_host ? kOwnStream : 0));
    });
  }
  // Every context is waited for, so that no fault is left for the next item to find.
  for (std::size_t stage = 0; stage < contexts.size(); ++stage) {
    fault.attempt(stage, [&] { contexts[stage].synchronize(); });
  }
  fault.throw_if_found();
  if (cancelled) return std::nullopt;
  std::vector<Tensor> on_host;
  for (std::size_t i = 0; i < results.back().size(); ++i) {
    on_host.push_back(to_host(results.back().at(i)));
  }
  return Outputs(output_names_, std::move(on_host));
}

}  // namespace ingot::engine
