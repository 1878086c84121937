#include "onnx/wire.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <protozero/varint.hpp>

#include "base/fail.h"

namespace ingot::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX's numbers are copied as they are");

enum WireType : std::uint8_t { kVarint = 0, kFixed64 = 1, kPayload = 2, kFixed32 = 5 };

constexpr std::uint64_t kWindowBytes = 16 << 10;
constexpr std::uint64_t kMaxFieldNumber = (1 << 29) - 1;

}  // namespace

Source::Source(std::span<const std::byte> bytes) : size_(bytes.size()), window_(bytes) {}

Source::Source(std::shared_ptr<const InputFile> file)
    : file_(std::move(file)), size_(file_->size()) {}

std::string_view Source::view(Extent extent) {
  if (extent.offset < window_offset_ ||
      extent.offset + extent.size > window_offset_ + window_.size()) {
    const std::uint64_t ahead = std::min(kWindowBytes, size_ - extent.offset);
    buffer_ = file_->read(extent.offset, std::max(extent.size, ahead));
    window_ = buffer_;
    window_offset_ = extent.offset;
  }
  return {reinterpret_cast<const char*>(window_.data()) + (extent.offset - window_offset_),
          extent.size};
}

Message::Message(Source& source, Extent extent)
    : source_(&source), position_(extent.offset), end_(extent.offset + extent.size) {}

void Message::fail_malformed(std::string_view cause) const {
  fail(ErrorCode::kModelDeserializeFailed, "it is damaged, or not ONNX: {} at byte {}", cause,
       field_start_);
}

void Message::take(std::uint64_t size) {
  if (size > end_ - position_) {
    if (end_ != source_->size()) fail_malformed("a field runs past the end of its message");
    fail(ErrorCode::kModelDeserializeFailed,
         "it is truncated: it has {} bytes, but the field at byte {} needs {} more", end_,
         field_start_, size - (end_ - position_));
  }
  bytes_ = {position_, size};
  position_ += size;
}

std::uint64_t Message::read_varint() {
  const std::uint64_t size =
      std::min<std::uint64_t>(protozero::max_varint_length, end_ - position_);
  const std::string_view bytes = source_->view({position_, size});
  const char* cursor = bytes.data();
  std::uint64_t value = 0;
  try {
    value = protozero::decode_varint(&cursor, cursor + size);
  } catch (const protozero::end_of_buffer_exception&) {
    take(size + 1);
  } catch (const protozero::varint_too_long_exception&) {
    fail_malformed("a number is too long");
  }
  position_ += cursor - bytes.data();
  return value;
}

bool Message::next() {
  if (position_ == end_) return false;
  field_start_ = position_;
  const std::uint64_t tag = read_varint();
  if (tag >> 3 == 0 || tag >> 3 > kMaxFieldNumber) fail_malformed("a field has an invalid number");
  field_ = static_cast<int>(tag >> 3);
  wire_type_ = static_cast<int>(tag & 7);
  switch (wire_type_) {
    case kVarint:
      varint_ = read_varint();
      break;
    case kFixed64:
      take(8);
      break;
    case kPayload:
      take(read_varint());
      break;
    case kFixed32:
      take(4);
      break;
    default:
      fail_malformed("a field has an invalid encoding");
  }
  return true;
}

bool Message::has_payload() const { return wire_type_ == kPayload; }

std::int64_t Message::integer() const {
  if (wire_type_ != kVarint) fail_malformed("expected an integer");
  return static_cast<std::int64_t>(varint_);
}

float Message::real() const {
  if (wire_type_ != kFixed32) fail_malformed("expected a float");
  float value = 0;
  std::memcpy(&value, source_->view(bytes_).data(), sizeof value);
  return value;
}

Extent Message::payload() const {
  if (!has_payload()) fail_malformed("expected a string or a message");
  return bytes_;
}

std::string Message::text() const { return std::string(source_->view(payload())); }

Extent Message::fixed_width(std::uint64_t width) const {
  if (wire_type_ == kVarint || bytes_.size % width != 0) fail_malformed("expected floats");
  return bytes_;
}

void Message::append_integers(std::vector<std::int64_t>& values) const {
  if (!has_payload()) return values.push_back(integer());
  Message packed = message();
  packed.field_start_ = field_start_;
  while (packed.position_ != packed.end_) {
    values.push_back(static_cast<std::int64_t>(packed.read_varint()));
  }
}

void Message::append_floats(std::vector<float>& values) const {
  const std::string_view bytes = source_->view(fixed_width(sizeof(float)));
  const std::size_t start = values.size();
  values.resize(start + bytes.size() / sizeof(float));
  std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(values.data() + start));
}

}  // namespace ingot::onnx
