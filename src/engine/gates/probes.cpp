// Each probe makes its feature's objects inside a function, so that their owners are gone before
// anything is checked.
#include <algorithm>
#include <atomic>
#include <cmath>

#include "base/elements.h"
#include "base/fail.h"
#include "engine/gates/gate.h"
#include "ingot/arrays.h"
#include "ingot/plugin.h"
#include "onnx/writer.h"

namespace ingot::gates {
namespace {

using Floats = std::vector<float>;
using Sizes = std::vector<std::int64_t>;

constexpr DType kReal = DType::kFloat32;

void expect(bool holds, const char* failure) {
  if (!holds) fail(ErrorCode::kInternalError, "{}", failure);
}

void expect_values(const Tensor& tensor, const Sizes& shape, const Floats& values,
                   const char* failure) {
  const auto is_close = [](float a, float b) { return std::abs(a - b) <= 1e-4F; };
  expect(tensor.defined() && tensor.shape() == shape &&
             std::ranges::equal(to_vector<float>(tensor), values, is_close),
         failure);
}

Tensor floats(Sizes shape, const Floats& values) { return make_tensor(std::move(shape), values); }

/// A plugin that copies its input, and keeps the sizes that its shape callback was first given.
class KeepingPlugin {
 public:
  KeepingPlugin() {
    static std::atomic<int> count = 0;
    name_ = fmt::format("Keep{}", ++count);
    const auto shapes = [kept = kept_](const std::vector<TensorType>& inputs, const Attributes&) {
      if (kept->empty()) *kept = inputs[0].shape;
      return inputs;
    };
    register_plugin({kDomain, name_, shapes, [](const PluginCall& call) {
                       copy_elements(strided(call.inputs[0]), strided(call.outputs[0]));
                     }});
  }
  KeepingPlugin(const KeepingPlugin&) = delete;
  KeepingPlugin& operator=(const KeepingPlugin&) = delete;
  ~KeepingPlugin() { unregister_plugin(kDomain, name_); }

  std::string type() const { return fmt::format("{}:{}", kDomain, name_); }
  Dimensions kept() const { return *kept_; }

