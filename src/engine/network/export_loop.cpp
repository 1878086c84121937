// A loop as ONNX's Loop.
#include <algorithm>
#include <limits>
#include <numeric>

#include "base/elements.h"
#include "engine/network/export.h"
#include "engine/text.h"

namespace ingot::network {
namespace {

onnx::Type scalar_type(DType dtype) {
  return {onnx::Type::Kind::kTensor, dtype, std::vector<onnx::Dimension>()};
}

/// Whether it cannot fail on the values that follow the last trip.
bool is_harmless(const onnx::Node& node) {
  static const auto kHarmless = engine::split(
      "Abs Add And Cast Constant Equal Greater GreaterOrEqual Identity Less LessOrEqual Mul Neg "
      "Not Or ReduceMax ReduceMin ReduceSum Sub",
      ' ');
  return node.domain.empty() && std::ranges::count(kHarmless, node.op_type) != 0;
}

}  // namespace

std::string Exporter::as_scalar(const std::string& name, int value,
                                const NodeWriter& writer) const {
  if (network_.type_of(value).shape.empty()) return name;
  return writer.op("Reshape", {name, writer.integers({})});
}

std::string Exporter::write_trip_limit(const Control& loop, const NodeWriter& writer) const {
  if (loop.count != kNone) {
    const int count = network_.layers[loop.count].inputs[0];
    return writer.cast(as_scalar(name_of(count), count, writer), DType::kInt64);
  }
  if (loop.iterators.empty()) return {};
  const int first = loop.iterators[0];
  return writer.op("Gather", {writer.op("Shape", {input_of(first)}),
                              writer.integer(network_.layers[first].axis)});
}

// ONNX tests a condition that the trip before computed. So the nodes that compute it are copied:
// before the loop for the first trip, and to the end of the body for the next.
std::string Exporter::write_test(const Control& loop, const Nodes& test,
                                 const std::string& trip_input, const std::string& trip, int which,
                                 const std::string& limit, const NodeWriter& writer) const {
  const int condition = network_.layers[loop.condition].inputs[0];
  const auto copy_test = [&](const NodeWriter& into) {
    Renames renames = {{name_of(condition), name_of(condition)}, {trip_input, trip}};
    for (const int recurrence : loop.recurrences) {
      renames[name_of(network_.layers[recurrence].outputs[0])] = input_of(recurrence, which);
    }
    into.copy(test, renames);
    return as_scalar(renames[name_of(condition)], condition, into);
  };
  if (limit.empty() || std::ranges::all_of(test, is_harmless)) return copy_test(writer);

  onnx::Graph within;
  onnx::Graph past;
  add_result(within, writer, copy_test(writer.into(within.nodes)), scalar_type(DType::kBool));
  past.outputs = {
      {writer.into(past.nodes).constant(Tensor(DType::kBool, {})), scalar_type(DType::kBool)}};
  return writer.op("If", {writer.op("Less", {trip, limit})},
                   {graph_attribute("then_branch", std::move(within)),
                    graph_attribute("else_branch", std::move(past))});
}

void Exporter::write_loop(int index, const NodeWriter& writer) {
  const Control& loop = network_.controls[index];
  onnx::Graph body;
  const NodeWriter inside = writer.into(body.nodes);
  const std::string trip = writer.new_name("trip");
  std::string go = writer.new_name("go");
  body.inputs = {{trip, scalar_type(DType::kInt64)}, {go, scalar_type(DType::kBool)}};
  for (const int iterator : loop.iterators) {
    const LayerData& layer = network_.layers[iterator];
    const std::string position =
        layer.reverse ? inside.op("Sub", {inside.integer(-1), trip}) : trip;
    NodeWriter(parts_, body.nodes, layer.name)
        .add({"Gather",
              {input_of(iterator), position},
              {name_of(layer.outputs[0])},
              {{"axis", std::int64_t{layer.axis}}}});
  }
  write_scope(scope_of(index), body.nodes);

  const std::string limit = write_trip_limit(loop, writer);
  onnx::Node node{"Loop", {limit, ""}};
  if (loop.condition != kNone) {
    const Nodes test = nodes_needed(body.nodes, input_of(loop.condition));
    node.inputs[1] = write_test(loop, test, trip, writer.integer(0), 0, limit, writer);
    const std::string next_trip = inside.op("Add", {trip, inside.integer(1)});
    go = write_test(loop, test, trip, next_trip, 1, limit, inside);
  }
  add_result(body, writer, go, scalar_type(DType::kBool));
  for (const int recurrence : loop.recurrences) {
    const int carried = network_.layers[recurrence].outputs[0];
    node.inputs.push_back(input_of(recurrence));
    body.inputs.push_back({name_of(carried), type_of(carried)});
    add_result(body, writer, input_of(recurrence, 1), type_of(carried));
    node.outputs.push_back(loop_results_[recurrence] = writer.new_name("last"));
  }
  for (const int output : loop.outputs) {
    const LayerData& layer = network_.layers[output];
    if (layer.recurrence != kNone) continue;
    add_result(body, writer, input_of(output), type_of(layer.inputs[0]));
    node.outputs.push_back(loop_results_[output] = writer.new_name("stack"));
  }
  node.attributes = {graph_attribute("body", std::move(body))};
  writer.add(std::move(node));
}

void Exporter::write_loop_output(int index, const NodeWriter& writer) const {
  const LayerData& layer = network_.layers[index];
  std::string result = loop_results_.at(layer.recurrence == kNone ? index : layer.recurrence);
  const int rank = static_cast<int>(network_.type_of(layer.outputs[0]).shape.size());
  if (layer.reverse) {
    const std::string back = writer.integers({-1});
    const std::string end = writer.integers({std::numeric_limits<std::int64_t>::min()});
    result = writer.op("Slice", {result, back, end, writer.integers({0}), back});
  }
  if (layer.inputs.size() > 1) {
    const std::string trips =
        writer.op("Gather", {writer.op("Shape", {result}), writer.integers({0})});
    const std::string missing = writer.op("Sub", {input_of(index, 1), trips});
    const std::string amounts = writer.op(
        "Concat", {writer.integers(Integers(rank)), missing, writer.integers(Integers(rank - 1))},
        {{"axis", std::int64_t{0}}});
    result = writer.op("Pad", {result, amounts});
  }
  if (layer.axis != 0) {
    Integers permutation(rank);
    std::iota(permutation.begin(), permutation.end(), 0);
    std::rotate(permutation.begin(), permutation.begin() + 1, permutation.begin() + layer.axis + 1);
    result = writer.transpose(result, permutation);
  }
  writer.alias(result, name_of(layer.outputs[0]));
}

}  // namespace ingot::network
