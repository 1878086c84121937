#include "onnx/importer.h"

#include <algorithm>

#include "eval/eval.h"
#include "onnx/models.h"

namespace ingot::onnx {
namespace {

using test::error_of;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

ImportedModel verified(const Model& model, const std::set<std::string>& overridden = {}) {
  ImportedModel imported = import_model(model, overridden);
  ir::verify(*imported.graph);
  return imported;
}

std::string output_shape(const Model& model) { return to_text(verified(model).outputs[0].shape); }

std::string refusal(const Model& model) {
  return error_of([&] { import_model(model); });
}

bool reads_sizes(const Model& model) {
  return std::ranges::any_of(verified(model).graph->nodes, &ir::Node::is<ir::ReadSizes>);
}

Tensor run(const Model& model, const std::vector<Tensor>& inputs) {
  return eval::run_graph(*verified(model).graph, inputs)[0];
}

Tensor floats(std::initializer_list<double> values) {
  return tensor_of_doubles(DType::kFloat32, {std::ssize(values)}, values);
}

Attribute to(DType dtype) { return {"to", static_cast<std::int64_t>(dtype)}; }

const Attribute kFirstAxis{"axis", std::int64_t{0}};

TEST(Importer, SharesSymbolsByName) {
  const ImportedModel model = verified(model_of(
      {declare("a", {"n", "", -1}), declare("b", {"n", "", -1})}, {node("Identity", {"a"}, "y")}));
  EXPECT_EQ(to_text(model.inputs[0].shape), "[n, a_1, a_2]");
  EXPECT_EQ(to_text(model.inputs[1].shape), "[n, b_1, b_2]");
  EXPECT_EQ(model.graph->input_symbols.size(), 5);
}

TEST(Importer, EvaluatesShapeArithmeticSymbolically) {
  const Model model =
      model_of({declare("x", {"b", "s", 12})},
               {node("Shape", {"x"}, "shape"), node("Slice", {"shape", "zero", "two"}, "leading"),
                node("ReduceProd", {"leading"}, "rows"), node("Gather", {"shape", "two"}, "width"),
                node("Div", {"width", "two"}, "half"),
                node("Concat", {"rows", "rest", "half"}, "target", {kFirstAxis}),
                node("Reshape", {"x", "target"}, "y")},
               {integers("zero", {0}), integers("two", {2}), integers("rest", {-1})});
  EXPECT_EQ(output_shape(model), "[b*s, 2, 6]");
  EXPECT_FALSE(reads_sizes(model));
}

Model scaled_length(float factor) {
  return model_of(
      {declare("x", {"n"})},
      {node("Shape", {"x"}, "shape"), node("Cast", {"shape"}, "real", {to(DType::kFloat32)}),
       node("Mul", {"real", "factor"}, "scaled"),
       node("Cast", {"scaled"}, "size", {to(DType::kInt64)}),
       node("ConstantOfShape", {"size"}, "y")},
      {weight("factor", floats({factor}))});
}

TEST(Importer, FollowsSizesThroughFloatsOnlyWhereThatIsExact) {
  EXPECT_FALSE(reads_sizes(scaled_length(1.5F)));
  EXPECT_TRUE(reads_sizes(scaled_length(0.7F)));
  for (const float factor : {1.5F, 0.7F}) {
    for (const std::int64_t n : {0, 1, 7, 10}) {
      EXPECT_EQ(run(scaled_length(factor), {Tensor(DType::kFloat32, {n})}).dim(0),
                static_cast<std::int64_t>(static_cast<float>(n) * factor));
    }
  }
}

TEST(Importer, KeepsTheKnownPartOfAShapeThatDependsOnData) {
  const Model model = model_of({declare("n", {1}, DType::kInt64)},
                               {node("Concat", {"n", "four"}, "shape", {kFirstAxis}),
                                node("ConstantOfShape", {"shape"}, "y")},
                               {integers("four", {4})});
  EXPECT_EQ(verified(model).outputs[0].shape[1], 4);
  EXPECT_THAT(run(model, {integers("", {3})->load()}).shape(), ElementsAre(3, 4));
  EXPECT_THAT(error_of([&] { run(model, {integers("", {-3})->load()}); }),
              AllOf(HasSubstr("y_node"), HasSubstr("must not be negative")));
}

TEST(Importer, DoesNotLoadWeights) {
  const auto unreadable = std::make_shared<LazyTensor>(LazyTensor{
      "w", DType::kFloat32, {4, 4}, []() -> Tensor { throw std::logic_error("loaded"); }});
  EXPECT_EQ(output_shape(
                model_of({declare("x", {"n", 4})}, {node("Gemm", {"x", "w"}, "y")}, {unreadable})),
            "[n, 4]");
}

TEST(Importer, TreatsDefaultsAsConstantsUnlessOverridden) {
  const Model model = model_of({declare("gain", {1}), declare("x", {1})},
                               {node("Mul", {"x", "gain"}, "y")}, {weight("gain", floats({3}))});
  EXPECT_EQ(verified(model).optional_inputs.at(0).name, "gain");
  EXPECT_THAT(to_doubles(run(model, {floats({2})})), ElementsAre(6));
  const std::vector inputs = {floats({5}), floats({2})};
  EXPECT_THAT(to_doubles(eval::run_graph(*verified(model, {"gain"}).graph, inputs)[0]),
              ElementsAre(10));
}

TEST(Importer, SortsALongReversedChain) {
  constexpr int kLength = 20'000;
  std::vector<Node> nodes = {node("Neg", {"0"}, "y")};
  for (int i = 0; i < kLength; ++i)
    nodes.push_back(node("Neg", {std::to_string(i + 1)}, std::to_string(i)));
  const Model model = model_of({declare(std::to_string(kLength), {1}, DType::kInt64)}, nodes);
  EXPECT_THAT(to_integers(run(model, {integers("", {2})->load()})), ElementsAre(-2));
}

TEST(Importer, NamesWhatIsWrongWithAGraph) {
  const auto refusal_of = [](std::vector<Node> nodes) {
    return refusal(model_of({declare("x", {2})}, std::move(nodes)));
  };
  EXPECT_THAT(refusal_of({node("Add", {"x", "y"}, "a"), node("Neg", {"a"}, "y")}),
              HasSubstr("cycle"));
  EXPECT_THAT(refusal_of({node("Add", {"x", "gone"}, "y")}), HasSubstr("'gone' is undefined"));
  EXPECT_THAT(refusal_of({node("Neg", {"x"}, "y"), node("Abs", {"x"}, "y")}), HasSubstr("twice"));
  EXPECT_THAT(refusal_of({node("Add", {"x"}, "y")}), HasSubstr("input 1 is required"));
  EXPECT_THAT(refusal_of({node("Neg", {"x", "x"}, "y")}), HasSubstr("at most 1"));
  EXPECT_THAT(refusal_of({node("Elu", {"x"}, "y", {{"alpha", std::string("1")}})}),
              HasSubstr("'y_node' (Elu): the attribute 'alpha' is a string, expected a float"));
  EXPECT_THAT(refusal_of({node("Add", {"x", "x"}, "y", {kFirstAxis})}),
              HasSubstr("'axis' is not supported"));
}

TEST(Importer, ReportsEveryIndependentFault) {
  const auto branch =
      std::make_shared<const Graph>(model_of({}, {node("Whirl", {"x"}, "y")}).graph);
  const Model model =
      model_of({declare("x", {2})},
               {node("Swirl", {"x"}, "a"), node("Swirl", {"a"}, "b"), node("Neg", {"b"}, "c"),
                node("If", {"c"}, "d", {{"then_branch", branch}, {"else_branch", branch}}),
                node("Softmax", {"x"}, "y", {{"axis", std::int64_t{5}}})});
  EXPECT_THAT(refusal(model),
              AllOf(HasSubstr("3 errors"), HasSubstr("Swirl is not supported (2 nodes"),
                    HasSubstr("Whirl"), HasSubstr("axis 5"), Not(HasSubstr("c_node"))));
}

Node local(const std::string& function, const std::string& input, const std::string& output,
           std::vector<Attribute> attributes = {}) {
  Node call = node(function, {input}, output, std::move(attributes));
  call.domain = "local";
  return call;
}

Function function_of(std::string name, std::vector<Node> nodes) {
  return {.name = std::move(name),
          .domain = "local",
          .inputs = {"x"},
          .outputs = {"y"},
          .nodes = std::move(nodes)};
}

TEST(Importer, InlinesFunctionsWithTheirAttributes) {
  Model model = model_of({declare("x", {1})},
                         {local("Leak", "x", "a", {{"slope", 0.5F}}), local("Leak", "a", "y")});
  model.functions = {function_of(
      "Leak", {node("LeakyRelu", {"x"}, "y", {{"alpha", AttributeReference{"slope"}}})})};
  model.functions[0].attribute_defaults = {{"slope", 3.F}};
  EXPECT_THAT(to_doubles(run(model, {floats({-4})})), ElementsAre(-6));
}

TEST(Importer, RefusesRecursion) {
  Model model = model_of({declare("x", {1})}, {local("A", "x", "y")});
  model.functions = {function_of("A", {local("B", "x", "y")}),
                     function_of("B", {local("A", "x", "y")})};
  try {
    import_model(model);
    FAIL();
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), HasSubstr("recursive"));
    EXPECT_THAT(error.snapshot().diagnostics[0].local_function_stack, ElementsAre("A", "B"));
  }
}

