#include "engine/npy.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <numeric>
#include <utility>

#include "base/checked.h"
#include "base/elements.h"
#include "base/file.h"
#include "engine/guarded.h"
#include "engine/text.h"
#include "ingot/arrays.h"

namespace ingot::engine {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kMostAxes = 64;

struct TypeCode {
  std::string_view code;
  DType dtype;
};
constexpr std::array<TypeCode, 12> kTypeCodes = {{
    {"f2", DType::kFloat16},
    {"f4", DType::kFloat32},
    {"f8", DType::kFloat64},
    {"i1", DType::kInt8},
    {"i2", DType::kInt16},
    {"i4", DType::kInt32},
    {"i8", DType::kInt64},
    {"u1", DType::kUint8},
    {"u2", DType::kUint16},
    {"u4", DType::kUint32},
    {"u8", DType::kUint64},
    {"b1", DType::kBool},
}};

std::string_view trim(std::string_view text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
  return text.substr(0, text.find_last_not_of(characters) + 1);
}

class NpyDecoder {
 public:
  NpyDecoder(std::string_view bytes, const std::string& label) : rest_(bytes), label_(label) {}

  Tensor decode() {
    read_header();
    std::vector<std::int64_t> shape = read_shape();
    if (!field("fortran_order").starts_with("True")) return read_elements(shape);
    std::ranges::reverse(shape);
    std::vector<int> reversed_axes(shape.size());
    std::iota(reversed_axes.rbegin(), reversed_axes.rend(), 0);
    return transposed(read_elements(shape), reversed_axes);
  }

 private:
  [[noreturn]] void refuse(const std::string& fault) const {
    fail(ErrorCode::kInvalidValue, "{} {}", label_, fault);
  }

