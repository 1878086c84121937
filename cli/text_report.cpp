// Reports for a person at a terminal.
#include <algorithm>
#include <map>
#include <set>

#include "base/elements.h"
#include "base/fail.h"
#include "commands.h"

namespace ingot::cli {
namespace {

using Row = std::vector<std::string>;

/// `alignments` has '<' or '>' for each column.
std::string table(const std::vector<Row>& rows, std::string_view alignments) {
  std::vector<std::size_t> widths(alignments.size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      text += alignments[i] == '<' ? fmt::format("  {:<{}}", cell, widths[i])
                                   : fmt::format("  {:>{}}", cell, widths[i]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string section(const char* title, const std::vector<Row>& rows, std::string_view alignments) {
  return rows.empty() ? "" : fmt::format("\n{}\n{}", title, table(rows, alignments));
}

std::string type_text(const Tensor& tensor) {
  return name_of(tensor.dtype()) + ingot::to_text(tensor.shape());
}

std::string element_text(const Tensor& tensor, std::int64_t index) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::kString) return fmt::format("\"{}\"", elements<std::string>(tensor)[index]);
  if (dtype == DType::kBool) return elements<bool>(tensor)[index] ? "true" : "false";
  if (dtype == DType::kUint64) return std::to_string(elements<std::uint64_t>(tensor)[index]);
  const Tensor element(dtype, {}, {bytes_of(tensor) + index * size_of(dtype), size_of(dtype)});
  return is_float(dtype) ? fmt::format("{:.6g}", to_doubles(element)[0])
                         : std::to_string(to_integers(element)[0]);
}

constexpr std::int64_t kGap = -1;
constexpr std::int64_t kMostShown = 12;

/// All of a few positions, or those at the two ends with `kGap` between them.
std::vector<std::int64_t> shown_positions(std::int64_t count) {
  if (count > kMostShown) return {0, 1, 2, kGap, count - 3, count - 2, count - 1};
  std::vector<std::int64_t> positions(count);
  for (std::int64_t i = 0; i < count; ++i) positions[i] = i;
  return positions;
}

std::string statistics(const Tensor& tensor) {
  const std::vector<double> values = to_doubles(tensor);
  const auto [least, most] = std::ranges::minmax_element(values);
  double sum = 0;
  for (const double value : values) sum += value;
  return fmt::format("  least {:.6g}, mean {:.6g}, most {:.6g} at flat index {}\n", *least,
                     sum / static_cast<double>(values.size()), *most,
                     std::ranges::find(values, *most) - values.begin());
}

/// A line per run of the last axis.
std::string values_text(const Tensor& tensor) {
  if (tensor.element_count() == 0) return "";
  const std::int64_t width = tensor.rank() == 0 ? 1 : tensor.dim(tensor.rank() - 1);
  const std::int64_t height = tensor.element_count() / width;
  std::vector<Row> rows;
  for (const std::int64_t y : shown_positions(height)) {
    Row& row = rows.emplace_back();
    for (const std::int64_t x : shown_positions(width)) {
      row.push_back(x == kGap || y == kGap ? "..." : element_text(tensor, y * width + x));
    }
  }
  const bool elided = std::max(width, height) > kMostShown;
  return table(rows, std::string(kMostShown, '>')) +
         (elided && tensor.dtype() != DType::kString ? statistics(tensor) : "");
}

std::vector<Row> spec_rows(const std::vector<TensorSpec>& specs) {
  std::vector<Row> rows;
  for (const TensorSpec& spec : specs) {
    std::string axes;
    for (const Axis& axis : spec.shape) axes += (axes.empty() ? "" : ", ") + axis.text;
    rows.push_back({spec.name, fmt::format("{}[{}]", name_of(spec.dtype), axes)});
  }
  return rows;
}

std::vector<Row> weight_rows(const Engine& engine) {
  const std::vector<std::string> names = engine.missing_weights();
  const std::set<std::string> missing(names.begin(), names.end());
  std::vector<Row> rows = spec_rows(engine.refittable_weights());
  for (Row& row : rows) row.emplace_back(missing.contains(row[0]) ? "missing" : "");
  return rows;
}

std::string sources_text(const Step& step) {
  constexpr std::size_t kMostNamed = 3;
  std::string text;
  for (std::size_t i = 0; i < std::min(step.sources.size(), kMostNamed); ++i) {
    text += (i ? ", " : "") + label_of(step.sources[i]);
  }
  if (step.sources.size() > kMostNamed) {
    text += fmt::format(" and {} more", step.sources.size() - kMostNamed);
  }
  return text;
}

std::string tactic_text(const Step& step) {
  return step.on_reference ? "reference evaluator" : step.tactic;
}

std::string promotions_text(const Engine& engine) {
  std::vector<Row> rows;
  for (const PromotedLayer& layer : engine.build_options().promoted) {
    rows.push_back({label_of({layer.index, layer.name, layer.op_type}),
                    fmt::format("reaches {:.3g}", layer.largest),
                    layer.computes_in_fp32 ? "computed in float32" : "stored in float32"});
  }
  return section("kept in float32, since float16 would overflow", rows, "<<<");
}

std::string description(const Engine& engine) {
  constexpr std::size_t kLongestValue = 100;
  std::vector<Row> metadata;
  for (const auto& [key, value] : engine.metadata()) {
    const bool cut = value.size() > kLongestValue;
    metadata.push_back({key, cut ? value.substr(0, kLongestValue) + "..." : value});
  }
  std::vector<Row> shapes;
  for (const auto& [name, hint] : engine.build_options().shapes) {
    shapes.push_back(
        {name, ingot::to_text(hint.least), ingot::to_text(hint.usual), ingot::to_text(hint.most)});
  }
  std::vector<Row> steps = {{"#", "kind", "tactic", "output", "from"}};
  for (const Step& step : engine.steps()) {
    steps.push_back({std::to_string(steps.size() - 1), step.kind, tactic_text(step), step.output,
                     sources_text(step)});
  }
  return section("inputs", spec_rows(engine.inputs()), "<<") +
         section("optional inputs", spec_rows(engine.optional_inputs()), "<<") +
         section("outputs", spec_rows(engine.outputs()), "<<") +
         section("refittable weights", weight_rows(engine), "<<<") +
         section("metadata", metadata, "<<") +
         section("shapes (least, usual, most)", shapes, "<<<<") + section("steps", steps, "><<<<");
}

/// In billions a second.
std::string rate_text(double amount, double milliseconds) {
  return amount > 0 && milliseconds > 0 ? fmt::format("{:.1f}", amount / milliseconds / 1e6) : "-";
}

Row timing_cells(std::string label, const Step& step, double total,
                 const std::optional<DeviceLimits>& limits) {
  return {std::move(label),
          fmt::format("{:.4f}", step.milliseconds),
          fmt::format("{:.1f}", total > 0 ? 100 * step.milliseconds / total : 0),
          rate_text(step.flops, step.milliseconds),
          rate_text(step.bytes, step.milliseconds),
          limits ? fmt::format("{:.0f}%", 100 * share_of_limit(step, *limits)) : "-"};
}

void accumulate(Step& sum, const Step& step) {
  sum.milliseconds += step.milliseconds;
  sum.flops += step.flops;
  sum.bytes += step.bytes;
}

std::string profile_text(const std::vector<Step>& steps,
                         const std::optional<DeviceLimits>& limits) {
  Step all;
  std::map<std::string, Step> kinds;
  for (const Step& step : steps) {
    accumulate(all, step);
    accumulate(kinds[step.kind], step);
  }
  std::vector<Row> rows = {
      {"#", "ms", "%", "GFLOP/s", "GB/s", "of limit", "kind", "tactic", "output", "from"}};
  for (const Step& step : steps) {
    Row row = timing_cells(std::to_string(rows.size() - 1), step, all.milliseconds, limits);
    row.insert(row.end(), {step.kind, tactic_text(step), step.output, sources_text(step)});
    rows.push_back(std::move(row));
  }
  std::vector<Row> totals = {{"kind", "ms", "%", "GFLOP/s", "GB/s", "of limit"}};
  for (const auto& [kind, sum] : kinds)
    totals.push_back(timing_cells(kind, sum, all.milliseconds, limits));
  totals.push_back(timing_cells("all", all, all.milliseconds, limits));
  std::string text =
      section("steps, timed one by one", rows, ">>>>>><<<<") + section("totals", totals, "<>>>>>");
  if (!limits) return text;
  return text + fmt::format("\nmeasured limits: {:.0f} GFLOP/s, {:.1f} GB/s from memory\n",
                            limits->flops_per_second / 1e9, limits->bytes_per_second / 1e9);
}

std::string benchmark_text(const Benchmark& benchmark, const std::optional<DeviceLimits>& limits) {
  std::string text = benchmark.profile.empty() ? "" : profile_text(benchmark.profile, limits);
  text += fmt::format("\nmedian {:.4g} ms, least {:.4g} ms, p99 {:.4g} ms, over {} runs\n",
                      benchmark.median, benchmark.least, benchmark.p99, benchmark.runs);
  if (benchmark.enqueued) {
    text += fmt::format("{:.4g} ms a run back to back, with inputs and outputs on the GPU\n",
                        *benchmark.enqueued);
  }
  return text;
}

}  // namespace

std::string label_of(const SourceNode& node) {
  return node.name.empty() ? fmt::format("{} #{}", node.op_type, node.index) : node.name;
}

std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  return text;
}

std::string to_text(const Report& report) {
  const Engine& engine = report.engine;
  std::string text =
      fmt::format("{} for {} ({}), {}, in {:.2f} s\n", report.loaded ? "loaded" : "built",
                  name_of(engine.device()), engine.device_description(),
                  name_of(engine.build_options().precision), report.seconds_to_open);
  if (report.no_gpu_reason) text += fmt::format("no GPU: {}\n", *report.no_gpu_reason);
  if (!report.loaded || report.describe) text += promotions_text(engine);
  if (report.describe) text += description(engine);

  std::vector<Row> inputs;
  for (const NamedTensor& input : report.inputs.value_or(NamedTensors())) {
    inputs.push_back({input.name, type_text(input.tensor)});
  }
  text += section(report.inputs_generated ? "generated inputs" : "inputs", inputs, "<<");
  for (const NamedTensor& output : report.outputs.value_or(NamedTensors())) {
    text += fmt::format("\n{}: {}\n", printable(output.name), type_text(output.tensor));
    if (!report.written) text += values_text(output.tensor);
  }
  if (report.benchmark) text += benchmark_text(*report.benchmark, report.limits);
  if (report.written) text += fmt::format("wrote {}\n", *report.written);
  return text;
}

}  // namespace ingot::cli
