// The field numbers of onnx.proto that Ingot reads and writes.
#pragma once

#include <cstdint>

namespace ingot::onnx {

// clang-format off
struct ModelField {
  enum : std::uint8_t {
    kIrVersion = 1, kProducerName = 2, kProducerVersion = 3, kDomain = 4, kModelVersion = 5,
    kDocString = 6, kGraph = 7, kOpsetImport = 8, kMetadata = 14, kFunction = 25,
  };
};
struct GraphField {
  enum : std::uint8_t {
    kNode = 1, kName = 2, kInitializer = 5, kDocString = 10, kInput = 11, kOutput = 12,
    kValueInfo = 13, kSparseInitializer = 15,
  };
};
struct FunctionField {
  enum : std::uint8_t {
    kName = 1, kInput = 4, kOutput = 5, kAttributeName = 6, kNode = 7, kOpsetImport = 9,
    kDomain = 10, kAttributeDefault = 11, kOverload = 13,
  };
};
struct NodeField {
  enum : std::uint8_t {
    kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7, kOverload = 8,
  };
};
struct AttributeField {
  enum : std::uint8_t {
    kName = 1, kFloat = 2, kInt = 3, kString = 4, kTensor = 5, kGraph = 6, kFloats = 7, kInts = 8,
    kStrings = 9, kTensors = 10, kGraphs = 11, kTypeProto = 14, kType = 20, kReference = 21,
    kSparseTensor = 22,
  };
};
/// The values of AttributeField::kType.
struct AttributeType {
  enum : std::uint8_t {
    kFloat = 1, kInt = 2, kString = 3, kTensor = 4, kGraph = 5, kFloats = 6, kInts = 7,
    kStrings = 8, kTensors = 9, kGraphs = 10, kSparseTensor = 11, kTypeProto = 13,
  };
};
struct TensorField {
  enum : std::uint8_t {
    kDims = 1, kDataType = 2, kFloatData = 4, kInt32Data = 5, kStringData = 6, kInt64Data = 7,
    kName = 8, kRawData = 9, kDoubleData = 10, kUint64Data = 11, kExternalData = 13,
    kDataLocation = 14,
  };
};
struct SparseField { enum : std::uint8_t { kValues = 1, kIndices = 2, kDims = 3 }; };
struct ValueInfoField { enum : std::uint8_t { kName = 1, kType = 2 }; };
struct TypeField {
  enum : std::uint8_t { kTensor = 1, kSequence = 4, kMap = 5, kSparseTensor = 8, kOptional = 9 };
};
struct TensorTypeField { enum : std::uint8_t { kElementType = 1, kShape = 2 }; };
struct ContainerField { enum : std::uint8_t { kElement = 1 }; };
struct MapField { enum : std::uint8_t { kKeyType = 1, kValue = 2 }; };
struct ShapeField { enum : std::uint8_t { kDimension = 1 }; };
struct DimensionField { enum : std::uint8_t { kSize = 1, kName = 2 }; };
struct EntryField { enum : std::uint8_t { kKey = 1, kValue = 2 }; };
struct OpsetField { enum : std::uint8_t { kDomain = 1, kVersion = 2 }; };
// clang-format on

}  // namespace ingot::onnx
