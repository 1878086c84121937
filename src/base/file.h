// Reading and replacing files. Every failure is an Error that names the path and the cause.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace ingot {

/// A regular file, held open and never mapped, so that changing it cannot crash the process.
/// Safe from any thread.
class InputFile {
 public:
  explicit InputFile(std::string path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const std::string& path() const { return path_; }
  /// When it was opened.
  std::uint64_t size() const { return size_; }

  /// Fills all of `destination`, or throws. Also throws if the file's size or modification time has
  /// changed since it was opened; removing it, or renaming another over it, changes nothing.
  void read(std::uint64_t offset, std::span<std::byte> destination) const;
  /// Checks the range before it allocates.
  std::vector<std::byte> read(std::uint64_t offset, std::uint64_t count) const;
  std::vector<std::byte> read_all() const { return read(0, size_); }

 private:
  void check_range(std::uint64_t offset, std::uint64_t count) const;

  std::string path_;
  std::uint64_t size_ = 0;
  std::int64_t modified_ = 0;
  int descriptor_ = -1;
};

/// Replaces a file in one step at `commit`. Until then, and after any failure, the old file is
/// whole and no new one is left behind. A device or a pipe is written directly.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  /// Bytes appended so far.
  std::uint64_t size() const { return size_; }

  /// Appends, unbuffered.
  void write(std::span<const std::byte> bytes);
  /// Overwrites bytes that were appended earlier.
  void write_at(std::uint64_t offset, std::span<const std::byte> bytes);
  void commit();

 private:
  std::string path_;
  /// `path_` with links followed; empty when writing directly.
  std::string target_;
  /// Empty while the new file has no name.
  std::string temporary_;
  std::uint64_t size_ = 0;
  int descriptor_ = -1;
};

/// Atomically, as OutputFile does.
void write_file(const std::string& path, std::span<const std::byte> bytes);

}  // namespace ingot
