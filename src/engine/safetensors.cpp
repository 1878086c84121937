#include "engine/safetensors.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "engine/guarded.h"
#include "ingot/arrays.h"
#include "onnx/model.h"
#include "onnx/raw_data.h"

namespace ingot {
namespace engine {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t kLengthBytes = 8;
/// The format's own limit.
constexpr std::uint64_t kLongestHeader = 100'000'000;
/// The header, a tensor's entry, and its lists.
constexpr int kDeepestValue = 3;

[[noreturn]] void refuse(const InputFile& file, const std::string& damage) {
  fail(ErrorCode::kInvalidValue, "the safetensors file '{}' is truncated or damaged: {}",
       file.path(), damage);
}

std::uint64_t header_length(const InputFile& file) {
  std::uint64_t length = 0;
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  return length;
}

Json read_header(const InputFile& file) {
  const std::uint64_t length = header_length(file);
  if (length > file.size() - kLengthBytes) refuse(file, "it ends within its header");
  const std::vector<std::byte> bytes = file.read(kLengthBytes, length);
  const char* text = reinterpret_cast<const char*>(bytes.data());
  // The parser's own callback could count the depth, but takes quadratic time.
  int depth = 0;
  bool is_quoted = false;
  for (std::uint64_t i = 0; i < length; ++i) {
    if (text[i] == '\\')
      ++i;
    else if (text[i] == '"')
      is_quoted = !is_quoted;
    else if (!is_quoted)
      depth += (text[i] == '[' || text[i] == '{') - (text[i] == ']' || text[i] == '}');
    if (depth > kDeepestValue) refuse(file, "its header is nested too deeply");
  }
  Json header = Json::parse(text, text + length, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) refuse(file, "its header is not a JSON object");
  return header;
}

DType dtype_named(const std::string& name, const std::string& tensor) {
  using enum DType;
  static const std::map<std::string_view, DType> kTypes = {{"BOOL", kBool},
                                                           {"U8", kUint8},
                                                           {"I8", kInt8},
                                                           {"U16", kUint16},
                                                           {"I16", kInt16},
                                                           {"U32", kUint32},
                                                           {"I32", kInt32},
                                                           {"U64", kUint64},
                                                           {"I64", kInt64},
                                                           {"F16", kFloat16},
                                                           {"BF16", kBfloat16},
                                                           {"F32", kFloat32},
                                                           {"F64", kFloat64},
                                                           {"F8_E4M3", kFloat8E4m3fn},
                                                           {"F8_E5M2", kFloat8E5m2},
                                                           {"F8_E8M0", kFloat8E8m0fnu}};
  const auto found = kTypes.find(name);
  if (found == kTypes.end()) {
    fail(ErrorCode::kInvalidValue, "the tensor '{}' has the safetensors type {}, which Ingot lacks",
         tensor, name);
  }
  return found->second;
}

/// Nothing unless the entry has a list of sizes there.
std::optional<std::vector<std::int64_t>> sizes_in(const Json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) return std::nullopt;
  std::vector<std::int64_t> sizes;
  for (const Json& size : *list) {
    if (!size.is_number_unsigned() || size.get<std::int64_t>() < 0) return std::nullopt;
    sizes.push_back(size.get<std::int64_t>());
  }
  return sizes;
}

}  // namespace

bool is_safetensors(const InputFile& file) {
  return file.size() > kLengthBytes && header_length(file) <= kLongestHeader &&
         file.read(kLengthBytes, 1)[0] == std::byte{'{'};
}

std::vector<LazyTensor> open_safetensors(const std::shared_ptr<const InputFile>& file) {
  if (!is_safetensors(*file)) {
    fail(ErrorCode::kInvalidValue, "'{}' is not a safetensors file", file->path());
  }
  const Json header = read_header(*file);
  const std::uint64_t start = kLengthBytes + header_length(*file);
  std::uint64_t unclaimed = file->size() - start;
  std::vector<LazyTensor> tensors;
  for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
    if (name == "__metadata__") continue;
    const auto shape = sizes_in(entry, "shape");
    const auto range = sizes_in(entry, "data_offsets");
    const auto type = entry.find("dtype");
    if (!shape || std::ssize(*shape) > onnx::kMaxRank || !range || range->size() != 2 ||
        type == entry.end() || !type->is_string()) {
      refuse(*file, fmt::format("'{}' lacks a valid dtype, shape or data_offsets", name));
    }
    LazyTensor tensor{name, dtype_named(type->get<std::string>(), name), *shape};
    const std::uint64_t size = onnx::raw_size(tensor);
    if (range->back() < range->front() || range->back() - range->front() != size) {
      refuse(*file, fmt::format("'{}' needs {} bytes, but has the offsets {}", name, size,
                                to_text(*range)));
    }
    if (range->back() > file->size() - start || size > unclaimed) {
      refuse(*file, fmt::format("it has no bytes left for '{}'", name));
    }
    unclaimed -= size;
    tensor.load = onnx::raw_data_loader(tensor, file, start + range->front(), true);
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

}  // namespace engine

NamedTensors read_safetensors(const std::string& path) {
  return engine::guarded([&] {
    NamedTensors arrays;
    for (const LazyTensor& tensor : engine::open_safetensors(std::make_shared<InputFile>(path))) {
      arrays.push_back({tensor.name, tensor.load()});
    }
    return arrays;
  });
}

}  // namespace ingot
