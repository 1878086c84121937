// What only C++ reaches. The Python tests cover the rest of the public interface.
#include "ingot/engine.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <functional>

#include "engine/engine_file.h"
#include "engine/usual_sizes.h"
#include "ingot/arrays.h"
#include "ir/graph.h"
#include "onnx/writer.h"
#include "support/tensors.h"

namespace ingot::engine {
namespace {

using test::error_of;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const RuntimeOptions kCpu{.device = "cpu"};

/// y = x op weight, for x of [rows, 64].
onnx::Model model_with(const char* op_type, const Tensor& weight) {
  const onnx::Type type{.kind = onnx::Type::Kind::kTensor,
                        .dtype = weight.dtype(),
                        .shape = {{{.name = "rows"}, {.size = 64}}}};
  return {.opsets = {{"", 21}},
          .graph = {.nodes = {{op_type, {"x", "weight"}, {"y"}}},
                    .initializers = {std::make_shared<LazyTensor>(in_memory(weight, "weight"))},
                    .inputs = {{"x", type}},
                    .outputs = {{"y", type}}}};
}

onnx::Model add_two() { return model_with("Add", make_tensor({64}, std::vector(64, 2.0F))); }

Engine build_add_two() {
  const std::string bytes = onnx::write_model(add_two());
  return build(std::as_bytes(std::span(bytes)), {}, kCpu);
}

const NamedTensors kOnes = {{"x", make_tensor({1, 64}, std::vector(64, 1.0F))}};

TEST(Handles, WorkAfterBeingMovedFromAndAfterTheirOwnersAreGone) {
  std::optional<Engine> engine = build_add_two();
  std::optional<Engine> other = std::move(*engine);
  std::optional<Context> context = engine->context();
  engine.reset();
  other.reset();
  const Tensor y = context->enqueue(kOnes).at("y");
  context.reset();
  EXPECT_EQ(to_vector<float>(y), std::vector(64, 3.0F));
}

TEST(Outputs, RefuseAnUnknownNameOrIndex) {
  const Outputs outputs = build_add_two().run(kOnes);
  EXPECT_THAT(error_of([&] { outputs.at("z"); }), HasSubstr("no output 'z'"));
  EXPECT_THAT(error_of([&] { outputs.at(1); }), HasSubstr("no output 1"));
}

TEST(Inputs, MustBeDefinedAndHaveAStridePerAxis) {
  const Engine engine = build_add_two();
  EXPECT_THAT(error_of([&] { engine.run({{"x", Tensor()}}); }), HasSubstr("'x' is missing"));
  EXPECT_THAT(error_of([&] { engine.run({{"x", kOnes[0].tensor, {1}}}); }),
              HasSubstr("1 strides for 2 axes"));
}

TEST(ShapeHints, ParseOneShapeOrThree) {
  EXPECT_EQ(parse_shape_hint("a=b=8x128"),
            std::pair(std::string("a=b"), ShapeHint{{8, 128}, {8, 128}, {8, 128}}));
  EXPECT_EQ(parse_shape_hint("ids:0=1:8:64").second, (ShapeHint{{1}, {8}, {64}}));
  for (const char* text :
       {"8x128", "=8", "x=", "x=8x", "x=-1", "x=1:2", "x=99999999999999999999"}) {
    EXPECT_THAT(error_of([&] { parse_shape_hint(text); }), HasSubstr("cannot read the shape"));
  }
}

/// A graph with one input, whose axes are symbols with these names.
ir::Graph graph_over(const std::vector<std::string>& axes) {
  ir::Graph graph;
  Shape shape;
  for (const std::string& name : axes) {
    shape.emplace_back(graph.input_symbols.emplace_back(graph.symbols->add(name)));
  }
  graph.add_input({DType::kFloat32, shape});
  return graph;
}

TEST(UsualSizes, GuessOneForTheBatchAndKeepHints) {
  EXPECT_THAT(usual_sizes(graph_over({"n", "length"}), {}), ElementsAre(1, 128));
  EXPECT_THAT(usual_sizes(graph_over({"steps", "Batch_size"}), {}), ElementsAre(128, 1));
  EXPECT_THAT(usual_sizes(graph_over({"n", "length"}), {7, kUnknownSize}), ElementsAre(7, 128));
}

TEST(UsualSizes, AvoidSizesThatAreRefusedOrHuge) {
  ir::Graph graph = graph_over({"n", "length"});
  graph.insert(graph.nodes.end(), ir::Require{less(Dim(graph.input_symbols[1]), 50)}, {}, {});
  EXPECT_THAT(usual_sizes(graph, {}), ElementsAre(1, 32));
  EXPECT_THAT(usual_sizes(graph_over({"n", "c", "d", "h", "w"}), {}),
              ElementsAre(1, 64, 64, 64, 64));
}

class EngineFile : public ::testing::Test {
 protected:
  ~EngineFile() override { std::filesystem::remove(path_); }