 private:
  static constexpr const char* kDomain = "ingot.probe";
  std::string name_;
  std::shared_ptr<Dimensions> kept_ = std::make_shared<Dimensions>();
};

/// y = x weight + bias, under names that depend on the export.
std::string dense_model(const std::string& prefix, const Tensor& weight, const Tensor& bias) {
  const auto initializer = [&](const char* name, const Tensor& tensor) {
    return std::make_shared<const LazyTensor>(in_memory(tensor, prefix + name));
  };
  const onnx::Type row{onnx::Type::Kind::kTensor, kReal, {{{1}, {2}}}};
  return onnx::write_model(
      {.opsets = {{"", 21}},
       .graph = {.nodes = {{"Gemm", {"x", prefix + "weight", prefix + "bias"}, {"y"}}},
                 .initializers = {initializer("weight", weight), initializer("bias", bias)},
                 .inputs = {{"x", row}},
                 .outputs = {{"y", row}}}});
}

std::span<const std::byte> bytes_in(const std::string& text) {
  return std::as_bytes(std::span(text));
}

}  // namespace

Engine Subject::build(const Network& network) const { return ingot::build(network, {}, runtime_); }

DimensionSnapshot Subject::snapshot(const Dimension& dimension) const {
  return dimension.snapshot();
}

GateWeights Subject::gate_weights(const Rnn& rnn, std::string_view gate) const {
  return rnn.gate_weights(0, gate);
}

DiagnosticSnapshot Subject::refit(const Engine& engine, std::span<const std::byte> model) const {
  return engine.refit(model);
}

void probe_dimension_expression(const Subject& subject) {
  DimensionSnapshot fixed;
  DimensionSnapshot varying;
  std::optional<DimensionSnapshot> found;
  std::optional<Dimension> kept;
  Dimensions from_callback;
  const Engine engine = [&] {
    const KeepingPlugin plugin;
    const Network network(subject.line());
    const NetworkTensor x = network.add_input("x", kReal, {"n", std::int64_t{4}});
    const Dimensions shape = x.shape();
    const Dimensions halves = {shape[0] * 2, ceil_div(shape[1] - 1, 2)};
    network.mark_output("y", network.op(plugin.type(), {network.op("Reshape", {x, halves})}));
    from_callback = plugin.kept();
    varying = subject.snapshot(halves[0]);
    fixed = subject.snapshot(halves[1]);
    kept = halves[0];
    if (subject.line() != 8) {
      const NetworkTensor places = network.op("NonZero", {x});
      network.mark_output("places", places);
      found = subject.snapshot(places.shape()[1]);
    }
    return subject.build(network);
  }();

  expect(fixed.is_constant && fixed.value == 2, "a constant dimension's snapshot is wrong");
  expect(!varying.is_constant && !varying.value && !varying.is_size_tensor,
         "a varying dimension's snapshot is wrong");
  expect(subject.snapshot(*kept) == varying, "an expression changed when its network was released");
  expect(from_callback.size() == 2 && from_callback[0].text() == varying.text,
         "an expression did not outlive a plugin's shape callback");
  const Floats values = {1, 0, 2, 0, 0, 3, 0, 0};
  const Outputs outputs = engine.run({{"x", floats({2, 4}, values)}});
  expect_values(outputs.at("y"), {4, 2}, values, "a shape made of expressions is wrong");
  if (!found) return;
  expect(found->is_size_tensor, "a size that depends on data is not marked as a size tensor");
  expect_values(outputs.at("places"), {2, 3}, {0, 0, 1, 0, 2, 1}, "a size tensor's run is wrong");
}

void probe_rnn_borrowed_state(const Subject& subject) {
  // One LSTM unit, with the same weights in each gate.
  constexpr float kInput = 0.5F;
  constexpr float kRecurrent = -0.25F;
  constexpr float kBias = 0.125F;
  std::optional<Rnn> kept;
  const Engine engine = [&] {
    const Network network(subject.line());
    const auto input = [&](const char* name, DType dtype, const Sizes& shape) {
      return network.add_input(name, dtype, {shape.begin(), shape.end()});
    };
    const Rnn rnn = network.add_rnn(input("x", kReal, {1, 3, 2}), {.hidden_size = 1});
    rnn.set_hidden_state(input("hidden", kReal, {1, 1, 1}));
    rnn.set_cell_state(input("cell", kReal, {1, 1, 1}));
    rnn.set_sequence_lengths(input("lengths", DType::kInt32, {1}));
    for (const char* gate : {"input", "forget", "cell", "output"}) {
      rnn.set_gate_weights(0, gate,
                           {floats({1, 2}, {kInput, kInput}), floats({1, 1}, {kRecurrent}),
                            floats({1}, {kBias}), floats({1}, {kBias})});
    }
    const GateWeights scribbled = subject.gate_weights(rnn, "forget");
    elements<float>(scribbled.input)[0] = elements<float>(scribbled.input_bias)[0] = 100;
    network.mark_output("y", rnn.output());
    kept = rnn;
    return subject.build(network);
  }();

  expect(kept->data_length() == 2, "the data length is wrong");
  expect(kept->hidden_state().value().name() == "hidden" &&
             kept->cell_state().value().name() == "cell" &&
             kept->sequence_lengths().value().name() == "lengths",
         "a state's handle is wrong");
  const GateWeights copies = subject.gate_weights(*kept, "forget");
  kept.reset();
  expect_values(copies.input, {1, 2}, {kInput, kInput}, "a gate's weights are not a true copy");
  expect_values(copies.input_bias, {1}, {kBias}, "a gate's bias is not a true copy");

  const Floats x = {1, 2, -1, 0.5F, 3, 3};
  float hidden = 0.5F;
  float cell = -1;
  const Outputs outputs = engine.run({{"x", floats({1, 3, 2}, x)},
                                      {"hidden", floats({1, 1, 1}, {hidden})},
                                      {"cell", floats({1, 1, 1}, {cell})},
                                      {"lengths", make_tensor<std::int32_t>({1}, {2})}});
  Floats expected(3);
  for (std::size_t step = 0; step < 2; ++step) {
    const float sum = kInput * (x[2 * step] + x[2 * step + 1]) + kRecurrent * hidden + 2 * kBias;
    const float opening = 1 / (1 + std::exp(-sum));
    cell = opening * (cell + std::tanh(sum));
    expected[step] = hidden = opening * std::tanh(cell);
  }
  expect_values(outputs.at("y"), {1, 3, 1}, expected, "the recurrent layer's result is wrong");
}

void probe_if_conditional(const Subject& subject) {
  std::optional<Layer> boundary;
  const Engine engine = [&] {
    const Network network(subject.line());
    const NetworkTensor x = network.add_input("x", kReal, {std::int64_t{2}});
    IfConditional conditional = network.add_if_conditional("choice");
    conditional.set_condition(network.add_input("flag", DType::kBool, {}));
    const NetworkTensor shared = conditional.add_input(x).output();
    boundary = conditional.add_output(network.op("Relu", {shared}), network.op("Neg", {shared}));
    conditional.close();
    network.mark_output("y", boundary->output());
    return subject.build(network);
  }();

  expect(boundary->kind() == "ConditionalOutput" && boundary->output().dtype() == kReal,
         "a boundary layer did not outlive its conditional");
  boundary.reset();
  const auto result = [&](std::int64_t flag) {
    const Tensor condition = tensor_of_integers(DType::kBool, {}, {&flag, 1});
    return engine.run({{"x", floats({2}, {3, -2})}, {"flag", condition}}).at("y");
  };
  expect_values(result(1), {2}, {3, 0}, "the true branch's result is wrong");
  expect_values(result(0), {2}, {-3, 2}, "the false branch's result is wrong");
}

void probe_parser_refitter(const Subject& subject) {
  const NamedTensors inputs = {{"x", floats({1, 2}, {1, 2})}};
  DiagnosticSnapshot accepted;
  DiagnosticSnapshot refused;
  Tensor after_refit;
  Tensor after_refusal;
  {
    const Engine engine =
        build(bytes_in(dense_model("old_", floats({2, 2}, {1, 0, 0, 1}), floats({2}, {0, 0}))),
              {.refittable = true, .line = subject.line()}, subject.runtime());
    const Tensor weight = floats({2, 2}, {1, 2, 3, 4});
    accepted = subject.refit(engine, bytes_in(dense_model("new_", weight, floats({2}, {1, -1}))));
    after_refit = engine.run(inputs).at("y");
    try {
      subject.refit(engine,
                    bytes_in(dense_model("bad_", Tensor(kReal, {2, 2}), Tensor(kReal, {3}))));
    } catch (const Error& error) {
      refused = error.snapshot();
    }
    after_refusal = engine.run(inputs).at("y");
  }

  expect(accepted.error_count == 0, "a good refit reported errors");
  expect_values(after_refit, {1, 2}, {8, 9}, "the refitted engine's result is wrong");
  expect(refused.error_count == 1 && refused.line == subject.line() &&
             refused.diagnostics.at(0).code == ErrorCode::kRefitFailed &&
             refused.diagnostics[0].description.find("old_bias") != std::string::npos,
         "a bad refit's snapshot does not name its tensor");
  expect_values(after_refusal, {1, 2}, {8, 9}, "a refit that failed changed the engine");
}

}  // namespace ingot::gates
