#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <new>
#include <system_error>
#include <utility>

#include "base/fail.h"

namespace ingot {
namespace {

constexpr mode_t kNewFileMode = 0666;

[[noreturn]] void fail_on(const char* action, const std::string& path, int cause = errno) {
  fail(ErrorCode::kInvalidValue, "cannot {} '{}': {}", action, path,
       std::generic_category().message(cause));
}

void check_path(const char* action, const std::string& path) {
  if (path.empty()) fail(ErrorCode::kInvalidValue, "cannot {} a file: its path is empty", action);
  if (path.find('\0') != std::string::npos) {
    fail(ErrorCode::kInvalidValue, "cannot {} '{}...': the path holds a NUL byte", action,
         path.c_str());
  }
}

std::string follow_links(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> real(realpath(path.c_str(), nullptr), std::free);
  return real ? real.get() : path;
}

/// With a trailing slash.
std::string folder_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

/// Calls `create` with fresh names beside `target` until one is free. Empty on any other failure.
template <class Create>
std::string create_beside(const std::string& target, Create create) {
  static std::atomic<unsigned> counter = 0;
  while (true) {
    std::string name = fmt::format("{}.ingot-{}-{}.tmp", folder_of(target), getpid(), counter++);
    if (create(name.c_str())) return name;
    if (errno != EEXIST) return {};
  }
}

std::string link_to(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

/// A file with no name vanishes even if the process is killed. -1 where the system has none.
int open_unnamed(const std::string& folder) {
  const int descriptor = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kNewFileMode);
  if (descriptor < 0 || access(link_to(descriptor).c_str(), F_OK) == 0) return descriptor;
  close(descriptor);
  return -1;
}

std::int64_t modification_time(const struct stat& status) {
  // Only compared, so it may wrap.
  return static_cast<std::int64_t>(
      static_cast<std::uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000 + status.st_mtim.tv_nsec);
}

/// Repeats `transfer(done)`, a system call, until it has moved `count` bytes or reaches the end.
template <class Transfer>
std::size_t transfer_all(const char* action, const std::string& path, std::size_t count,
                         Transfer transfer) {
  std::size_t done = 0;
  while (done < count) {
    const ssize_t moved = transfer(done);
    if (moved == 0) break;
    if (moved < 0 && errno != EINTR) fail_on(action, path);
    if (moved > 0) done += moved;
  }
  return done;
}

}  // namespace

InputFile::InputFile(std::string path) : path_(std::move(path)) {
  check_path("open", path_);
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0) fail_on("open", path_);
  struct stat status{};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    fail(ErrorCode::kInvalidValue, "cannot read '{}': it is {}; expected a regular file", path_,
         S_ISDIR(status.st_mode) ? "a directory" : "a pipe or a device");
  }
  size_ = status.st_size;
  modified_ = modification_time(status);
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::check_range(std::uint64_t offset, std::uint64_t count) const {
  if (offset > size_ || count > size_ - offset) {
    fail(ErrorCode::kModelDeserializeFailed,
         "'{}' is truncated: it has {} bytes, and {} were expected at offset {}", path_, size_,
         count, offset);
  }
}

void InputFile::read(std::uint64_t offset, std::span<std::byte> destination) const {
  const std::size_t count = destination.size();
  check_range(offset, count);
  const std::size_t moved = transfer_all("read", path_, count, [&](std::size_t done) {
    return pread(descriptor_, &destination[done], count - done, static_cast<off_t>(offset + done));
  });
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) fail_on("read", path_);
  if (moved < count || status.st_size != size_ || modification_time(status) != modified_) {
    fail(ErrorCode::kModelDeserializeFailed, "'{}' has changed since it was opened", path_);
  }
}

std::vector<std::byte> InputFile::read(std::uint64_t offset, std::uint64_t count) const {
  check_range(offset, count);
  std::vector<std::byte> bytes;
  try {
    bytes.resize(count);
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::kMemAllocFailed, "out of host memory: cannot read {} bytes of '{}'", count,
         path_);
  }
  read(offset, bytes);
  return bytes;
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  check_path("write", path_);
  struct stat status{};
  const bool exists = stat(path_.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) fail_on("write", path_);
    return;
  }
  target_ = follow_links(path_);
  descriptor_ = open_unnamed(folder_of(target_));
  if (descriptor_ < 0) {
    temporary_ = create_beside(target_, [this](const char* name) {
      descriptor_ = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kNewFileMode);
      return descriptor_ >= 0;
    });
    if (temporary_.empty()) fail_on("write", path_);
  }
  if (exists) fchmod(descriptor_, status.st_mode & ACCESSPERMS);
}

OutputFile::~OutputFile() {
  close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::write(std::span<const std::byte> bytes) {
  const std::size_t moved = transfer_all("write", path_, bytes.size(), [&](std::size_t done) {
    return ::write(descriptor_, &bytes[done], bytes.size() - done);
  });
  if (moved < bytes.size()) fail_on("write", path_, ENOSPC);
  size_ += moved;
}

void OutputFile::write_at(std::uint64_t offset, std::span<const std::byte> bytes) {
  const std::size_t moved = transfer_all("write", path_, bytes.size(), [&](std::size_t done) {
    return pwrite(descriptor_, &bytes[done], bytes.size() - done,
                  static_cast<off_t>(offset + done));
  });
  if (moved < bytes.size()) fail_on("write", path_, ENOSPC);
}

void OutputFile::commit() {
  if (target_.empty()) return;
  // Some file systems report a full disk only here.
  if (fdatasync(descriptor_) != 0 && errno != EINVAL) fail_on("write", path_);
  if (temporary_.empty()) {
    const std::string link = link_to(descriptor_);
    temporary_ = create_beside(target_, [&](const char* name) {
      return linkat(AT_FDCWD, link.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
    if (temporary_.empty()) fail_on("write", path_);
  }
  if (rename(temporary_.c_str(), target_.c_str()) != 0) fail_on("write", path_);
  temporary_.clear();
  target_.clear();
}

void write_file(const std::string& path, std::span<const std::byte> bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace ingot
