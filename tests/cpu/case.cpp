#include "cpu/case.h"

#include "support/reference.h"

namespace ingot::cpu {

Value* Case::input(Tensor tensor) {
  inputs.push_back(tensor);
  return graph.add_input({tensor.dtype(), to_shape(tensor.shape())});
}

Value* Case::input(Sizes shape, DType dtype, double least, double most) {
  return input(test::random_tensor(dtype, shape, ++seed_, least, most));
}

Value* Case::weight(Sizes shape, double scale, DType dtype) {
  return b.constant(test::random_tensor(dtype, shape, ++seed_, -scale, scale));
}

Value* Case::plus_bias(Value* x) {
  return b.apply(Op::kAdd, {x, weight({x->shape.back().value()}, 1, x->dtype)});
}

Value* Case::clamp(Value* x, double least, double most) {
  return b.apply(Op::kMin, {b.apply(Op::kMax, {x, number(least)}), number(most)});
}

bool is_quick() { return std::getenv("INGOT_QUICK_TESTS") != nullptr; }

std::vector<Target> tested_targets() {
  std::vector<Target> targets = supported_targets();
  if (is_quick()) targets.resize(1);
  return targets;
}

void Case::check(std::vector<Value*> outputs, double tolerance) {
  graph.outputs = outputs;
  const std::vector<Tensor> expected = eval::run_graph(graph, inputs);
  tactics_.clear();
  for (const Target target : tested_targets()) {
    for (const int threads : is_quick() ? std::vector{3} : std::vector{1, 3}) {
      const auto backend = make_backend(threads, Precision::kFp32, target);
      test::Compiled compiled(*backend, graph, inputs);
      std::string tactics;
      for (const plan::LayerReport& layer : compiled.describe()) {
        EXPECT_FALSE(layer.on_reference) << layer.step.kind;
        tactics += layer.step.kind + " (" + layer.step.tactic + ") ";
      }
      if (tactics_.empty()) tactics_ = tactics;
      const std::vector<Tensor> actual = compiled.run(inputs);
      const std::vector<Tensor> again = is_quick() ? actual : compiled.run(inputs);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        ASSERT_TRUE(test::is_close(actual[i], expected[i], tolerance))
            << "output " << i << " on " << backend->description() << ": " << tactics;
        ASSERT_TRUE(test::is_close(again[i], actual[i], 0));
      }
    }
  }
}

std::vector<Tensor> Case::run(std::vector<Value*> outputs, Target target) {
  graph.outputs = outputs;
  const auto backend = make_backend(2, Precision::kFp32, target);
  return test::Compiled(*backend, graph, inputs).run(inputs);
}

ir::Window window_of(Sizes size, Sizes strides, Sizes before, Sizes after, Sizes dilations) {
  dilations.resize(size.size(), 1);
  return {size, strides, dilations, to_shape(before), to_shape(after)};
}

}  // namespace ingot::cpu
