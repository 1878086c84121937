#include "scratch_folder.h"

#include <cstdlib>
#include <string>

#include "base/fail.h"

namespace ingot::cli {

ScratchFolder::ScratchFolder() {
  std::error_code ignored;
  std::string pattern = std::filesystem::temp_directory_path(ignored) / "ingot-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) {
    fail(ErrorCode::kInvalidValue, "cannot make the folder '{}'; set TMPDIR", pattern);
  }
  path_ = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace ingot::cli
