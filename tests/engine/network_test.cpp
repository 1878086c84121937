// Random networks, whose handles are destroyed in random order, against plain arithmetic.
#include "ingot/network.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "ingot/arrays.h"
#include "ingot/plugin.h"
#include "support/tensors.h"

namespace ingot {
namespace {

using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

using Floats = std::vector<float>;

struct Bindings {
  Floats x;
  std::int64_t trips = 0;
  /// The values of recurrences and iterators.
  std::map<int, Floats> slots;
};
using Formula = std::function<Floats(Bindings&)>;

/// A tensor of shape [n], and its definition.
struct Term {
  NetworkTensor tensor;
  Formula formula;
};
using Terms = std::vector<Term>;

Floats zip(Floats a, const Floats& b, float (*combine)(float, float)) {
  std::ranges::transform(a, b, a.begin(), combine);
  return a;
}

/// Each handle lives in a function that uses it.
class Handles {
 public:
  explicit Handles(std::mt19937& random) : random_(random) {}

  void keep(const NetworkTensor& tensor) {
    uses_.emplace_back([tensor] { EXPECT_EQ(tensor.shape().size(), 1); });
    uses_.emplace_back([size = tensor.shape()[0] * 2] { EXPECT_EQ(size.snapshot().text, "2*n"); });
  }
  void keep(const Layer& layer) {
    uses_.emplace_back([layer] { EXPECT_FALSE(layer.inputs().at(0)->name().empty()); });
  }
  void keep(const ControlFlow& control) {
    uses_.emplace_back([copy = control]() mutable {
      EXPECT_FALSE(copy.name().empty());
      copy.close();
      EXPECT_THROW(copy.name(), Error);
    });
  }
  void keep(const Network& network) {
    uses_.emplace_back([network] { EXPECT_FALSE(network.layers().empty()); });
  }

  void use_and_destroy_all_but(std::size_t count) {
    std::ranges::shuffle(uses_, random_);
    for (; uses_.size() > count; uses_.pop_back()) uses_.back()();
  }

 private:
  std::mt19937& random_;
  std::vector<std::function<void()>> uses_;
};

class Generator {
 public:
  Generator(std::mt19937& random, Handles& handles) : random_(random), handles_(handles) {}

  std::pair<Engine, Formula> build_one() {
    const Term x{net_.add_input("x", DType::kFloat32, {"n"}), [](Bindings& b) { return b.x; }};
    const Term y = grow({x}, 3);
    net_.mark_output("y", y.tensor);
    handles_.use_and_destroy_all_but(pick(20));
    handles_.keep(net_);
    return {build(net_, {}, {.device = "cpu", .threads = 1}), y.formula};
  }

 private:
  int pick(std::size_t count) { return static_cast<int>(random_() % count); }
  Term any(const Terms& visible) {
    return pick(2) ? visible.back() : visible[pick(visible.size())];
  }

  Term grow(Terms visible, int depth) {
    for (int count = 1 + pick(3); count > 0; --count) {
      const int kind = pick(depth > 0 ? 5 : 2);
      const Term next = kind == 0   ? product(any(visible), any(visible))
                        : kind == 1 ? offset(any(visible))
                        : kind == 2 ? conditional(visible, depth - 1)
                                    : loop(visible, depth - 1, kind == 3);
      handles_.keep(next.tensor);
      visible.push_back(next);
    }
    return visible.back();
  }

  Term product(const Term& a, const Term& b) {
    return {net_.op("Sin", {net_.op("Mul", {a.tensor, b.tensor})}),
            [f = a.formula, g = b.formula](Bindings& bindings) {
              return zip(f(bindings), g(bindings),
                         [](float u, float v) { return std::sin(u * v); });
            }};
  }

  /// Adds ceil(n / 2), through a dimension expression.
  Term offset(const Term& a) {
    return {net_.op("Cos", {net_.op("Add", {a.tensor, ceil_div(a.tensor.shape()[0], 2)})}),
            [f = a.formula](Bindings& bindings) {
              Floats values = f(bindings);
              const float half = std::ceil(static_cast<float>(values.size()) / 2);
              for (float& value : values) value = std::cos(value + half);
              return values;
            }};
  }

