// Walks protobuf messages in memory or in a file, reading only the parts that are asked for.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace ingot::onnx {

/// A run of a source's bytes.
struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

class Source {
 public:
  explicit Source(std::span<const std::byte> bytes);
  explicit Source(std::shared_ptr<const InputFile> file);

  std::uint64_t size() const { return size_; }
  /// Null for bytes in memory.
  const std::shared_ptr<const InputFile>& file() const { return file_; }
  /// Valid until the next call. The extent must lie inside the source.
  std::string_view view(Extent extent);

 private:
  std::shared_ptr<const InputFile> file_;
  std::uint64_t size_ = 0;
  std::vector<std::byte> buffer_;
  std::span<const std::byte> window_;
  std::uint64_t window_offset_ = 0;
};

/// A cursor over the fields of one message. Malformed bytes throw.
class Message {
 public:
  Message(Source& source, Extent extent);

  Source& source() const { return *source_; }
  /// Moves to the next field, if there is one.
  bool next();
  int field() const { return field_; }
  bool has_payload() const;

  std::int64_t integer() const;
  float real() const;
  Extent payload() const;
  std::string text() const;
  Message message() const { return {*source_, payload()}; }
  /// Repeated fields, packed or not.
  void append_integers(std::vector<std::int64_t>& values) const;
  void append_floats(std::vector<float>& values) const;
  /// The bytes of one fixed-width number, or of a packed run of them.
  Extent fixed_width(std::uint64_t width) const;

 private:
  std::uint64_t read_varint();
  void take(std::uint64_t size);
  [[noreturn]] void fail_malformed(std::string_view cause) const;

  Source* source_;
  std::uint64_t position_;
  std::uint64_t end_;
  std::uint64_t field_start_ = 0;
  int field_ = 0;
  int wire_type_ = 0;
  std::uint64_t varint_ = 0;
  Extent bytes_;
};

}  // namespace ingot::onnx