TEST(Importer, SkipsTheBranchThatAConstantRulesOut) {
  const auto branch = [](const Node& only) {
    return std::make_shared<const Graph>(model_of({}, {only}).graph);
  };
  const Model model = model_of({declare("x", {2})},
                               {node("If", {"no"}, "y",
                                     {{"then_branch", branch(node("Squeeze", {"x", "zero"}, "y"))},
                                      {"else_branch", branch(node("Neg", {"x"}, "y"))}})},
                               {weight("no", Tensor(DType::kBool, {})), integers("zero", {0})});
  EXPECT_THAT(to_doubles(run(model, {floats({1, 2})})), ElementsAre(-1, -2));
}

TEST(Importer, InfersEachNodeAsItIsAddedAndOutlivesMistakes) {
  Importer importer({{"", 21}});
  importer.add_input(declare("x", {"n", 3}));
  importer.add_input(declare("z", {"m", 4}));
  // This one asks for n == m before it finds that 3 is not 4.
  EXPECT_THAT(error_of([&] { importer.add_node(node("Add", {"x", "z"}, "y"), 0); }),
              HasSubstr("y_node"));
  EXPECT_THAT(error_of([&] { importer.add_node(node("Swirl", {"x"}, "y"), 0); }),
              HasSubstr("Swirl"));
  importer.add_node(node("Transpose", {"x"}, "y"), 0);
  EXPECT_EQ(to_text(importer.describe("y").shape), "[3, n]");
  importer.add_output({"y"});
  const std::vector inputs = {Tensor(DType::kFloat32, {2, 3}), Tensor(DType::kFloat32, {5, 4})};
  EXPECT_THAT(eval::run_graph(*std::move(importer).finish().graph, inputs)[0].shape(),
              ElementsAre(3, 2));
}

