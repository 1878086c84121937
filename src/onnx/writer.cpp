#include "onnx/writer.h"

#include <protozero/buffer_string.hpp>
#include <protozero/types.hpp>
#include <protozero/varint.hpp>

#include "base/elements.h"
#include "onnx/fields.h"
#include "onnx/raw_data.h"

namespace ingot::onnx {
namespace {

/// One message. protozero's own writer drops empty messages, and to ONNX an empty shape is a
/// scalar's while a missing one is unknown.
class Encoder {
 public:
  void integer(int field, std::int64_t value) {
    tag(field, protozero::pbf_wire_type::varint);
    varint(value);
  }
  void real(int field, float value) {
    tag(field, protozero::pbf_wire_type::fixed32);
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void bytes(int field, std::string_view value) {
    tag(field, protozero::pbf_wire_type::length_delimited);
    varint(value.size());
    bytes_ += value;
  }
  void text_if_any(int field, std::string_view value) {
    if (!value.empty()) bytes(field, value);
  }
  void texts(int field, std::span<const std::string> values) {
    for (const std::string& value : values) bytes(field, value);
  }
  std::string take() { return std::move(bytes_); }

 private:
  void varint(std::uint64_t value) { protozero::add_varint_to_buffer(&bytes_, value); }
  void tag(int field, protozero::pbf_wire_type type) {
    varint(field << 3 | static_cast<int>(type));
  }

  std::string bytes_;
};

std::string encode_entry(std::string_view key, std::string_view value) {
  Encoder out;
  out.bytes(EntryField::kKey, key);
  out.bytes(EntryField::kValue, value);
  return out.take();
}

void add_opsets(Encoder& out, int field, const Opsets& opsets) {
  for (const auto& [domain, version] : opsets) {
    Encoder opset;
    opset.bytes(OpsetField::kDomain, domain);
    opset.integer(OpsetField::kVersion, version);
    out.bytes(field, opset.take());
  }
}

std::string encode_shape(const std::vector<Dimension>& shape) {
  Encoder out;
  for (const Dimension& dimension : shape) {
    Encoder inner;
    if (dimension.size) {
      inner.integer(DimensionField::kSize, *dimension.size);
    } else {
      inner.text_if_any(DimensionField::kName, dimension.name);
    }
    out.bytes(ShapeField::kDimension, inner.take());
  }
  return out.take();
}

std::string encode_type(const Type& type) {
  static_assert(+TensorTypeField::kElementType == +MapField::kKeyType);
  Encoder inner;
  if (type.dtype) inner.integer(TensorTypeField::kElementType, static_cast<int>(*type.dtype));
  if (type.shape) inner.bytes(TensorTypeField::kShape, encode_shape(*type.shape));
  if (type.element) {
    inner.bytes(type.kind == Type::Kind::kMap ? +MapField::kValue : +ContainerField::kElement,
                encode_type(*type.element));
  }
  Encoder out;
  switch (type.kind) {
    case Type::Kind::kTensor:
      out.bytes(TypeField::kTensor, inner.take());
      break;
    case Type::Kind::kSequence:
      out.bytes(TypeField::kSequence, inner.take());
      break;
    case Type::Kind::kOptional:
      out.bytes(TypeField::kOptional, inner.take());
      break;
    case Type::Kind::kMap:
      out.bytes(TypeField::kMap, inner.take());
      break;
    case Type::Kind::kUnknown:
      break;
  }
  return out.take();
}

void add_value_infos(Encoder& out, int field, const std::vector<ValueInfo>& infos) {
  for (const ValueInfo& info : infos) {
    Encoder inner;
    inner.bytes(ValueInfoField::kName, info.name);
    inner.text_if_any(ValueInfoField::kType, encode_type(info.type));
    out.bytes(field, inner.take());
  }
}

class ModelWriter {
 public:
  explicit ModelWriter(const StoreTensor& store) : store_(store) {}

  std::string encode(const Model& model) const {
    using F = ModelField;
    Encoder out;
    out.integer(F::kIrVersion, model.ir_version);
    out.text_if_any(F::kProducerName, model.producer_name);
    out.text_if_any(F::kProducerVersion, model.producer_version);
    out.text_if_any(F::kDomain, model.domain);
    if (model.model_version != 0) out.integer(F::kModelVersion, model.model_version);
    out.text_if_any(F::kDocString, model.doc_string);
    out.bytes(F::kGraph, encode(model.graph));
    add_opsets(out, F::kOpsetImport, model.opsets);
    for (const auto& [key, value] : model.metadata)
      out.bytes(F::kMetadata, encode_entry(key, value));
    add_each(out, F::kFunction, model.functions);
    return out.take();
  }

 private:
  template <class T>
  void add_each(Encoder& out, int field, const std::vector<T>& messages) const {
    for (const T& message : messages) out.bytes(field, encode(message));
  }

  std::string encode(const GraphPtr& graph) const { return encode(*graph); }

