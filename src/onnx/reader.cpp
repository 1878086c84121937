#include "onnx/reader.h"

#include <algorithm>

#include "base/fail.h"
#include "onnx/external_data.h"
#include "onnx/fields.h"
#include "onnx/foreign_files.h"
#include "onnx/raw_data.h"
#include "onnx/tensor_reader.h"
#include "onnx/wire.h"

namespace ingot::onnx {
namespace {

constexpr ErrorCode kBad = ErrorCode::kModelDeserializeFailed;

void check_depth(int depth, const char* what) {
  if (depth > kMaxNesting) fail(kBad, "its {} are nested more than {} deep", what, kMaxNesting);
}

std::string read_domain(const Message& message) {
  std::string domain = message.text();
  return domain == "ai.onnx" ? "" : domain;
}

void read_opset(Message message, Opsets& opsets) {
  std::string domain;
  std::int64_t version = 0;
  while (message.next()) {
    if (message.field() == OpsetField::kDomain) domain = read_domain(message);
    if (message.field() == OpsetField::kVersion) version = message.integer();
  }
  opsets[domain] = std::max(opsets[domain], version);
}

std::vector<Dimension> read_shape(Message message) {
  std::vector<Dimension> shape;
  while (message.next()) {
    if (message.field() != ShapeField::kDimension) continue;
    Dimension& dimension = shape.emplace_back();
    for (Message inner = message.message(); inner.next();) {
      if (inner.field() == DimensionField::kSize) dimension.size = inner.integer();
      if (inner.field() == DimensionField::kName) dimension.name = inner.text();
    }
  }
  return shape;
}

Type read_tensor_type(Message message) {
  Type type{Type::Kind::kTensor};
  while (message.next()) {
    if (message.field() == TensorTypeField::kElementType && message.integer() != 0) {
      type.dtype = dtype_of(message.integer());
    }
    if (message.field() == TensorTypeField::kShape) type.shape = read_shape(message.message());
  }
  return type;
}

Type read_type(Message message, int depth);

Type read_container_type(Message message, Type::Kind kind, int depth) {
  Type type{kind};
  const bool is_map = kind == Type::Kind::kMap;
  while (message.next()) {
    if (is_map && message.field() == MapField::kKeyType) {
      type.dtype = dtype_of(message.integer());
    } else if (message.field() == (is_map ? +MapField::kValue : +ContainerField::kElement)) {
      type.element = std::make_shared<Type>(read_type(message.message(), depth + 1));
    }
  }
  return type;
}

Type read_type(Message message, int depth) {
  check_depth(depth, "types");
  Type type;
  const auto container = [&](Type::Kind kind) {
    return read_container_type(message.message(), kind, depth);
  };
  while (message.next()) {
    switch (message.field()) {
      case TypeField::kTensor:
      case TypeField::kSparseTensor:
        type = read_tensor_type(message.message());
        break;
      case TypeField::kSequence:
        type = container(Type::Kind::kSequence);
        break;
      case TypeField::kOptional:
        type = container(Type::Kind::kOptional);
        break;
      case TypeField::kMap:
        type = container(Type::Kind::kMap);
        break;
      default:
        break;
    }
  }
  return type;
}

ValueInfo read_value_info(Message message) {
  ValueInfo info;
  while (message.next()) {
    if (message.field() == ValueInfoField::kName) info.name = message.text();
    if (message.field() == ValueInfoField::kType) info.type = read_type(message.message(), 0);
  }
  return info;
}

/// An attribute as the file has it: a field for each type, of which `type` names one.
struct AttributeFields {
  std::string name;
  std::string reference;
  std::int64_t type = 0;
  /// The oldest files leave `type` out.
  int type_seen = 0;
  float real = 0;
  std::int64_t integer = 0;
  std::string text;
  Type type_proto;
  std::vector<float> reals;
  std::vector<std::int64_t> integers;
  std::vector<std::string> texts;
  std::vector<TensorPtr> tensors;
  std::vector<GraphPtr> graphs;
};

AttributeValue value_of(AttributeFields& fields) {
  using T = AttributeType;
  const std::int64_t type = fields.type != 0 ? fields.type : fields.type_seen;
  if (!fields.reference.empty())
    return AttributeReference{fields.reference, static_cast<int>(type)};
  if (type == T::kFloat) return fields.real;
  if (type == T::kInt) return fields.integer;
  if (type == T::kString) return std::move(fields.text);
  if (type == T::kTypeProto) return std::move(fields.type_proto);
  if (type == T::kFloats) return std::move(fields.reals);
  if (type == T::kInts) return std::move(fields.integers);
  if (type == T::kStrings) return std::move(fields.texts);
  if (type == T::kTensors) return std::move(fields.tensors);
  if (type == T::kGraphs) return std::move(fields.graphs);
  if (type == T::kGraph && !fields.graphs.empty()) return fields.graphs.back();
  if ((type == T::kTensor || type == T::kSparseTensor) && !fields.tensors.empty()) {
    return fields.tensors.back();
  }
  fail(kBad, "the attribute '{}' has no value of a supported type (its type is {})", fields.name,
       type);
}

int attribute_type_of_field(int field) {
  using F = AttributeField;
  if (field >= F::kFloat && field <= F::kGraphs) return field - F::kFloat + AttributeType::kFloat;
  return 0;
}

class ModelReader {
 public:
  explicit ModelReader(const ResolveTensor& resolve) : resolve_(resolve) {}

