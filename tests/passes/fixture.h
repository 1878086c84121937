// Builds a graph, optimises it, and checks both its results and what is left of it.
#pragma once

#include <gmock/gmock.h>

#include <set>
#include <string>

#include "eval/eval.h"
#include "passes/passes.h"
#include "support/graphs.h"
#include "support/tensors.h"

namespace ingot::test {

using ir::Op;
using ir::Value;
using Kind = ir::Reduce::Kind;

constexpr DType kFloat = DType::kFloat32;
inline const passes::Options kCompiled{.compiles_maps = true};

class PassTest : public ::testing::Test, protected Sketch {
 protected:
  static constexpr std::int64_t kSymbolValue = 3;

  Value* floats(Shape shape) { return input(kFloat, std::move(shape)); }
  Value* weights(std::vector<std::int64_t> shape, double least = -0.5, double most = 0.5) {
    return constant(random_tensor(kFloat, std::move(shape), ++seed_, least, most));
  }
  /// A Constant, as a model's scalars are.
  Value* number(double value) { return constant(tensor(kFloat, {}, {value})); }
  Value* plus(Value* a, Value* b) { return apply(Op::kAdd, {a, b}); }
  Value* minus(Value* a, Value* b) { return apply(Op::kSub, {a, b}); }
  Value* times(Value* a, Value* b) { return apply(Op::kMul, {a, b}); }
  Value* over(Value* a, Value* b) { return apply(Op::kDiv, {a, b}); }
  Value* relu(Value* x) { return apply(Op::kMax, {x, number(0)}); }
  Value* linear(Value* x, std::int64_t width) {
    Value* product = matmul(x, weights({x->shape.back().value(), width}));
    return plus(product, weights({width}));
  }
  /// Channels first, and padded to keep its size.
  Value* conv2d(Value* x, std::int64_t channels, std::int64_t size) {
    const ir::Window window{
        {size, size}, {1, 1}, {1, 1}, {size / 2, size / 2}, {size / 2, size / 2}};
    Value* taps = weights({channels, size, size, x->shape[1].value()});
    return transpose(conv(transpose(x, {0, 2, 3, 1}), taps, {window}), {0, 3, 1, 2});
  }

  /// The kinds of the nodes that compute when the model runs, once the results have been compared.
  std::string optimized(std::vector<Value*> outputs, const passes::Options& options = {},
                        double tolerance = 1e-5) {
    graph().outputs = std::move(outputs);
    result = clone(graph());
    passes::optimize(*result, options);
    const std::vector<Tensor> inputs = given.empty() ? random_inputs() : given;
    const std::vector<Tensor> expected = eval::run_graph(graph(), inputs);
    const std::vector<Tensor> actual = eval::run_graph(*result, inputs);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(is_close(actual.at(i), expected[i], tolerance)) << to_text(*result);
    }
    std::string kinds;
    for (const ir::Node* node : running_nodes()) {
      if (is_view(node->primitive) || node->is<ir::Require>()) continue;
      kinds += (kinds.empty() ? "" : " ") + name_of(node->primitive);
    }
    return kinds;
  }

  /// Those outside the weight program.
  std::vector<const ir::Node*> running_nodes() const {
    std::set<const ir::Node*> constants;
    std::vector<const ir::Node*> nodes;
    for (const ir::Node& node : result->nodes) {
      bool fixed = !node.outputs.empty() && is_constant(dims_of(node));
      for (const Value* input : node.inputs) fixed = fixed && constants.contains(input->producer);
      if (fixed) {
        constants.insert(&node);
      } else {
        nodes.push_back(&node);
      }
    }
    return nodes;
  }

  template <class T>
  std::vector<const ir::Node*> running() const {
    std::vector<const ir::Node*> nodes = running_nodes();
    std::erase_if(nodes, [](const ir::Node* node) { return !node->is<T>(); });
    return nodes;
  }

  std::unique_ptr<ir::Graph> result;
  /// Inputs to use in place of random ones.
  std::vector<Tensor> given;

 private:
  std::vector<Tensor> random_inputs() {
    const SymbolValues symbols(graph().symbols->symbols().size(), kSymbolValue);
    std::vector<Tensor> tensors;
    for (const auto& value : graph().inputs) {
      tensors.push_back(random_tensor(value->dtype, evaluate(value->shape, symbols), ++seed_));
    }
    return tensors;
  }

  std::uint64_t seed_ = 0;
};

}  // namespace ingot::test
