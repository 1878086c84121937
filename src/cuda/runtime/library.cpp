#include "cuda/runtime/library.h"

#include <dlfcn.h>
#include <glob.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "base/fail.h"

namespace ingot::cuda {
namespace {

namespace fs = std::filesystem;

/// Folders where pip may have put `nvidia/`: around this code, and in the active environment.
std::vector<fs::path> package_roots() {
  std::vector<fs::path> roots;
  std::vector<fs::path> prefixes;
  std::error_code ignored;
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&package_roots), &self);
  for (const fs::path& file : {fs::weakly_canonical(self.dli_fname, ignored),
                               fs::read_symlink("/proc/self/exe", ignored)}) {
    const fs::path above = file.parent_path().parent_path();
    roots.push_back(above);
    prefixes.push_back(above);
  }
  if (const char* environment = std::getenv("VIRTUAL_ENV")) prefixes.emplace_back(environment);
  for (const fs::path& prefix : prefixes) {
    glob_t matches{};
    glob((prefix / "lib/python3*/*-packages").c_str(), 0, nullptr, &matches);
    roots.insert(roots.end(), matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
    globfree(&matches);
  }
  // Only an installation is searched: any other folder might be one that others can write to.
  std::erase_if(roots, [](const fs::path& root) {
    return !root.is_absolute() || !root.filename().string().ends_with("-packages");
  });
  return roots;
}

}  // namespace

Library::Library(std::string file, const std::string& package) : file_(std::move(file)) {
  handle_ = dlopen(file_.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (found()) return;
  std::vector<fs::path> places;
  for (const fs::path& root : package_roots()) {
    places.push_back(root / "nvidia" / package / "lib" / file_);
  }
  places.emplace_back(file_);
  places.push_back(fs::path("/usr/local/cuda/lib64") / file_);
  for (const fs::path& place : places) {
    handle_ = dlopen(place.c_str(), RTLD_LAZY);
    if (found()) return;
    if (place == file_) failure_ = dlerror();
  }
}

void* Library::function(const char* name) const {
  if (!found()) fail(ErrorCode::kInvalidValue, "cannot load {}", failure_);
  void* address = dlsym(handle_, name);
  if (address == nullptr) {
    fail(ErrorCode::kInvalidValue, "{} has no {}: it is too old for CUDA 13", file_, name);
  }
  return address;
}

}  // namespace ingot::cuda
