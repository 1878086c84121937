// Reports for programs. docs/command.md lists the fields.
#include <cmath>

#include "base/elements.h"
#include "commands.h"
#include "ingot/arrays.h"
#include "ingot/outputs.h"
#include "json.h"

namespace ingot::cli {
namespace {

/// JSON has no numbers for these three.
Json describe_float(double value) {
  if (std::isfinite(value)) return value;
  if (std::isnan(value)) return "NaN";
  return value > 0 ? "Infinity" : "-Infinity";
}

Json describe_step(const Step& step) {
  const auto source = [](const SourceNode& node) {
    return Json{{"index", node.index}, {"name", node.name}, {"op_type", node.op_type}};
  };
  return {{"kind", step.kind},
          {"tactic", step.tactic},
          {"output", step.output},
          {"on_reference", step.on_reference},
          {"sources", list_of(step.sources, source)}};
}

Json describe_promotion(const PromotedLayer& layer) {
  return {{"index", layer.index},
          {"name", layer.name},
          {"op_type", layer.op_type},
          {"largest", layer.largest},
          {"computes_in_fp32", layer.computes_in_fp32}};
}

void add_output_descs(const Report& report, Json& json) {
  const auto describe = [](const LogicalOutputDesc& desc) {
    return Json::parse(ingot::to_json(desc));
  };
  json["output_descs"] = list_of(report.engine.output_descs(report.shapes), describe);
  json["names"] = report.engine.names();
}

void add_description(const Engine& engine, Json& json) {
  json["inputs"] = list_of(engine.inputs(), describe_spec);
  json["optional_inputs"] = list_of(engine.optional_inputs(), describe_spec);
  json["outputs"] = list_of(engine.outputs(), describe_spec);
  json["refittable_weights"] = list_of(engine.refittable_weights(), describe_spec);
  json["missing_weights"] = engine.missing_weights();
  json["metadata"] = engine.metadata();
  json["shapes"] = Json::object();
  for (const auto& [name, hint] : engine.build_options().shapes) {
    json["shapes"][name] = {{"least", hint.least}, {"usual", hint.usual}, {"most", hint.most}};
  }
  json["steps"] = list_of(engine.steps(), describe_step);
}

void add_benchmark(const Benchmark& benchmark, const std::optional<DeviceLimits>& limits,
                   Json& json) {
  json["runs"] = benchmark.runs;
  json["least_ms"] = benchmark.least;
  json["median_ms"] = benchmark.median;
  json["p99_ms"] = benchmark.p99;
  json["runs_per_second"] = benchmark.runs_per_second;
  if (benchmark.enqueued) json["enqueued_ms"] = *benchmark.enqueued;
  if (!benchmark.profile.empty()) json["profile"] = list_of(benchmark.profile, describe_timed_step);
  if (!limits) return;
  json["limits"] = {{"flops_per_second", limits->flops_per_second},
                    {"bytes_per_second", limits->bytes_per_second}};
  for (std::size_t i = 0; i < benchmark.profile.size(); ++i)
    json["profile"][i]["share_of_limit"] = share_of_limit(benchmark.profile[i], *limits);
}

}  // namespace

/// A model's names need not be valid UTF-8.
std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json describe_spec(const TensorSpec& spec) {
  const auto axis = [](const Axis& a) { return a.size ? Json(*a.size) : Json(a.text); };
  return {
      {"name", spec.name}, {"dtype", name_of(spec.dtype)}, {"shape", list_of(spec.shape, axis)}};
}

Json describe_tensor(const NamedTensor& named) {
  return {{"name", named.name},
          {"dtype", name_of(named.tensor.dtype())},
          {"shape", named.tensor.shape()}};
}

Json describe_with_values(const NamedTensor& named) {
  const Tensor& tensor = named.tensor;
  const auto same = [](const auto& value) { return Json(value); };
  Json json = describe_tensor(named);
  if (tensor.dtype() == DType::kString) {
    json["values"] = list_of(elements<std::string>(tensor), same);
  } else if (tensor.dtype() == DType::kBool) {
    json["values"] = list_of(elements<bool>(tensor), same);
  } else if (tensor.dtype() == DType::kUint64) {
    json["values"] = to_vector<std::uint64_t>(tensor);
  } else if (is_float(tensor.dtype())) {
    json["values"] = list_of(to_vector<double>(tensor), describe_float);
  } else {
    json["values"] = to_vector<std::int64_t>(tensor);
  }
  return json;
}

Json describe_timed_step(const Step& step) {
  Json json = describe_step(step);
  json["milliseconds"] = step.milliseconds;
  json["flops"] = step.flops;
  json["bytes"] = step.bytes;
  return json;
}

std::string to_json(const Report& report) {
  const Engine& engine = report.engine;
  Json json = {{"device", name_of(engine.device())},
               {"device_description", engine.device_description()},
               {"precision", name_of(engine.build_options().precision)},
               {report.loaded ? "load_seconds" : "build_seconds", report.seconds_to_open}};
  if (report.no_gpu_reason) json["no_gpu_reason"] = *report.no_gpu_reason;
  if (const std::vector<PromotedLayer> promoted = engine.build_options().promoted;
      !promoted.empty()) {
    json["promoted_layers"] = list_of(promoted, describe_promotion);
  }
  if (report.describe) add_description(engine, json);
  if (report.describe) add_output_descs(report, json);
  if (report.inputs) json["inputs"] = list_of(*report.inputs, describe_tensor);
  if (report.outputs) {
    json["outputs"] =
        list_of(*report.outputs, report.written ? describe_tensor : describe_with_values);
  }
  if (report.benchmark) add_benchmark(*report.benchmark, report.limits, json);
  if (report.written) json["written"] = *report.written;
  return dump(json);
}

}  // namespace ingot::cli
