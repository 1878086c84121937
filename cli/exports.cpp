#include "exports.h"

#include <fmt/core.h>

#include "base/file.h"
#include "ingot/inspect.h"
#include "json.h"

namespace ingot::cli {
namespace {

constexpr const char* kPage =
#include "page.inc"
    ;

Json describe_links(const StepLinks& links) {
  return {{"steps", links.steps},
          {"inputs", links.inputs},
          {"outputs", links.outputs},
          {"weight_bytes", links.weight_bytes}};
}

Json describe_buffer(const ScratchBuffer& buffer) {
  return {{"first", buffer.first_step},
          {"last", buffer.last_step},
          {"offset", buffer.offset},
          {"bytes", buffer.bytes}};
}

/// Without "<", no text can end the script element that holds it.
std::string for_script_element(const std::string& json) {
  std::string text;
  for (const char letter : json) {
    if (letter == '<') {
      text += "\\u003c";
    } else {
      text += letter;
    }
  }
  return text;
}

/// "conv1 + relu1", as TensorRT names a fused layer.
std::string layer_name(const Step& step) {
  std::string name;
  for (const SourceNode& node : step.sources) {
    name += (name.empty() ? "" : " + ") + label_of(node);
  }
  return name.empty() ? step.kind : name;
}

Json track_name(int track, const std::string& name) {
  return {
      {"name", "thread_name"}, {"ph", "M"}, {"pid", 1}, {"tid", track}, {"args", {{"name", name}}}};
}

/// Times are in whole nanoseconds, or rounding could make neighbours overlap.
Json slice(int track, const std::string& name, double start_ms, double end_ms) {
  const double start = std::floor(start_ms * 1e6);
  const double length = std::max(0.0, std::floor(end_ms * 1e6) - start - 1);
  return {{"name", name}, {"ph", "X"},          {"pid", 1},
          {"tid", track}, {"ts", start / 1000}, {"dur", length / 1000}};
}

}  // namespace

std::string to_html(const std::string& title, const Engine& engine, const NamedTensors& inputs,
                    const std::vector<Step>& steps, const std::string& untimed_reason) {
  const StepGraph graph = step_graph(engine, inputs);
  const Json data = {
      {"title", title},
      {"device", name_of(engine.device()) + " (" + engine.device_description() + ")"},
      {"precision", name_of(engine.build_options().precision)},
      {"untimed_reason", untimed_reason},
      {"inputs", list_of(engine.inputs(), describe_spec)},
      {"outputs", list_of(engine.outputs(), describe_spec)},
      {"given", list_of(inputs, describe_tensor)},
      {"steps", list_of(steps, describe_timed_step)},
      {"links", list_of(graph.links, describe_links)},
      {"scratch", list_of(graph.scratch, describe_buffer)},
      {"scratch_bytes", graph.scratch_bytes}};
  constexpr std::string_view kMark = "MODEL_DATA";
  std::string page = kPage;
  return page.replace(page.find(kMark), kMark.size(), for_script_element(dump(data, -1)));
}

std::string to_trace(const Engine& engine, const Benchmark& benchmark) {
  constexpr std::size_t kMostRuns = 1000;
  constexpr int kSteps = 2;
  constexpr int kRuns = 3;
  Json events = Json::array();
  events.push_back({{"name", "process_name"},
                    {"ph", "M"},
                    {"pid", 1},
                    {"args", {{"name", "Ingot on " + engine.device_description()}}}});
  events.push_back(track_name(kSteps, "steps, timed one by one"));
  events.push_back(track_name(kRuns, "runs"));
  double now = 0;
  for (const Step& step : benchmark.profile) {
    Json event = slice(kSteps, step.kind, now, now + step.milliseconds);
    event["args"] = describe_timed_step(step);
    event["args"]["sources"] = layer_name(step);
    events.push_back(std::move(event));
    now += step.milliseconds;
  }
  for (std::size_t i = 0; i < std::min(benchmark.timeline.size(), kMostRuns); ++i) {
    events.push_back(slice(kRuns, "run", benchmark.timeline[i].start, benchmark.timeline[i].end));
  }
  return dump({{"traceEvents", std::move(events)}, {"displayTimeUnit", "ns"}}, -1);
}

// A small model makes a million runs, which are too many for a tree of JSON values.
std::string to_trtexec_times(const Benchmark& benchmark) {
  std::string text = "[\n";
  for (const TimedRun& run : benchmark.timeline) {
    text += fmt::format(
        R"({0} {{ "startComputeMs" : {1:.6f}, "endComputeMs" : {2:.6f}, "computeMs" : {3:.6f}, )"
        R"("latencyMs" : {3:.6f}, "stream" : {4} }})"
        "\n",
        &run == benchmark.timeline.data() ? ' ' : ',', run.start, run.end, run.end - run.start,
        run.stream);
  }
  return text + "]\n";
}

std::string to_trtexec_profile(const std::vector<Step>& steps) {
  double total = 0;
  for (const Step& step : steps) total += step.milliseconds;
  Json layers = list_of(steps, [&](const Step& step) {
    return Json{{"name", layer_name(step)},
                {"timeMs", step.milliseconds},
                {"averageMs", step.milliseconds},
                {"medianMs", step.milliseconds},
                {"percentage", total > 0 ? 100 * step.milliseconds / total : 0}};
  });
  layers.insert(layers.begin(), Json{{"count", 1}});
  return dump(layers);
}

std::string to_trtexec_layers(const std::vector<Step>& steps) {
  const auto describe = [](const Step& step) {
    return Json{{"Name", layer_name(step)},
                {"LayerType", step.kind},
                {"TacticName", step.tactic},
                {"Output", step.output}};
  };
  return dump({{"Layers", list_of(steps, describe)}});
}

std::string to_trtexec_outputs(const NamedTensors& outputs) {
  return dump(list_of(outputs, [](const NamedTensor& output) {
    std::string dimensions;
    for (const std::int64_t size : output.tensor.shape()) {
      dimensions += (dimensions.empty() ? "" : "x") + std::to_string(size);
    }
    return Json{{"name", output.name},
                {"dimensions", dimensions},
                {"values", describe_with_values(output)["values"]}};
  }));
}

void write_text(const std::string& path, const std::string& text) {
  write_file(path, std::as_bytes(std::span(text)));
}

}  // namespace ingot::cli