  Model read(Message message) const {
    using F = ModelField;
    Model model;
    bool has_graph = false;
    while (message.next()) {
      switch (message.field()) {
        case F::kIrVersion:
          model.ir_version = message.integer();
          break;
        case F::kProducerName:
          model.producer_name = message.text();
          break;
        case F::kProducerVersion:
          model.producer_version = message.text();
          break;
        case F::kDomain:
          model.domain = message.text();
          break;
        case F::kModelVersion:
          model.model_version = message.integer();
          break;
        case F::kDocString:
          model.doc_string = message.text();
          break;
        case F::kGraph:
          model.graph = read_graph(message.message(), 0);
          break;
        case F::kOpsetImport:
          read_opset(message.message(), model.opsets);
          break;
        case F::kMetadata:
          model.metadata.push_back(read_entry(message.message()));
          break;
        case F::kFunction:
          model.functions.push_back(read_function(message.message()));
          break;
        default:
          break;
      }
      has_graph |= message.field() == F::kGraph;
    }
    if (!has_graph) fail(kBad, "it has no graph: it is truncated, or not ONNX");
    return model;
  }

 private:
  Graph read_graph(Message message, int depth) const {
    using F = GraphField;
    check_depth(depth, "graphs");
    Graph graph;
    while (message.next()) {
      switch (message.field()) {
        case F::kNode:
          graph.nodes.push_back(read_node(message.message(), depth));
          break;
        case F::kName:
          graph.name = message.text();
          break;
        case F::kDocString:
          graph.doc_string = message.text();
          break;
        case F::kInput:
          graph.inputs.push_back(read_value_info(message.message()));
          break;
        case F::kOutput:
          graph.outputs.push_back(read_value_info(message.message()));
          break;
        case F::kValueInfo:
          graph.value_infos.push_back(read_value_info(message.message()));
          break;
        case F::kInitializer:
          graph.initializers.push_back(read_tensor(message.message(), resolve_));
          break;
        case F::kSparseInitializer:
          graph.initializers.push_back(read_sparse_tensor(message.message(), resolve_));
          break;
        default:
          break;
      }
    }
    return graph;
  }