/// Whatever a node is given, it is refused with an Error or yields a sound graph.
TEST(Importer, SurvivesEveryOperatorOnOddInputs) {
  const std::vector<ValueInfo> inputs = {declare("scalar", {}),
                                         declare("list", {2}),
                                         declare("matrix", {"n", 2}),
                                         declare("empty", {0, 2, 2}),
                                         declare("image", {1, 2, 2, 2}),
                                         declare("flag", {}, DType::kBool),
                                         declare("count", {}, DType::kInt64),
                                         declare("places", {2, 2}, DType::kInt64)};
  const std::vector<TensorPtr> weights = {integers("none", {}), integers("one", {-1}),
                                          integers("pair", {1, 0})};
  std::vector<std::string> names = {"", "none", "one", "pair"};
  for (const ValueInfo& input : inputs) names.push_back(input.name);
  test::Random random(1);
  for (const SupportedOperator& entry : supported_operators()) {
    for (int trial = 0; trial < 60; ++trial) {
      std::vector<std::string> chosen(trial % 4);
      for (std::string& name : chosen) name = names[random.integer(0, std::ssize(names) - 1)];
      Model model = model_of(inputs, {node(entry.name, chosen, "y")}, weights);
      model.opsets[""] = kNewestOpset;
      std::optional<ImportedModel> imported;
      error_of([&] { imported = import_model(model); });
      if (!imported) continue;
      EXPECT_NO_THROW(ir::verify(*imported->graph))
          << entry.name << ::testing::PrintToString(chosen);
    }
  }
}

}  // namespace
}  // namespace ingot::onnx