  std::string encode(const Graph& graph) const {
    using F = GraphField;
    Encoder out;
    add_each(out, F::kNode, graph.nodes);
    out.text_if_any(F::kName, graph.name);
    add_each(out, F::kInitializer, graph.initializers);
    out.text_if_any(F::kDocString, graph.doc_string);
    add_value_infos(out, F::kInput, graph.inputs);
    add_value_infos(out, F::kOutput, graph.outputs);
    add_value_infos(out, F::kValueInfo, graph.value_infos);
    return out.take();
  }

  std::string encode(const Function& function) const {
    using F = FunctionField;
    Encoder out;
    out.bytes(F::kName, function.name);
    out.texts(F::kInput, function.inputs);
    out.texts(F::kOutput, function.outputs);
    out.texts(F::kAttributeName, function.attribute_names);
    add_each(out, F::kNode, function.nodes);
    add_opsets(out, F::kOpsetImport, function.opsets);
    out.bytes(F::kDomain, function.domain);
    add_each(out, F::kAttributeDefault, function.attribute_defaults);
    out.text_if_any(F::kOverload, function.overload);
    return out.take();
  }

  std::string encode(const Node& node) const {
    using F = NodeField;
    Encoder out;
    out.texts(F::kInput, node.inputs);
    out.texts(F::kOutput, node.outputs);
    out.text_if_any(F::kName, node.name);
    out.bytes(F::kOpType, node.op_type);
    add_each(out, F::kAttribute, node.attributes);
    out.text_if_any(F::kDomain, node.domain);
    out.text_if_any(F::kOverload, node.overload);
    return out.take();
  }

  std::string encode(const Attribute& attribute) const {
    Encoder out;
    out.bytes(AttributeField::kName, attribute.name);
    out.integer(AttributeField::kType, add_value(out, attribute.value));
    return out.take();
  }

  /// Returns the value's AttributeType.
  int add_value(Encoder& out, const AttributeValue& value) const {
    using F = AttributeField;
    using T = AttributeType;
    if (const auto* real = std::get_if<float>(&value)) {
      out.real(F::kFloat, *real);
      return T::kFloat;
    }
    if (const auto* integer = std::get_if<std::int64_t>(&value)) {
      out.integer(F::kInt, *integer);
      return T::kInt;
    }
    if (const auto* text = std::get_if<std::string>(&value)) {
      out.bytes(F::kString, *text);
      return T::kString;
    }
    if (const auto* tensor = std::get_if<TensorPtr>(&value)) {
      out.bytes(F::kTensor, encode(*tensor));
      return T::kTensor;
    }
    if (const auto* graph = std::get_if<GraphPtr>(&value)) {
      out.bytes(F::kGraph, encode(*graph));
      return T::kGraph;
    }
    if (const auto* type = std::get_if<Type>(&value)) {
      out.bytes(F::kTypeProto, encode_type(*type));
      return T::kTypeProto;
    }
    if (const auto* reference = std::get_if<AttributeReference>(&value)) {
      out.bytes(F::kReference, reference->name);
      return reference->type;
    }
    return add_list(out, value);
  }

  int add_list(Encoder& out, const AttributeValue& value) const {
    using F = AttributeField;
    using T = AttributeType;
    if (const auto* reals = std::get_if<std::vector<float>>(&value)) {
      for (const float real : *reals) out.real(F::kFloats, real);
      return T::kFloats;
    }
    if (const auto* integers = std::get_if<std::vector<std::int64_t>>(&value)) {
      for (const std::int64_t integer : *integers) out.integer(F::kInts, integer);
      return T::kInts;
    }
    if (const auto* texts = std::get_if<std::vector<std::string>>(&value)) {
      out.texts(F::kStrings, *texts);
      return T::kStrings;
    }
    if (const auto* tensors = std::get_if<std::vector<TensorPtr>>(&value)) {
      add_each(out, F::kTensors, *tensors);
      return T::kTensors;
    }
    add_each(out, F::kGraphs, std::get<std::vector<GraphPtr>>(value));
    return T::kGraphs;
  }

  std::string encode(const TensorPtr& tensor) const {
    using F = TensorField;
    Encoder out;
    for (const std::int64_t size : tensor->shape) out.integer(F::kDims, size);
    out.integer(F::kDataType, static_cast<int>(tensor->dtype));
    out.text_if_any(F::kName, tensor->name);
    if (tensor->dtype == DType::kString) {
      const Tensor strings = tensor->load();
      out.texts(F::kStringData, elements<std::string>(strings));
    } else if (const auto where = store_ ? store_(tensor) : std::nullopt) {
      out.bytes(F::kExternalData, encode_entry("location", where->location));
      out.bytes(F::kExternalData, encode_entry("offset", std::to_string(where->offset)));
      if (where->length) {
        out.bytes(F::kExternalData, encode_entry("length", std::to_string(*where->length)));
      }
      out.integer(F::kDataLocation, 1);
    } else {
      out.bytes(F::kRawData, to_raw_data(tensor->load()));
    }
    return out.take();
  }

  const StoreTensor& store_;
};

}  // namespace

std::string write_model(const Model& model, const StoreTensor& store) {
  return ModelWriter(store).encode(model);
}

}  // namespace ingot::onnx
