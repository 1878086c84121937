#include "onnx/external_data.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/fail.h"
#include "onnx/raw_data.h"

namespace ingot::onnx {
namespace {

namespace fs = std::filesystem;

constexpr ErrorCode kBad = ErrorCode::kModelDeserializeFailed;
/// A model may have a file for each tensor, and a process has few descriptors. The data of any
/// further files is read at once.
constexpr std::size_t kMaxOpenFiles = 256;

bool is_inside(const fs::path& path, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, path).in1 == folder.end();
}

class ExternalFiles {
 public:
  explicit ExternalFiles(const fs::path& model) {
    std::error_code ignored;  // An empty path then admits nothing.
    folder_ = fs::canonical(model.has_parent_path() ? model.parent_path() : ".", ignored);
    linked_folder_ = fs::canonical(model, ignored).parent_path();
  }

  std::function<Tensor()> operator()(const LazyTensor& header, const ExternalData& where) {
    const auto held = files_.find(where.location);
    const auto file = held != files_.end()
                          ? held->second
                          : std::make_shared<const InputFile>(locate(where.location).string());
    if (files_.size() < kMaxOpenFiles) files_.emplace(where.location, file);

    const std::uint64_t size = raw_size(header);
    if (where.length.value_or(size) != size) {
      fail(kBad, "its external data has a length of {} bytes, but {} {} needs {}", *where.length,
           name_of(header.dtype), to_text(header.shape), size);
    }
    if (where.offset > file->size() || size > file->size() - where.offset) {
      fail(kBad,
           "the external data file '{}' is too short: it has {} bytes, expected {} from byte {}",
           where.location, file->size(), size, where.offset);
    }
    return raw_data_loader(header, file, where.offset, files_.contains(where.location));
  }

 private:
  fs::path locate(const std::string& location) const {
    const fs::path relative = fs::path(location).lexically_normal();
    if (relative.empty() || location.find('\0') != std::string::npos) {
      fail(kBad, "its external data has no valid location");
    }
    if (relative.is_absolute() || *relative.begin() == "..") {
      fail(kBad, "its external data is at '{}', expected a relative path inside the model's folder",
           location);
    }
    std::error_code error;
    fs::path target = fs::canonical(folder_ / relative, error);
    if (error) {
      fail(kBad, "cannot open the external data file '{}', which belongs beside the model: {}",
           location, error.message());
    }
    if (!is_inside(target, folder_) && !is_inside(target, linked_folder_)) {
      fail(kBad, "the external data file '{}' is a link that leads outside the model's folder",
           location);
    }
    return target;
  }

  fs::path folder_;
  /// Where the model really is: in the Hugging Face cache, it and its data are links to blobs.
  fs::path linked_folder_;
  std::map<std::string, std::shared_ptr<const InputFile>> files_;
};

}  // namespace

ResolveTensor external_data_beside(const std::string& model_path) {
  return ExternalFiles(model_path);
}

}  // namespace ingot::onnx