  Term conditional(Terms visible, int depth) {
    const IfConditional branch = net_.add_if_conditional();
    const Term tested = any(visible);
    const Term shared = any(visible);
    visible.push_back({branch.add_input(shared.tensor).output(), shared.formula});
    const Term if_true = grow(visible, depth);
    const Term if_false = grow(visible, depth);
    const Layer output = branch.add_output(if_true.tensor, if_false.tensor);
    const NetworkTensor first = net_.op("Gather", {tested.tensor, 0});
    handles_.keep(branch.set_condition(net_.op("Less", {first, 0.25})));
    handles_.keep(output);
    handles_.keep(branch);
    return {output.output(),
            [test = tested.formula, f = if_true.formula, g = if_false.formula](Bindings& bindings) {
              return test(bindings)[0] < 0.25F ? f(bindings) : g(bindings);
            }};
  }

  Term loop(Terms visible, int depth, bool is_counted) {
    const Loop loop = net_.add_loop();
    if (is_counted) {
      handles_.keep(loop.set_count(trips_));
    } else {
      const Recurrence counter = loop.add_recurrence(0);
      counter.set_next(net_.op("Add", {counter.output(), 1}));
      handles_.keep(loop.set_while(net_.op("Less", {counter.output(), trips_})));
    }
    const Term first = any(visible);
    const Recurrence carried = loop.add_recurrence(first.tensor);
    const int slot = slot_count_++;
    visible.push_back({carried.output(), [slot](Bindings& b) { return b.slots.at(slot); }});
    const Term next = grow(visible, depth);
    carried.set_next(next.tensor);
    handles_.keep(carried);
    handles_.keep(loop);
    return {loop.add_output(carried.output()).output(),
            [slot, start = first.formula, step = next.formula](Bindings& bindings) {
              Floats value = start(bindings);
              for (int trip = 0; trip < bindings.trips; ++trip) {
                bindings.slots[slot] = value;
                value = step(bindings);
              }
              return value;
            }};
  }

  std::mt19937& random_;
  Handles& handles_;
  Network net_;
  NetworkTensor trips_ = net_.add_input("trips", DType::kInt64, {});
  int slot_count_ = 0;
};

TEST(Network, RandomOnesSurviveAnyOrderOfDestruction) {
  for (int seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Handles handles(random);
    const auto [engine, formula] = Generator(random, handles).build_one();
    handles.use_and_destroy_all_but(0);
    for (const std::int64_t trips : {0, 1, 2}) {
      Bindings bindings{Floats(1 + random() % 5), trips};
      for (float& value : bindings.x) value = static_cast<float>(random() % 64) / 31 - 1;
      const Outputs outputs = engine.run({{"x", make_tensor({std::ssize(bindings.x)}, bindings.x)},
                                          {"trips", make_tensor({}, std::vector{trips})}});
      EXPECT_THAT(to_vector<float>(outputs.at("y")), Pointwise(FloatNear(1e-3), formula(bindings)));
    }
  }
}

TEST(Network, TheManualsExampleRuns) {
  const ingot::Network net;
  const ingot::NetworkTensor x = net.add_input("x", ingot::DType::kFloat32, {"n", 4});
  const ingot::NetworkTensor flat = net.op("Reshape", {x, ingot::Dimensions{x.shape()[0] * 4}});
  net.mark_output("y", net.op("Softmax", {net.op("Mul", {flat, 0.5})}, {{"axis", 0}}));
  const ingot::Engine engine = ingot::build(net);
  EXPECT_THAT(to_vector<float>(engine.run({{"x", Tensor(DType::kFloat32, {2, 4})}}).at("y")),
              Pointwise(FloatNear(1e-6), Floats(8, 0.125F)));
}

TEST(Network, AMovedHandleStillWorks) {
  Network net(10);
  const Network other = std::move(net);  // NOLINT(performance-move-const-arg)
  EXPECT_EQ(net.line(), other.line());   // NOLINT(bugprone-use-after-move)
}

TEST(Plugin, KeepsItsExpressionsAndReportsItsExceptions) {
  std::optional<Dimension> kept;
  Plugin plugin{"test", "Throw"};
  plugin.shapes = [&](const std::vector<TensorType>& inputs, const Attributes&) {
    kept = inputs[0].shape[0] + 1;
    return inputs;
  };
  plugin.cpu = [](const PluginCall&) { throw 7; };
  register_plugin(plugin);
  {
    const Network net;
    net.mark_output("y", net.op("test:Throw", {net.add_input("x", DType::kFloat32, {"n"})}));
    const Engine engine = build(net, {}, {.device = "cpu"});
    unregister_plugin("test", "Throw");
    EXPECT_THAT(test::error_of([&] { engine.run(engine.example_inputs()); }),
                HasSubstr("the plugin test:Throw failed"));
  }
  EXPECT_EQ((*kept * 2).snapshot().text, "2*n + 2");
}

}  // namespace
}  // namespace ingot
