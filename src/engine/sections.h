// The container of an engine file: tagged sections, every byte under a checksum. The layout is in
// docs/engine-file.md.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"

namespace ingot::engine {

using Tag = std::array<char, 4>;

/// An entry of the table, as stored.
struct Section {
  /// A reader that does not know the tag may ignore the section.
  static constexpr std::uint32_t kIgnorable = 1;

  Tag tag = {};
  std::uint32_t flags = 0;
  std::uint64_t size = 0;
  std::uint64_t checksum = 0;
};

class SectionWriter {
 public:
  explicit SectionWriter(std::string path);

  /// Returns the section's index.
  std::size_t add(Tag tag, std::span<const std::byte> bytes, std::uint32_t flags = 0);
  void commit();

 private:
  OutputFile file_;
  std::vector<Section> sections_;
};

/// Safe from any thread.
class SectionReader {
 public:
  explicit SectionReader(std::string path);

  const std::string& path() const { return file_.path(); }
  const std::vector<Section>& sections() const { return sections_; }

  /// Checks the checksum on every read, since the file may have been overwritten.
  void read(std::size_t index, std::span<std::byte> destination) const;
  std::string read(std::size_t index) const;
  /// Checks the sections that nothing has read, so that no damage goes unnoticed.
  void check_unread() const;

  /// Throws: the file is damaged in this way.
  [[noreturn]] void refuse(const std::string& damage) const;

 private:
  void read_table();

  InputFile file_;
  std::vector<Section> sections_;
  std::vector<std::uint64_t> offsets_;
  mutable std::vector<std::atomic<bool>> checked_;
};

}  // namespace ingot::engine
