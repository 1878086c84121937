#include "onnx/reader.h"

#include <cstdlib>
#include <filesystem>

#include "base/file.h"
#include "onnx/models.h"
#include "onnx/raw_data.h"
#include "onnx/writer.h"

namespace ingot::onnx {
namespace {

namespace fs = std::filesystem;
using test::error_of;
using test::is_close;
using test::random_tensor;
using ::testing::HasSubstr;

std::span<const std::byte> bytes(const std::string& text) { return std::as_bytes(std::span(text)); }

Model holding(const Tensor& tensor) {
  return model_of({}, {node("Identity", {"w"}, "y")}, {weight("w", tensor)});
}

Tensor weight_of(const Model& model) { return model.graph.initializers.at(0)->load(); }

Model with_everything() {
  Model model = holding(random_tensor(DType::kFloat32, {2, 3}, 1));
  const auto branch = std::make_shared<const Graph>(model.graph);
  const Type scalar = declare("", {}).type;
  model.graph.inputs = {
      declare("x", {"batch", 0, ""}),
      {"list", {.kind = Type::Kind::kSequence, .element = std::make_shared<Type>(scalar)}}};
  model.graph.nodes.push_back(node("Custom", {"x", "", "w"}, "z",
                                   {{"f", 1.5F},
                                    {"i", std::int64_t{-3}},
                                    {"s", std::string()},
                                    {"t", integers("", {1, 2})},
                                    {"g", branch},
                                    {"type", scalar},
                                    {"fs", std::vector{1.F, 2.F}},
                                    {"is", Integers{}},
                                    {"ss", std::vector<std::string>{"a", ""}}}));
  model.functions = {{"F",
                      "local",
                      "",
                      {"a"},
                      {"b"},
                      {"p"},
                      {{"q", 2.F}},
                      {node("Elu", {"a"}, "b", {{"alpha", AttributeReference{"p", 1}}})},
                      {{"", 18}}}};
  model.metadata = {{"labels", "cat,dog"}};
  return model;
}

TEST(Reader, ReadsWhatTheWriterWrote) {
  const Model original = with_everything();
  const std::string file = write_model(original);
  const Model model = read_model(bytes(file));
  EXPECT_EQ(write_model(model), file);
  EXPECT_EQ(model.metadata, original.metadata);
  EXPECT_EQ(model.opsets, original.opsets);
  const std::vector<Dimension> shape = model.graph.inputs[0].type.shape.value();
  EXPECT_EQ(shape[0].name, "batch");
  EXPECT_EQ(shape[1].size, 0);
  EXPECT_EQ(shape[2].size, std::nullopt);
  EXPECT_TRUE(model.graph.inputs[1].type.element->shape.value().empty());
  const Node& custom = model.graph.nodes[1];
  EXPECT_EQ(custom.inputs, original.graph.nodes[1].inputs);
  for (std::size_t i = 0; i < custom.attributes.size(); ++i) {
    EXPECT_EQ(custom.attributes[i].value.index(),
              original.graph.nodes[1].attributes[i].value.index());
  }
  EXPECT_EQ(std::get<AttributeReference>(model.functions[0].nodes[0].attributes[0].value).name,
            "p");
}

TEST(Reader, UnpacksTypesNarrowerThanAByte) {
  const Tensor nibbles = test::tensor(DType::kInt4, {3}, {-8, 7, -1});
  EXPECT_EQ(to_raw_data(nibbles), "\x78\x0f");
  for (const Tensor& tensor : {nibbles, test::tensor(DType::kUint2, {5}, {3, 0, 1, 2, 3}),
                               test::tensor(DType::kFloat4E2m1fn, {2}, {-6, 0.5})}) {
    EXPECT_EQ(to_doubles(weight_of(read_model(bytes(write_model(holding(tensor)))))),
              to_doubles(tensor));
  }
}

TEST(Reader, LetsTheCallerKeepTheWeights) {
  const Tensor tensor = random_tensor(DType::kFloat32, {100}, 1);
  const std::string file =
      write_model(holding(tensor), [](const TensorPtr&) { return ExternalData{"kept", 7}; });
  EXPECT_LT(file.size(), tensor.byte_size());
  const Model model =
      read_model(bytes(file), [&](const LazyTensor& header, const ExternalData& where) {
        EXPECT_EQ(header.shape, tensor.shape());
        EXPECT_EQ(where.offset, 7);
        return in_memory(tensor).load;
      });
  EXPECT_EQ(weight_of(model).memory(), tensor.memory());
  EXPECT_THAT(error_of([&] { read_model(bytes(file)); }), HasSubstr("give the model's path"));
}

TEST(Reader, NamesForeignFiles) {
  using namespace std::string_literals;
  const std::pair<std::string, std::string> files[] = {
      {"", "empty"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
      {"\n<!DOCTYPE html>", "HTML"},
      {"PK\x03\x04", "PyTorch"},
      {"\x10\0\0\0\0\0\0\0{\"w\":"s, "safetensors"}};
  for (const auto& file : files) {
    EXPECT_THAT(error_of([&] { read_model(bytes(file.first)); }), HasSubstr(file.second));
  }
}

TEST(Reader, RefusesEveryCutThroughTheGraph) {
  Model model = with_everything();
  model.opsets.clear();
  model.functions.clear();
  model.metadata.clear();
  const std::string file = write_model(model);
  for (std::size_t size = 1; size < file.size(); ++size) {
    EXPECT_THAT(error_of([&] { read_model(bytes(file).first(size)); }), HasSubstr("truncated"))
        << size;
  }
}

TEST(Reader, LimitsNesting) {
  Model model = model_of({}, {});
  for (int depth = 0; depth <= kMaxNesting; ++depth) {
    EXPECT_NO_THROW(read_model(bytes(write_model(model))));
    model.graph.nodes = {node("If", {}, "y", {{"g", std::make_shared<const Graph>(model.graph)}})};
  }
  EXPECT_THAT(error_of([&] { read_model(bytes(write_model(model))); }), HasSubstr("nested"));
}

TEST(Reader, RefusesDataOfTheWrongSize) {
  Model model = holding(Tensor(DType::kFloat32, {4}));
  LazyTensor header = *model.graph.initializers[0];
  header.shape = {5};
  model.graph.initializers[0] = std::make_shared<LazyTensor>(header);
  EXPECT_THAT(error_of([&] { read_model(bytes(write_model(model))); }),
              HasSubstr("tensor 'w': it holds 16 bytes, but float32 [5] needs 20"));
}

class ReaderOfFiles : public ::testing::Test {
 protected:
  ReaderOfFiles() {
    std::string pattern = ::testing::TempDir() + "ingot-XXXXXX";
    root_ = mkdtemp(pattern.data());
    fs::create_directories(root_ / "model");
    fs::create_directories(root_ / "blobs");
  }
  ~ReaderOfFiles() override { fs::remove_all(root_); }

  void put(const std::string& name, const std::string& content) const {
    write_file(root_ / name, bytes(content));
  }
  std::string pointing_at(const std::string& location, std::uint64_t offset = 0) const {
    return write_model(holding(tensor_),
                       [&](const TensorPtr&) { return ExternalData{location, offset}; });
  }
  Model open() const { return read_model((root_ / "model/model.onnx").string()); }
  std::string refusal() const {
    return error_of([&] { open(); });
  }

  fs::path root_;
  Tensor tensor_ = random_tensor(DType::kFloat32, {100, 100}, 1);
};

TEST_F(ReaderOfFiles, KeepsItsWeightsWhenTheFileIsReplaced) {
  put("model/model.onnx", write_model(holding(tensor_)));
  const Model model = open();
  put("model/model.onnx", write_model(holding(random_tensor(DType::kFloat32, {100, 100}, 2))));
  EXPECT_TRUE(is_close(weight_of(model), tensor_, 0));
}

TEST_F(ReaderOfFiles, NoticesAFileThatChangedInPlace) {
  put("model/model.onnx", write_model(holding(tensor_)));
  const Model model = open();
  fs::resize_file(root_ / "model/model.onnx", 1 << 20);
  EXPECT_THAT(error_of([&] { weight_of(model); }), HasSubstr("changed"));
}

TEST_F(ReaderOfFiles, ReadsExternalData) {
  put("model/model.onnx", pointing_at("data", 3));
  EXPECT_THAT(refusal(), HasSubstr("cannot open the external data file 'data'"));
  put("model/data", to_raw_data(tensor_));
  EXPECT_THAT(refusal(), HasSubstr("too short"));
  put("model/data", "gap" + to_raw_data(tensor_));
  EXPECT_TRUE(is_close(weight_of(open()), tensor_, 0));
}

TEST_F(ReaderOfFiles, ConfinesExternalDataToTheFolder) {
  put("blobs/data", to_raw_data(tensor_));
  fs::create_symlink("../blobs/data", root_ / "model/link");
  for (const std::string& location : std::vector<std::string>{"../blobs/data", "a/../../blobs/data",
                                                              root_ / "blobs/data", "link"}) {
    put("model/model.onnx", pointing_at(location));
    EXPECT_THAT(refusal(), HasSubstr("side the model's folder")) << location;
  }
}

TEST_F(ReaderOfFiles, FollowsLinksToWhereTheModelItselfIs) {
  put("blobs/1", pointing_at("data"));
  put("blobs/2", to_raw_data(tensor_));
  fs::create_symlink("../blobs/1", root_ / "model/model.onnx");
  fs::create_symlink("../blobs/2", root_ / "model/data");
  EXPECT_TRUE(is_close(weight_of(open()), tensor_, 0));
}

}  // namespace
}  // namespace ingot::onnx
