// NumPy's archive of named arrays: a zip of npy files.
#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <algorithm>
#include <array>
#include <memory>
#include <set>

#include "base/file.h"
#include "engine/guarded.h"
#include "engine/npy.h"
#include "engine/signature.h"
#include "ingot/arrays.h"

namespace ingot {
namespace {

constexpr std::string_view kSuffix = ".npy";
constexpr std::size_t kChunkSize = 1 << 20;

[[noreturn]] void refuse_damaged(const std::string& path) {
  fail(ErrorCode::kInvalidValue, "the npz file '{}' is truncated or damaged", path);
}

void check_is_archive(const std::string& path) {
  const InputFile file(path);
  std::array<char, 2> start = {};
  if (file.size() >= start.size()) file.read(0, std::as_writable_bytes(std::span(start)));
  if (start == std::array{'P', 'K'}) return;
  fail(ErrorCode::kInvalidValue, "'{}' is {}; expected named arrays, from numpy.savez", path,
       start == std::array{'\x93', 'N'} ? "an npy file with one unnamed array" : "not an npz file");
}

std::string entry_name(unzFile archive, const std::string& path) {
  std::string name(1 << 16, '\0');
  unz_file_info64 info;
  if (unzGetCurrentFileInfo64(archive, &info, name.data(), name.size(), nullptr, 0, nullptr, 0)) {
    refuse_damaged(path);
  }
  return name.substr(0, info.size_filename);
}

/// Grows with what is really there, whatever size the archive claims.
std::vector<std::byte> entry_bytes(unzFile archive, const std::string& path) {
  if (unzOpenCurrentFile(archive) != UNZ_OK) refuse_damaged(path);
  std::vector<std::byte> bytes;
  for (int count = 1; count > 0;) {
    const std::size_t size = bytes.size();
    const std::size_t wanted = std::clamp<std::size_t>(size, 4096, kChunkSize);
    bytes.resize(size + wanted);
    count = unzReadCurrentFile(archive, bytes.data() + size, wanted);
    if (count < 0) refuse_damaged(path);
    bytes.resize(size + count);
  }
  if (unzCloseCurrentFile(archive) != UNZ_OK) refuse_damaged(path);  // checks the CRC
  return bytes;
}

NamedTensors read_archive(const std::string& path) {
  check_is_archive(path);
  const std::unique_ptr<void, decltype(&unzClose)> archive(unzOpen64(path.c_str()), unzClose);
  unz_global_info64 info;
  if (!archive || unzGetGlobalInfo64(archive.get(), &info) != UNZ_OK) refuse_damaged(path);
  NamedTensors arrays;
  for (ZPOS64_T i = 0; i < info.number_entry; ++i) {
    if (i > 0 && unzGoToNextFile(archive.get()) != UNZ_OK) refuse_damaged(path);
    std::string name = entry_name(archive.get(), path);
    if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
    const std::string label = fmt::format("'{}' in '{}'", name, path);
    arrays.push_back({name, engine::decode_npy(entry_bytes(archive.get(), path), label)});
  }
  return arrays;
}

/// Where minizip writes, so that the real file can be replaced in one step.
struct MemoryFile {
  std::string bytes;
  std::size_t position = 0;

  zlib_filefunc64_def functions() {
    return {
        .zopen64_file = [](void* self, const void*, int) { return self; },
        .zwrite_file = [](void* self, void*, const void* data, uLong size) noexcept -> uLong {
          return static_cast<MemoryFile*>(self)->write(static_cast<const char*>(data), size);
        },
        .ztell64_file = [](void* self, void*) -> ZPOS64_T {
          return static_cast<MemoryFile*>(self)->position;
        },
        .zseek64_file =
            [](void* self, void*, ZPOS64_T offset, int origin) {
              static_cast<MemoryFile*>(self)->seek(offset, origin);
              return 0L;
            },
        .zclose_file = [](void*, void*) { return 0; },
        .zerror_file = [](void*, void*) { return 0; },
        .opaque = this,
    };
  }

  std::size_t write(const char* data, std::size_t size) try {
    bytes.replace(position, size, data, size);
    position += size;
    return size;
  } catch (const std::bad_alloc&) {
    return 0;
  }

  void seek(std::size_t offset, int origin) {
    if (origin == ZLIB_FILEFUNC_SEEK_SET) position = 0;
    if (origin == ZLIB_FILEFUNC_SEEK_END) position = bytes.size();
    position += offset;
  }
};

bool add_entry(zipFile archive, const std::string& name, const std::string& bytes) {
  constexpr uLong kUtf8Name = 1 << 11;
  constexpr std::size_t kLongestName = 0xFFFF;
  const zip_fileinfo info{.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
  const bool large = bytes.size() >= 0xFFFFFFFF;
  bool ok = name.size() <= kLongestName &&
            zipOpenNewFileInZip4_64(archive, name.c_str(), &info, nullptr, 0, nullptr, 0, nullptr,
                                    /*method=*/0, 0, 0, 0, 0, 0, nullptr, 0, 0, kUtf8Name,
                                    large) == ZIP_OK;
  for (std::size_t i = 0; ok && i < bytes.size(); i += kChunkSize) {
    ok = zipWriteInFileInZip(archive, &bytes[i], std::min(kChunkSize, bytes.size() - i)) == ZIP_OK;
  }
  return ok && zipCloseFileInZip(archive) == ZIP_OK;
}

void write_archive(const std::string& path, const NamedTensors& arrays) {
  MemoryFile file;
  zlib_filefunc64_def functions = file.functions();
  const auto close = [](void* archive) { return zipClose(archive, nullptr); };
  std::unique_ptr<void, decltype(close)> archive(
      zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &functions));
  std::set<std::string> written;
  for (const NamedTensor& array : arrays) {
    if (!written.insert(array.name).second) continue;  // a model may list an output twice
    if (!engine::is_dense(array) || !add_entry(archive.get(), array.name + std::string(kSuffix),
                                               engine::encode_npy(to_host(array.tensor)))) {
      fail(ErrorCode::kInvalidValue, "cannot add the array '{}' to '{}'", array.name, path);
    }
  }
  if (close(archive.release()) != ZIP_OK) throw std::bad_alloc();
  write_file(path, std::as_bytes(std::span(file.bytes)));
}

}  // namespace

NamedTensors read_npz(const std::string& path) {
  return engine::guarded([&] { return read_archive(path); });
}

void write_npz(const std::string& path, const NamedTensors& arrays) {
  engine::guarded([&] { write_archive(path, arrays); });
}

}  // namespace ingot
