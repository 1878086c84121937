#include "eval/control.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/phase.h"
#include "eval/eval.h"
#include "eval/kernels.h"
#include "eval/symbols.h"

namespace ingot::eval {
namespace {

using std::int64_t;

int64_t read_scalar(const Tensor& tensor, RegionRunner& runner) {
  if (tensor.element_count() != 1) {
    fail(ErrorCode::kInvalidValue, "a condition or trip limit has shape {}; expected one element",
         to_text(tensor.shape()));
  }
  return to_integers(runner.to_host({&tensor, 1})[0])[0];
}

std::vector<Tensor> enter(const ir::Graph& region, Inputs inputs, SymbolValues& symbols,
                          RegionRunner& runner) {
  bind_inputs(region, inputs, symbols);
  return runner.run(region, inputs);
}

Tensor scalar_for(const ir::Value& value, int64_t integer) {
  return tensor_of_integers(value.dtype, Extents(value.rank(), 1), {&integer, 1});
}

Tensor stack(std::vector<Tensor> parts) {
  const Extents each = parts.front().shape();
  Extents shape = each;
  shape.insert(shape.begin(), 1);
  for (Tensor& part : parts) {
    if (part.shape() != each) {
      fail(ErrorCode::kInvalidValue,
           "a stacked output has shape {} on one trip and {} on the first", to_text(part.shape()),
           to_text(each));
    }
    part = part.reshaped(shape);
  }
  shape[0] = static_cast<int64_t>(parts.size());
  return concat(parts, 0, shape);
}

/// Sizes that only a trip could have revealed take their least values.
Tensor stack_of_nothing(const ir::Node& node, const ir::Value& value, SymbolValues symbols) {
  for (const Symbol& symbol : node.defines) {
    bind_symbol(symbol, std::max<int64_t>(symbol.bounds.least, 0), symbols);
  }
  Extents shape = evaluate(value.shape, symbols);
  shape[0] = 0;
  return {value.dtype, shape};
}

/// Adds zeros up to the output's length, unless the loop itself defines that.
Tensor with_spare_rows(const ir::Node& node, const ir::Value& value, const Tensor& stack,
                       const SymbolValues& symbols) {
  const auto is_length = [&](const Symbol& symbol) { return Dim(symbol) == value.shape[0]; };
  if (std::ranges::any_of(node.defines, is_length)) return stack;
  Extents whole = stack.shape();
  Extents spare = whole;
  whole[0] = value.shape[0].evaluate(symbols);
  spare[0] = whole[0] - stack.dim(0);
  return spare[0] > 0 ? concat(std::array{stack, Tensor(value.dtype, spare)}, 0, whole) : stack;
}

std::vector<Tensor> run_loop(const ir::Node& node, Inputs inputs, SymbolValues& symbols,
                             RegionRunner& runner) {
  const ir::Graph& body = *node.as<ir::Loop>()->body;
  const int carried = node.as<ir::Loop>()->carried_count;
  const int64_t limit = read_scalar(inputs[0], runner);
  bool go = read_scalar(inputs[1], runner) != 0;
  std::vector<Tensor> arguments(inputs.begin(), inputs.end());
  arguments[1] = scalar_for(*body.inputs[1], 1);
  std::vector<std::vector<Tensor>> stacks(node.outputs.size() - carried);
  for (int64_t trip = 0; go && trip < limit; ++trip) {
    check_cancelled();
    arguments[0] = scalar_for(*body.inputs[0], trip);
    const std::vector<Tensor> results = enter(body, arguments, symbols, runner);
    go = read_scalar(results[0], runner) != 0;
    std::copy_n(results.begin() + 1, carried, arguments.begin() + 2);
    for (std::size_t i = 0; i < stacks.size(); ++i) stacks[i].push_back(results[1 + carried + i]);
  }

  std::vector<Tensor> outputs(arguments.begin() + 2, arguments.begin() + 2 + carried);
  for (const std::vector<Tensor>& parts : stacks) {
    const ir::Value& value = *node.outputs[outputs.size()];
    const Tensor rows =
        parts.empty() ? stack_of_nothing(node, value, symbols) : stack(runner.to_host(parts));
    outputs.push_back(with_spare_rows(node, value, rows, symbols));
  }
  return outputs;
}

}  // namespace

std::vector<Tensor> run_control(const ir::Node& node, Inputs inputs, SymbolValues& symbols,
                                RegionRunner& runner) {
  std::vector<Tensor> outputs;
  if (const auto* branch = node.as<ir::If>()) {
    const bool taken = read_scalar(inputs[0], runner) != 0;
    outputs =
        enter(taken ? *branch->if_true : *branch->if_false, inputs.subspan(1), symbols, runner);
  } else {
    outputs = run_loop(node, inputs, symbols, runner);
  }
  bind_outputs(node, outputs, symbols);
  return outputs;
}

}  // namespace ingot::eval