  Function read_function(Message message) const {
    using F = FunctionField;
    Function function;
    while (message.next()) {
      switch (message.field()) {
        case F::kName:
          function.name = message.text();
          break;
        case F::kDomain:
          function.domain = read_domain(message);
          break;
        case F::kOverload:
          function.overload = message.text();
          break;
        case F::kInput:
          function.inputs.push_back(message.text());
          break;
        case F::kOutput:
          function.outputs.push_back(message.text());
          break;
        case F::kNode:
          function.nodes.push_back(read_node(message.message(), 0));
          break;
        case F::kOpsetImport:
          read_opset(message.message(), function.opsets);
          break;
        case F::kAttributeName:
          function.attribute_names.push_back(message.text());
          break;
        case F::kAttributeDefault:
          function.attribute_defaults.push_back(read_attribute(message.message(), 0));
          break;
        default:
          break;
      }
    }
    return function;
  }

  Node read_node(Message message, int depth) const {
    using F = NodeField;
    Node node;
    while (message.next()) {
      switch (message.field()) {
        case F::kInput:
          node.inputs.push_back(message.text());
          break;
        case F::kOutput:
          node.outputs.push_back(message.text());
          break;
        case F::kName:
          node.name = message.text();
          break;
        case F::kOpType:
          node.op_type = message.text();
          break;
        case F::kDomain:
          node.domain = read_domain(message);
          break;
        case F::kOverload:
          node.overload = message.text();
          break;
        case F::kAttribute:
          node.attributes.push_back(read_attribute(message.message(), depth));
          break;
        default:
          break;
      }
    }
    return node;
  }

  Attribute read_attribute(Message message, int depth) const {
    using F = AttributeField;
    AttributeFields fields;
    while (message.next()) {
      if (const int type = attribute_type_of_field(message.field())) fields.type_seen = type;
      switch (message.field()) {
        case F::kName:
          fields.name = message.text();
          break;
        case F::kReference:
          fields.reference = message.text();
          break;
        case F::kType:
          fields.type = message.integer();
          break;
        case F::kFloat:
          fields.real = message.real();
          break;
        case F::kInt:
          fields.integer = message.integer();
          break;
        case F::kString:
          fields.text = message.text();
          break;
        case F::kTypeProto:
          fields.type_proto = read_type(message.message(), 0);
          break;
        case F::kFloats:
          message.append_floats(fields.reals);
          break;
        case F::kInts:
          message.append_integers(fields.integers);
          break;
        case F::kStrings:
          fields.texts.push_back(message.text());
          break;
        case F::kTensor:
        case F::kTensors:
          fields.tensors.push_back(read_tensor(message.message(), resolve_));
          break;
        case F::kSparseTensor:
          fields.tensors.push_back(read_sparse_tensor(message.message(), resolve_));
          break;
        case F::kGraph:
        case F::kGraphs:
          fields.graphs.push_back(
              std::make_shared<Graph>(read_graph(message.message(), depth + 1)));
          break;
        default:
          break;
      }
    }
    return {fields.name, value_of(fields)};
  }

  const ResolveTensor& resolve_;
};

Model read_source(Source source, const ResolveTensor& resolve, const std::string& label) {
  constexpr std::uint64_t kHeadBytes = 512;
  try {
    return ModelReader(resolve).read({source, {0, source.size()}});
  } catch (const Error& error) {
    const std::string_view head = source.view({0, std::min(kHeadBytes, source.size())});
    if (const auto kind = recognize_foreign_file(head)) {
      fail(kBad, "cannot read {} as an ONNX model: it is {}", label, *kind);
    }
    fail(error.snapshot().diagnostics.front().code, "cannot read {}: {}", label, error.what());
  }
}

}  // namespace

Model read_model(const std::string& path) {
  const auto file = std::make_shared<const InputFile>(path);
  return read_source(Source(file), external_data_beside(path), "'" + path + "'");
}

Model read_model(std::span<const std::byte> bytes, const ResolveTensor& resolve,
                 const std::string& label) {
  return read_source(Source(bytes), resolve, label);
}

}  // namespace ingot::onnx
