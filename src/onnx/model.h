// An ONNX model as plain values. Copies are cheap: tensors and nested graphs are shared.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "base/lazy_tensor.h"

namespace ingot::onnx {

/// The newest opset of the default domain whose meaning Ingot knows.
constexpr std::int64_t kNewestOpset = 29;
/// How deep graphs, types and calls of local functions may nest.
constexpr int kMaxNesting = 100;
constexpr int kMaxRank = 32;

/// Sparse tensors are read as dense ones.
using TensorPtr = std::shared_ptr<const LazyTensor>;
using Metadata = std::vector<std::pair<std::string, std::string>>;
/// Versions by domain. The default domain is always spelled "".
using Opsets = std::map<std::string, std::int64_t>;

/// A fixed size, a named one, or neither.
struct Dimension {
  std::optional<std::int64_t> size;
  std::string name;
};

struct Type {
  enum class Kind : std::uint8_t { kUnknown, kTensor, kSequence, kOptional, kMap };
  Kind kind = Kind::kUnknown;
  /// A tensor's elements, or a map's keys.
  std::optional<DType> dtype;
  /// Absent where even the rank is unknown.
  std::optional<std::vector<Dimension>> shape;
  /// What a sequence, an optional or a map holds.
  std::shared_ptr<const Type> element;
};

struct ValueInfo {
  std::string name;
  Type type;
};

struct Graph;
using GraphPtr = std::shared_ptr<const Graph>;

/// In a function's body: stands for the caller's attribute of this name.
struct AttributeReference {
  std::string name;
  /// ONNX's number for the attribute's type.
  int type = 0;
};

using AttributeValue =
    std::variant<float, std::int64_t, std::string, TensorPtr, GraphPtr, Type, std::vector<float>,
                 std::vector<std::int64_t>, std::vector<std::string>, std::vector<TensorPtr>,
                 std::vector<GraphPtr>, AttributeReference>;

struct Attribute {
  std::string name;
  AttributeValue value;
};

struct Node {
  std::string op_type;
  /// An empty name leaves an optional input or output out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
  std::string name;
  std::string domain;
  std::string overload;
};

struct Graph {
  std::string name;
  std::vector<Node> nodes;
  std::vector<TensorPtr> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<ValueInfo> value_infos;
  std::string doc_string;
};

struct Function {
  std::string name;
  std::string domain;
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// The attributes without a default, and those with one.
  std::vector<std::string> attribute_names;
  std::vector<Attribute> attribute_defaults;
  std::vector<Node> nodes;
  Opsets opsets;
};

struct Model {
  std::int64_t ir_version = 10;
  Opsets opsets;
  Graph graph;
  std::vector<Function> functions;
  std::string producer_name;
  std::string producer_version;
  std::string domain;
  std::int64_t model_version = 0;
  std::string doc_string;
  Metadata metadata;
};

/// Where a tensor's elements are, when they are not in the model's own bytes.
struct ExternalData {
  std::string location;
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> length;
};

}  // namespace ingot::onnx
