#include "onnx/tensor_reader.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/checked.h"
#include "base/elements.h"
#include "base/fail.h"
#include "onnx/fields.h"
#include "onnx/raw_data.h"

namespace ingot::onnx {
namespace {

constexpr ErrorCode kBad = ErrorCode::kModelDeserializeFailed;

struct TensorFields {
  LazyTensor header;
  std::int64_t data_type = 0;
  /// raw_data, float_data and double_data have the same layout.
  std::vector<Extent> raw;
  std::vector<std::int64_t> integers;
  std::vector<std::string> strings;
  Metadata external_data;
  bool is_external = false;
};

TensorFields read_fields(Message message) {
  using F = TensorField;
  TensorFields fields;
  while (message.next()) {
    switch (message.field()) {
      case F::kDims:
        message.append_integers(fields.header.shape);
        break;
      case F::kDataType:
        fields.data_type = message.integer();
        break;
      case F::kName:
        fields.header.name = message.text();
        break;
      case F::kRawData:
        fields.raw = {message.payload()};
        break;
      case F::kFloatData:
        fields.raw.push_back(message.fixed_width(sizeof(float)));
        break;
      case F::kDoubleData:
        fields.raw.push_back(message.fixed_width(sizeof(double)));
        break;
      case F::kInt32Data:
      case F::kInt64Data:
      case F::kUint64Data:
        message.append_integers(fields.integers);
        break;
      case F::kStringData:
        fields.strings.push_back(message.text());
        break;
      case F::kExternalData:
        fields.external_data.push_back(read_entry(message.message()));
        break;
      case F::kDataLocation:
        fields.is_external = message.integer() == 1;
        break;
      default:
        break;
    }
  }
  return fields;
}

void check_shape(const std::vector<std::int64_t>& shape) {
  if (shape.size() > kMaxRank) {
    fail(kBad, "it has {} axes, and the limit is {}", shape.size(), kMaxRank);
  }
  std::int64_t bytes = sizeof(std::string);  // The widest element.
  for (const std::int64_t size : shape) {
    if (size < 0) fail(kBad, "its shape {} has a negative size", to_text(shape));
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(size, 1), &bytes)) {
      fail(kBad, "its shape {} is too large: the size overflows", to_text(shape));
    }
  }
}

void check_amount(const LazyTensor& header, std::uint64_t given, std::uint64_t expected,
                  const char* unit) {
  if (given == expected) return;
  fail(kBad, "it holds {} {}, but {} {} needs {}", given, unit, name_of(header.dtype),
       to_text(header.shape), expected);
}

std::uint64_t parse_count(const std::string& key, const std::string& text) {
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail(kBad, "the {} of its external data is '{}', expected a number of bytes", key, text);
  }
  return count;
}

std::function<Tensor()> external_loader(const TensorFields& fields, const ResolveTensor& resolve) {
  ExternalData where;
  for (const auto& [key, value] : fields.external_data) {
    if (key == "location") where.location = value;
    if (key == "offset") where.offset = parse_count(key, value);
    if (key == "length") where.length = parse_count(key, value);
  }
  if (fields.header.dtype == DType::kString) fail(kBad, "strings cannot be external data");
  if (!resolve) {
    fail(kBad, "its data is in the external file '{}'; give the model's path, not its bytes",
         where.location);
  }
  return resolve(fields.header, where);
}

Tensor from_strings(TensorFields& fields) {
  check_amount(fields.header, fields.strings.size(), checked_count(fields.header.shape), "strings");
  Tensor tensor(DType::kString, fields.header.shape);
  std::ranges::move(fields.strings, elements<std::string>(tensor).begin());
  return tensor;
}

/// Each integer holds the bits of one element, or one byte of packed elements.
Tensor from_integers(const TensorFields& fields) {
  const LazyTensor& header = fields.header;
  if (header.dtype == DType::kFloat32 || header.dtype == DType::kFloat64) {
    fail(kBad, "it is {}, but holds integer data", name_of(header.dtype));
  }
  const std::size_t width = size_of(header.dtype);
  check_amount(header, fields.integers.size(), raw_size(header) / width, "values");
  Tensor tensor = uninitialized(header.dtype, header.shape);
  std::byte* out = bytes_of(tensor);
  for (const std::int64_t value : fields.integers) {
    std::memcpy(out, &value, width);
    out += width;
  }
  unpack_in_place(tensor);
  return tensor;
}