  struct Part {
    Tag tag;
    std::string bytes;
    std::uint32_t flags = 0;
  };

  /// Saves the model, and writes its sections again, with right checksums, after `edit`. They are
  /// the weight, the model, the options and the tuning.
  void save_edited(const onnx::Model& model, const std::function<void(std::vector<Part>&)>& edit) {
    write_engine_file(path_, {model});
    const SectionReader reader(path_);
    std::vector<Part> parts;
    for (const Section& section : reader.sections()) {
      parts.push_back({section.tag, reader.read(parts.size()), section.flags});
    }
    edit(parts);
    SectionWriter writer(path_);
    for (const Part& part : parts) {
      writer.add(part.tag, std::as_bytes(std::span(part.bytes)), part.flags);
    }
    writer.commit();
  }

  std::string refusal_after(const std::function<void(std::vector<Part>&)>& edit,
                            const onnx::Model& model = add_two()) {
    save_edited(model, edit);
    return error_of([&] { load(path_, kCpu); });
  }

  const std::string path_ = ::testing::TempDir() + "ingot-" + std::to_string(getpid());
};

TEST_F(EngineFile, KeepsOptionsAndOtherTargetsTuningThroughLoadAndSave) {
  const BuildOptions options{Precision::kTf32, {{"x", {{1, 64}, {3, 64}, {900, 64}}}}};
  write_engine_file(path_, {add_two(), options, {{"some GPU: problem", {"tiled", {-1, 0, 300}}}}});
  load(path_, kCpu).save(path_);

  const Recipe recipe = read_engine_file(std::make_shared<SectionReader>(path_));
  EXPECT_EQ(recipe.options.precision, options.precision);
  EXPECT_EQ(recipe.options.shapes, options.shapes);
  EXPECT_EQ(recipe.tuning.at("some GPU: problem").name, "tiled");
  EXPECT_THAT(recipe.tuning.at("some GPU: problem").settings, ElementsAre(-1, 0, 300));
}

TEST_F(EngineFile, SkipsWhatALaterReleaseMarksAsIgnorable) {
  save_edited(add_two(), [](auto& parts) {
    parts[2].bytes += "\x78\x01\x72\x02hi";  // fields 15 and 14
    parts.push_back({{'N', 'E', 'X', 'T'}, "news", Section::kIgnorable});
  });
  EXPECT_EQ(to_vector<float>(load(path_, kCpu).run(kOnes).at(0)), std::vector(64, 3.0F));
  EXPECT_THAT(refusal_after([](auto& parts) { parts.push_back({{'N', 'E', 'X', 'T'}, "news"}); }),
              HasSubstr("needs a newer Ingot"));
}

TEST_F(EngineFile, RefusesWrongContentsUnderRightChecksums) {
  EXPECT_THAT(refusal_after([](auto& parts) { parts[0].bytes.pop_back(); }),
              HasSubstr("does not hold the weight 'weight'"));
  EXPECT_THAT(refusal_after([](auto& parts) { std::swap(parts[0], parts[2]); }),
              HasSubstr("does not hold the weight 'weight'"));
  EXPECT_THAT(refusal_after([](auto& parts) { parts.resize(1); }), HasSubstr("has no model"));
  EXPECT_THAT(refusal_after([](auto& parts) { parts[1].bytes.resize(30); }), HasSubstr(path_));
  EXPECT_THAT(refusal_after([](auto& parts) { parts[3].bytes = "\x0A\x7F"; }),
              HasSubstr("cannot be decoded"));
  EXPECT_THAT(refusal_after([](auto& parts) { parts[0].bytes[5] = 2; },
                            model_with("And", Tensor(DType::kBool, {64}))),
              HasSubstr("values outside bool"));
}

}  // namespace
}  // namespace ingot::engine
