#include "engine/sections.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <bit>
#include <utility>

#include "base/fail.h"
#include "ingot/engine.h"

namespace ingot {
namespace {

using Magic = std::array<char, 8>;
constexpr Magic kMagic = {'\x89', 'I', 'N', 'G', 'O', 'T', '\r', '\n'};
constexpr std::uint64_t kFormatVersion = 1;

struct Header {
  Magic magic = kMagic;
  std::uint64_t version = kFormatVersion;
};

struct Trailer {
  std::uint64_t section_count = 0;
  std::uint64_t table_checksum = 0;
};

static_assert(std::endian::native == std::endian::little);
static_assert(sizeof(Header) == 16 && sizeof(engine::Section) == 24 && sizeof(Trailer) == 16);

template <class T>
T read_at(const InputFile& file, std::uint64_t offset) {
  T value;
  file.read(offset, std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

std::uint64_t checksum(std::span<const std::byte> bytes, std::uint64_t seed = 0) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

bool has_magic(const InputFile& file) {
  return file.size() >= sizeof(Magic) && read_at<Magic>(file, 0) == kMagic;
}

}  // namespace

bool is_engine_file(const std::string& path) { return has_magic(InputFile(path)); }

namespace engine {

SectionWriter::SectionWriter(std::string path) : file_(std::move(path)) {
  const Header header;
  file_.write(std::as_bytes(std::span(&header, 1)));
}

std::size_t SectionWriter::add(Tag tag, std::span<const std::byte> bytes, std::uint32_t flags) {
  file_.write(bytes);
  sections_.push_back({tag, flags, bytes.size(), checksum(bytes)});
  return sections_.size() - 1;
}

void SectionWriter::commit() {
  const auto table = std::as_bytes(std::span(sections_));
  const Trailer trailer{sections_.size(), checksum(table, kFormatVersion)};
  file_.write(table);
  file_.write(std::as_bytes(std::span(&trailer, 1)));
  file_.commit();
}

SectionReader::SectionReader(std::string path) : file_(std::move(path)) {
  if (file_.size() == 0) {
    fail(ErrorCode::kModelDeserializeFailed, "'{}' is empty; expected an engine file",
         file_.path());
  }
  if (!has_magic(file_)) {
    fail(ErrorCode::kModelDeserializeFailed,
         "'{}' is not an Ingot engine file: it lacks the signature. An ONNX model is opened with "
         "build, and another runtime's engine must be rebuilt from its model",
         file_.path());
  }
  if (file_.size() < sizeof(Header) + sizeof(Trailer)) refuse("it ends within its header");
  if (const auto header = read_at<Header>(file_, 0); header.version != kFormatVersion) {
    fail(ErrorCode::kModelDeserializeFailed,
         "'{}' has engine format version {}, and this release reads up to version {}: the file is "
         "damaged, or needs a newer Ingot",
         file_.path(), header.version, kFormatVersion);
  }
  read_table();
}

void SectionReader::read_table() {
  const std::uint64_t table_end = file_.size() - sizeof(Trailer);
  const auto trailer = read_at<Trailer>(file_, table_end);
  if (trailer.section_count > (table_end - sizeof(Header)) / sizeof(Section)) {
    refuse("it does not end with a table of sections");
  }
  sections_.resize(trailer.section_count);
  const auto table = std::as_writable_bytes(std::span(sections_));
  const std::uint64_t table_start = table_end - table.size();
  file_.read(table_start, table);
  if (checksum(table, kFormatVersion) != trailer.table_checksum) {
    refuse("its table of sections fails its checksum");
  }

  std::uint64_t offset = sizeof(Header);
  for (const Section& section : sections_) {
    if (section.size > table_start - offset) refuse("its sections need more bytes than it has");
    offsets_.push_back(std::exchange(offset, offset + section.size));
  }
  if (offset != table_start) refuse("it has bytes that belong to no section");
  checked_ = std::vector<std::atomic<bool>>(sections_.size());
}

void SectionReader::read(std::size_t index, std::span<std::byte> destination) const {
  file_.read(offsets_.at(index), destination);
  if (checksum(destination) != sections_[index].checksum) {
    if (checked_[index]) {
      fail(ErrorCode::kModelDeserializeFailed,
           "'{}' has been overwritten since it was loaded, and its weights are needed again",
           path());
    }
    refuse(fmt::format("section {} fails its checksum", index));
  }
  checked_[index] = true;
}

std::string SectionReader::read(std::size_t index) const {
  std::string bytes(sections_.at(index).size, '\0');
  read(index, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

void SectionReader::check_unread() const {
  for (std::size_t index = 0; index < sections_.size(); ++index) {
    if (!checked_[index]) read(index);
  }
}

void SectionReader::refuse(const std::string& damage) const {
  fail(ErrorCode::kModelDeserializeFailed, "the engine file '{}' is truncated or damaged: {}",
       path(), damage);
}

}  // namespace engine
}  // namespace ingot