  std::string_view take(std::size_t count) {
    if (count > rest_.size()) {
      refuse(fmt::format("is truncated: it lacks {} bytes", count - rest_.size()));
    }
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  void read_header() {
    if (rest_.starts_with("PK")) refuse("is an npz archive; expected one array, from numpy.save");
    if (!rest_.starts_with(kMagic)) refuse("is not an npy file; expected what numpy.save writes");
    take(kMagic.size());
    const int version = static_cast<unsigned char>(take(2)[0]);
    if (version < 1 || version > 3) {
      refuse(fmt::format("has npy version {}; expected 1 to 3", version));
    }
    std::uint32_t size = 0;
    const std::string_view size_bytes = take(version == 1 ? 2 : 4);
    std::memcpy(&size, size_bytes.data(), size_bytes.size());
    header_ = take(size);
  }

  /// The header is a Python dict. Returns its text from this key's value on.
  std::string_view field(std::string_view key) const {
    const std::size_t colon = header_.find(':', header_.find(key));
    if (colon == std::string_view::npos) refuse(fmt::format("has no '{}' in its header", key));
    return trim(header_.substr(colon + 1), " ");
  }

  std::vector<std::int64_t> read_shape() const {
    const std::string_view text = field("shape");
    const std::string_view sizes = trim(text.substr(0, text.find(')')), "(, ");
    std::vector<std::int64_t> shape;
    if (sizes.empty()) return shape;
    for (const std::string_view part : split(sizes, ',')) {
      const auto size = parse_size(trim(part, " L"));  // Python 2 wrote "3L"
      if (!size || shape.size() == kMostAxes) refuse("has an unreadable shape in its header");
      shape.push_back(*size);
    }
    return shape;
  }

  Tensor read_elements(const std::vector<std::int64_t>& shape) {
    const std::string_view text = field("descr");
    if (text.starts_with('[')) refuse("holds records; expected an array of numbers");
    const std::string_view type = trim(text.substr(0, text.find_first_of(",}")), "'\" ");
    const std::string_view code = trim(type, "<>|=");
    const bool swapped = type.starts_with('>');
    if (code == "O") refuse("holds pickled Python objects; expected an array of numbers or text");
    if (code.starts_with('U')) {
      // With no width, a few bytes could ask for any number of strings. NumPy writes at least 1.
      const auto width = parse_size(code.substr(1));
      if (width > 0) return read_text(shape, *width, swapped);
    }
    const auto* known = std::ranges::find(kTypeCodes, code, &TypeCode::code);
    if (known == kTypeCodes.end()) {
      refuse(fmt::format("has elements of type '{}'; expected floats, integers, bools or text",
                         type.substr(0, 20)));
    }
    return read_numbers(known->dtype, shape, swapped);
  }

  Tensor read_numbers(DType dtype, const std::vector<std::int64_t>& shape, bool swapped) {
    const std::size_t width = size_of(dtype);
    const std::string_view data = take(checked_mul(checked_count(shape), width));
    Tensor tensor(dtype, shape, std::as_bytes(std::span(data)));
    std::byte* first = bytes_of(tensor);
    for (std::size_t i = 0; swapped && i < data.size(); i += width) {
      std::reverse(first + i, first + i + width);
    }
    if (dtype == DType::kBool) {
      for (std::uint8_t& value : elements<std::uint8_t>(tensor)) value = value != 0;
    }
    return tensor;
  }

  /// Each element is `width` code points, padded with zeros.
  Tensor read_text(const std::vector<std::int64_t>& shape, std::int64_t width, bool swapped) try {
    const Tensor points = read_numbers(DType::kUint32, {checked_count(shape), width}, swapped);
    const char32_t* next = elements<char32_t>(points).data();
    Tensor tensor(DType::kString, shape);
    for (std::string& text : elements<std::string>(tensor)) {
      const std::u32string_view padded(std::exchange(next, next + width), width);
      text = std::filesystem::path(padded.substr(0, padded.find_last_not_of(U'\0') + 1)).string();
    }
    return tensor;
  } catch (const std::filesystem::filesystem_error&) {
    refuse("holds text that is not Unicode");
  }

  std::string_view rest_;
  std::string_view header_;
  const std::string& label_;
};

std::string make_header(const std::string& type, const std::vector<std::int64_t>& shape) {
  constexpr std::int64_t kAlignment = 64;
  constexpr std::int64_t kPrefixSize = 10;
  std::string sizes;
  for (const std::int64_t size : shape) sizes += fmt::format("{},", size);
  std::string dict =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}", type, sizes);
  dict.resize(round_up(kPrefixSize + std::ssize(dict) + 1, kAlignment) - kPrefixSize, ' ');
  dict.back() = '\n';
  const std::array<char, 4> version_and_size = {1, 0, static_cast<char>(dict.size() & 0xFF),
                                                static_cast<char>(dict.size() >> 8)};
  return std::string(kMagic).append(version_and_size.begin(), version_and_size.end()) + dict;
}

std::string encode_text(const Tensor& tensor) {
  std::vector<std::u32string> texts;
  std::size_t width = 1;
  for (const std::string& text : elements<std::string>(tensor)) {
    const std::filesystem::path decoder(std::u8string(text.begin(), text.end()));
    width = std::max(width, texts.emplace_back(decoder.u32string()).size());
  }
  std::string bytes = make_header(fmt::format("U{}", width), tensor.shape());
  for (std::u32string& text : texts) {
    text.resize(width);
    bytes.append(reinterpret_cast<const char*>(text.data()), width * sizeof(char32_t));
  }
  return bytes;
}

}  // namespace

Tensor decode_npy(std::span<const std::byte> bytes, const std::string& label) {
  return NpyDecoder({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, label).decode();
}

std::string encode_npy(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::kString) return encode_text(tensor);
  const auto* known = std::ranges::find(kTypeCodes, dtype, &TypeCode::dtype);
  if (known == kTypeCodes.end()) {
    const DType integer = is_signed(dtype) ? DType::kInt8 : DType::kUint8;
    return encode_npy(convert(tensor, is_float(dtype) ? DType::kFloat32 : integer));
  }
  return make_header(std::string(known->code), tensor.shape())
      .append(reinterpret_cast<const char*>(bytes_of(tensor)), tensor.byte_size());
}

}  // namespace ingot::engine

ingot::Tensor ingot::read_npy(const std::string& path) {
  return engine::guarded(
      [&] { return engine::decode_npy(InputFile(path).read_all(), fmt::format("'{}'", path)); });
}
