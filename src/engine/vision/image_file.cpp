// Reads PNG and JPEG files, turned upright.
#include <algorithm>
#include <climits>
#include <string_view>

#include "base/elements.h"
#include "base/file.h"
#include "engine/guarded.h"
#include "ingot/images.h"

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#include <stb/stb_image.h>

namespace ingot {
namespace {

using namespace std::string_view_literals;

constexpr ErrorCode kInvalid = ErrorCode::kInvalidValue;
constexpr std::int64_t kMostPixels = 1 << 28;
constexpr std::string_view kJpeg = "\xFF\xD8\xFF";
constexpr std::string_view kPng = "\x89PNG\r\n\x1A\n";

/// Empty past the end.
std::string_view part(std::string_view bytes, std::size_t offset, std::size_t count) {
  return bytes.substr(std::min(offset, bytes.size()), count);
}

std::size_t number(std::string_view bytes, bool big_endian = true) {
  std::size_t value = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    value = value << 8 | static_cast<unsigned char>(bytes[big_endian ? i : bytes.size() - 1 - i]);
  }
  return value;
}

std::string_view exif_of_jpeg(std::string_view file) {
  constexpr std::string_view kHeader = "Exif\0\0"sv;
  constexpr std::string_view kStartOfScan = "\xDA";
  std::size_t at = 2;
  while (part(file, at, 1) == "\xFF" && part(file, at + 1, 1) != kStartOfScan) {
    if (part(file, at + 1, 1) == "\xFF") {
      ++at;
      continue;
    }
    const std::size_t length = number(part(file, at + 2, 2));
    const std::string_view body = part(part(file, at + 2, length), 2, length);
    if (part(file, at + 1, 1) == "\xE1" && body.starts_with(kHeader))
      return body.substr(kHeader.size());
    at += 2 + length;
  }
  return {};
}

std::string_view exif_of_png(std::string_view file) {
  // A chunk is a length, a type, the data and a checksum.
  for (std::size_t at = kPng.size(); at < file.size(); at += 12 + number(part(file, at, 4))) {
    if (part(file, at + 4, 4) == "eXIf") return part(file, at + 8, number(part(file, at, 4)));
  }
  return {};
}

/// From 1, which is upright, to 8.
std::size_t orientation_in(std::string_view tiff) {
  constexpr std::size_t kOrientationTag = 0x112;
  constexpr std::size_t kEntryBytes = 12;
  const auto read = [&](std::size_t offset, std::size_t count) {
    return number(part(tiff, offset, count), tiff.starts_with("MM"));
  };
  const std::size_t directory = read(4, 4);
  for (std::size_t i = 0; i < read(directory, 2); ++i) {
    const std::size_t entry = directory + 2 + i * kEntryBytes;
    if (read(entry, 2) == kOrientationTag) return read(entry + 8, 2);
  }
  return 1;
}

Tensor upright(const Tensor& pixels, std::size_t orientation) {
  if (orientation < 2 || orientation > 8) return pixels;
  StridedTensor view = strided(pixels);
  if (orientation >= 5) {
    std::swap(view.shape[0], view.shape[1]);
    std::swap(view.strides[0], view.strides[1]);
  }
  std::byte* first = bytes_of(pixels);
  const auto flip = [&](int axis) {
    first += (view.shape[axis] - 1) * view.strides[axis];
    view.strides[axis] = -view.strides[axis];
  };
  const std::size_t flips = (orientation - 1) % 4;
  if (flips == 1 || flips == 2) flip(1);
  if (flips >= 2) flip(0);
  view.memory = {pixels.memory(), first};
  return densify(view);
}

Tensor decode(const std::string& path, std::string_view file) {
  const auto* bytes = reinterpret_cast<const stbi_uc*>(file.data());
  const auto size = static_cast<int>(file.size());
  int width = 0;
  int height = 0;
  if (stbi_info_from_memory(bytes, size, &width, &height, nullptr) != 0 &&
      std::int64_t{width} * height > kMostPixels) {
    fail(kInvalid, "'{}' is {} by {} pixels; the limit is {} in all", path, width, height,
         kMostPixels);
  }
  const std::shared_ptr<void> pixels(
      stbi_load_from_memory(bytes, size, &width, &height, nullptr, 3), stbi_image_free);
  if (!pixels) {
    const char* reason = stbi_failure_reason();
    fail(kInvalid, "the image '{}' is damaged or cut short ({})", path, reason ? reason : "");
  }
  return {DType::kUint8, {height, width, 3}, pixels, Device()};
}

}  // namespace

bool is_image_file(const std::string& path) {
  const InputFile file(path);
  const std::vector<std::byte> start =
      file.read(0, std::min<std::uint64_t>(file.size(), kPng.size()));
  const std::string_view text(reinterpret_cast<const char*>(start.data()), start.size());
  return text.starts_with(kJpeg) || text.starts_with(kPng);
}

Tensor read_image(const std::string& path) {
  return engine::guarded([&] {
    if (!is_image_file(path)) fail(kInvalid, "'{}' is neither a PNG nor a JPEG file", path);
    const InputFile input(path);
    if (input.size() > INT_MAX) fail(kInvalid, "the image '{}' is over the limit of 2 GB", path);
    const std::vector<std::byte> bytes = input.read_all();
    const std::string_view file(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return upright(decode(path, file),
                   orientation_in(file.starts_with(kPng) ? exif_of_png(file) : exif_of_jpeg(file)));
  });
}

}  // namespace ingot
