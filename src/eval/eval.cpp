#include "eval/eval.h"

#include <unordered_map>

#include "base/fail.h"
#include "eval/control.h"
#include "eval/kernels.h"
#include "eval/symbols.h"

namespace ingot::eval {
namespace {

/// The results of a primitive whose output shape is known, before any epilogue or rounding.
struct Compute {
  using Results = std::vector<Tensor>;
  const ir::Node& node;
  Inputs in;
  const SymbolValues& symbols;
  Extents shape;

  Extents values(const std::vector<Dim>& dims) const { return evaluate(dims, symbols); }

  Results operator()(const ir::Constant& p) const { return {p.source->load()}; }
  Results operator()(const ir::Sizes& p) const {
    return {tensor_of_integers(node.output()->dtype, shape, values(p.values))};
  }
  Results operator()(const ir::Map&) const {
    return {run_program(node.program, in, {}, symbols, node.output()->dtype, shape)};
  }
  Results operator()(const ir::Reshape&) const { return {in[0].reshaped(shape)}; }
  Results operator()(const ir::Transpose& p) const { return {transposed(in[0], p.permutation)}; }
  Results operator()(const ir::Slice& p) const {
    return {slice(in[0], values(p.starts), values(p.steps), shape)};
  }
  Results operator()(const ir::Broadcast&) const { return {broadcast(in[0], shape)}; }
  Results operator()(const ir::Concat& p) const { return {concat(in, p.axis, shape)}; }
  Results operator()(const ir::Pad& p) const {
    return {pad(in[0], in[1], values(p.before), shape)};
  }
  Results operator()(const ir::Gather& p) const { return {gather(in[0], in[1], p.axis, shape)}; }
  Results operator()(const ir::Scatter& p) const { return {scatter(in, p.combine)}; }
  Results operator()(const ir::Reduce& p) const { return {reduce(in[0], p, shape)}; }
  Results operator()(const ir::CumSum&) const { return {cumsum(in[0])}; }
  Results operator()(const ir::TopK& p) const { return top_k(in[0], p.largest, shape); }
  Results operator()(const ir::Softmax& p) const { return {softmax(in[0], p.log)}; }
  Results operator()(const ir::Normalize& p) const { return {normalize(in[0], p)}; }
  Results operator()(const ir::MatMul&) const { return {matmul(in[0], in[1], shape)}; }
  Results operator()(const ir::QuantizedMatMul& p) const {
    return {quantized_matmul(in, p.block_size, shape)};
  }
  Results operator()(const ir::Conv& p) const {
    return {conv(in, p.window, p.groups, /*transpose=*/false, symbols, shape)};
  }
  Results operator()(const ir::ConvTranspose& p) const {
    return {conv(in, p.window, p.groups, /*transpose=*/true, symbols, shape)};
  }
  Results operator()(const ir::Pool& p) const { return {pool(in[0], p, symbols, shape)}; }
  Results operator()(const ir::Attention& p) const { return {attention(in, p, symbols, shape)}; }
  Results operator()(const ir::Recurrent& p) const { return recurrent(in, p); }
  template <class Other>
  Results operator()(const Other&) const {
    fail(ErrorCode::kInternalError, "{} has no reference kernel", name_of(node.primitive));
  }
};

std::vector<Tensor> compute(const ir::Node& node, Inputs inputs, const SymbolValues& symbols) {
  const Extents shape = evaluate(node.output()->shape, symbols);
  std::vector<Tensor> results = std::visit(Compute{node, inputs, symbols, shape}, node.primitive);
  if (has_epilogue(node.primitive) && !node.program.empty()) {
    return {run_program(node.program, inputs, results[0], symbols, node.output()->dtype, shape)};
  }
  results.resize(node.outputs.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i] = convert(results[i], node.outputs[i]->dtype);
  }
  return results;
}

/// Keeps each value only until its last use.
std::vector<Tensor> run_nodes(const ir::Graph& graph, Inputs inputs, SymbolValues& symbols) {
  struct Held {
    Tensor tensor;
    std::size_t uses = 0;
  };
  std::unordered_map<const ir::Value*, Held> held;
  for (const ir::Value* output : graph.outputs) ++held[output].uses;
  const auto hold = [&](const std::vector<std::unique_ptr<ir::Value>>& values, Inputs tensors) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      Held& entry = held[values[i].get()];
      entry.uses += values[i]->users.size();
      if (entry.uses > 0) entry.tensor = tensors[i];
    }
  };
  const auto take = [&](const std::vector<ir::Value*>& values) {
    std::vector<Tensor> tensors;
    for (const ir::Value* value : values) {
      Held& entry = held.at(value);
      tensors.push_back(entry.tensor);
      if (--entry.uses == 0) held.erase(value);
    }
    return tensors;
  };
  hold(graph.inputs, inputs);
  for (const ir::Node& node : graph.nodes) {
    hold(node.outputs, run_node(node, take(node.inputs), symbols));
  }
  return take(graph.outputs);
}

class ReferenceRunner : public RegionRunner {
 public:
  explicit ReferenceRunner(SymbolValues& symbols) : symbols_(symbols) {}
  std::vector<Tensor> run(const ir::Graph& region, Inputs inputs) override {
    return run_nodes(region, inputs, symbols_);
  }
  std::vector<Tensor> to_host(Inputs tensors) override { return {tensors.begin(), tensors.end()}; }

 private:
  SymbolValues& symbols_;
};

std::vector<Tensor> dispatch(const ir::Node& node, Inputs inputs, SymbolValues& symbols) {
  if (const auto* require = node.as<ir::Require>()) {
    if (require->condition.evaluate(symbols) != 0) return {};
    fail(ErrorCode::kInvalidValue, "{}", failure_text(*require, symbols));
  }
  if (node.is<ir::ReadSizes>()) {
    const Extents sizes = to_integers(inputs[0]);
    for (std::size_t i = 0; i < node.defines.size(); ++i)
      bind_symbol(node.defines[i], sizes.at(i), symbols);
    return {};
  }
  if (node.is<ir::If>() || node.is<ir::Loop>()) {
    ReferenceRunner runner(symbols);
    return run_control(node, inputs, symbols, runner);
  }
  const auto* opaque = node.as<ir::Opaque>();
  std::vector<Tensor> outputs =
      opaque != nullptr ? opaque->compute(inputs, symbols) : compute(node, inputs, symbols);
  bind_outputs(node, outputs, symbols);
  return outputs;
}

}  // namespace

std::vector<Tensor> run_node(const ir::Node& node, Inputs inputs, SymbolValues& symbols) {
  try {
    return dispatch(node, inputs, symbols);
  } catch (const Error& error) {
    throw at_node(error, node);
  } catch (const std::bad_alloc&) {
    throw at_node(Error({make_diagnostic(ErrorCode::kMemAllocFailed, "out of host memory")}), node);
  }
}

std::vector<Tensor> run_graph(const ir::Graph& graph, Inputs inputs, SymbolValues& symbols) {
  bind_inputs(graph, inputs, symbols);
  return run_nodes(graph, inputs, symbols);
}

std::vector<Tensor> run_graph(const ir::Graph& graph, Inputs inputs) {
  SymbolValues symbols;
  return run_graph(graph, inputs, symbols);
}

}  // namespace ingot::eval
