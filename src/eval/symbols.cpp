#include "eval/symbols.h"

#include <algorithm>

#include "base/fail.h"
#include "eval/eval.h"

namespace ingot::eval {
namespace {

using Values = std::vector<std::unique_ptr<ir::Value>>;

[[noreturn]] void fail_mismatch(const char* role, std::size_t index, const ir::Value& value,
                                const Tensor& tensor) {
  fail(ErrorCode::kInvalidValue, "{} {} is {}{}; expected {}{}", role,
       value.name.empty() ? std::to_string(index) : "'" + value.name + "'", name_of(tensor.dtype()),
       to_text(tensor.shape()), name_of(value.dtype), to_text(value.shape));
}

/// Binds each of `unbound` from the first axis that it is the whole of, then checks every axis.
/// Skips undefined tensors.
void bind_and_check(const char* role, const Values& values, std::span<const Tensor> tensors,
                    std::vector<Symbol> unbound, SymbolValues& symbols) {
  if (tensors.size() != values.size()) {
    fail(ErrorCode::kInvalidValue, "there are {} {}s; expected {}", tensors.size(), role,
         values.size());
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!tensors[i].defined()) continue;
    if (tensors[i].dtype() != values[i]->dtype || tensors[i].rank() != values[i]->rank()) {
      fail_mismatch(role, i, *values[i], tensors[i]);
    }
    for (int axis = 0; axis < values[i]->rank() && !unbound.empty(); ++axis) {
      const std::optional<Symbol> symbol = values[i]->shape[axis].as_symbol();
      if (symbol &&
          std::erase_if(unbound, [&](const Symbol& s) { return s.id == symbol->id; }) > 0) {
        bind_symbol(*symbol, tensors[i].dim(axis), symbols);
      }
    }
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    for (int axis = 0; axis < tensors[i].rank(); ++axis) {
      if (values[i]->shape[axis].evaluate(symbols) != tensors[i].dim(axis)) {
        fail_mismatch(role, i, *values[i], tensors[i]);
      }
    }
  }
}

}  // namespace

void bind_symbol(const Symbol& symbol, std::int64_t value, SymbolValues& symbols) {
  const bool too_small = value < symbol.bounds.least;
  if (too_small || value > symbol.bounds.most) {
    fail(ErrorCode::kInvalidValue, "size '{}' is {}; expected at {} {}", symbol.name, value,
         too_small ? "least" : "most", too_small ? symbol.bounds.least : symbol.bounds.most);
  }
  // The least int64 would read as unknown. Models use it only to mean "far below zero".
  symbols.resize(std::max<std::size_t>(symbols.size(), symbol.id + 1), kUnknownSize);
  symbols[symbol.id] = std::max(value, kUnknownSize + 1);
}

void bind_inputs(const ir::Graph& graph, std::span<const Tensor> inputs, SymbolValues& symbols) {
  symbols.resize(std::max(symbols.size(), graph.symbols->symbols().size()), kUnknownSize);
  bind_and_check("input", graph.inputs, inputs, graph.input_symbols, symbols);
}

void bind_outputs(const ir::Node& node, std::span<const Tensor> outputs, SymbolValues& symbols) {
  bind_and_check("result", node.outputs, outputs, node.defines, symbols);
}

Error at_node(const Error& error, const ir::Node& node) {
  if (node.origins.empty()) return ingot::at_node(error, -1, {}, name_of(node.primitive));
  const ir::Origin& origin = node.origins.front();
  return ingot::at_node(error, origin.index, origin.name, origin.op_type);
}

}  // namespace ingot::eval