std::function<Tensor()> raw_loader(const TensorFields& fields, Source& source) {
  std::uint64_t size = 0;
  for (const Extent& extent : fields.raw) size += extent.size;
  check_amount(fields.header, size, raw_size(fields.header), "bytes");
  if (source.file() && fields.raw.size() == 1) {
    return raw_data_loader(fields.header, source.file(), fields.raw[0].offset, true);
  }
  Tensor tensor = uninitialized(fields.header.dtype, fields.header.shape);
  char* out = reinterpret_cast<char*>(bytes_of(tensor));
  for (const Extent& extent : fields.raw) out = std::ranges::copy(source.view(extent), out).out;
  unpack_in_place(tensor);
  return in_memory(tensor).load;
}

std::function<Tensor()> loader(TensorFields& fields, Source& source, const ResolveTensor& resolve) {
  if (fields.is_external) return external_loader(fields, resolve);
  if (fields.header.dtype == DType::kString) return in_memory(from_strings(fields)).load;
  if (!fields.integers.empty()) return in_memory(from_integers(fields)).load;
  return raw_loader(fields, source);
}

/// The row-major place of each value. `indices` holds those, or a row of coordinates per value.
std::vector<std::int64_t> sparse_places(const LazyTensor& indices, std::int64_t count,
                                        const std::vector<std::int64_t>& shape) {
  const std::vector<std::int64_t> limits =
      indices.shape.size() == 1 ? std::vector{checked_count(shape)} : shape;
  if (!is_integer(indices.dtype) ||
      checked_count(indices.shape) != checked_mul(count, std::ssize(limits))) {
    fail(kBad, "it has {} values, but indices of {} {}", count, name_of(indices.dtype),
         to_text(indices.shape));
  }
  const std::vector<std::int64_t> coordinates = to_integers(indices.load());
  auto coordinate = coordinates.begin();
  std::vector<std::int64_t> places(count);
  for (std::int64_t& place : places) {
    for (const std::int64_t limit : limits) {
      if (*coordinate < 0 || *coordinate >= limit) {
        fail(kBad, "its index {} is outside the shape {}", *coordinate, to_text(shape));
      }
      place = place * limit + *coordinate++;
    }
  }
  return places;
}

Tensor spread(const Tensor& values, const std::vector<std::int64_t>& places,
              const std::vector<std::int64_t>& shape) {
  Tensor dense(values.dtype(), shape);
  const std::size_t width = size_of(values.dtype());
  for (std::size_t i = 0; i < places.size(); ++i) {
    convert_elements(values.dtype(), bytes_of(values) + i * width, values.dtype(),
                     bytes_of(dense) + places[i] * width, 1);
  }
  return dense;
}

[[noreturn]] void fail_in_tensor(const std::string& name, const Error& error) {
  fail(error.snapshot().diagnostics.front().code, "tensor '{}': {}", name, error.what());
}

}  // namespace

std::pair<std::string, std::string> read_entry(Message message) {
  std::pair<std::string, std::string> entry;
  while (message.next()) {
    if (message.field() == EntryField::kKey) entry.first = message.text();
    if (message.field() == EntryField::kValue) entry.second = message.text();
  }
  return entry;
}

TensorPtr read_tensor(Message message, const ResolveTensor& resolve) {
  TensorFields fields = read_fields(message);
  try {
    fields.header.dtype = dtype_of(fields.data_type);
    check_shape(fields.header.shape);
    fields.header.load = loader(fields, message.source(), resolve);
  } catch (const Error& error) {
    fail_in_tensor(fields.header.name, error);
  }
  return std::make_shared<LazyTensor>(std::move(fields.header));
}

TensorPtr read_sparse_tensor(Message message, const ResolveTensor& resolve) {
  TensorPtr values;
  TensorPtr indices;
  std::vector<std::int64_t> shape;
  while (message.next()) {
    switch (message.field()) {
      case SparseField::kValues:
        values = read_tensor(message.message(), resolve);
        break;
      case SparseField::kIndices:
        indices = read_tensor(message.message(), resolve);
        break;
      case SparseField::kDims:
        message.append_integers(shape);
        break;
      default:
        break;
    }
  }
  if (!values || !indices) fail(kBad, "a sparse tensor lacks its values or its indices");
  try {
    check_shape(shape);
    auto load = [values, shape,
                 places = sparse_places(*indices, checked_count(values->shape), shape)] {
      return spread(values->load(), places, shape);
    };
    return std::make_shared<LazyTensor>(LazyTensor{values->name, values->dtype, shape, load});
  } catch (const Error& error) {
    fail_in_tensor(values->name, error);
  }
}

}  // namespace ingot::onnx
