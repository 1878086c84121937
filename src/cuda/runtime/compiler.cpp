#include "cuda/runtime/compiler.h"

#include <nvrtc.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>

#include "base/fail.h"
#include "base/file.h"
#include "cuda/runtime/libraries.h"
#include "cuda/runtime/library.h"

#define NVRTC_TRY(name, ...) INGOT_IMPORT(nvrtc(), name)(__VA_ARGS__)
#define NVRTC(name, ...) check(NVRTC_TRY(name, __VA_ARGS__), #name)

namespace ingot::cuda {
namespace {

namespace fs = std::filesystem;

struct KernelFile {
  const char* name;
  const char* text;
};

const std::vector<KernelFile>& kernel_files() {
  static const std::vector<KernelFile> files = {
#include "kernel_files.inc"
  };
  return files;
}

void check(nvrtcResult result, const char* call) {
  if (result == NVRTC_SUCCESS) return;
  fail(ErrorCode::kInternalError, "{} failed: {}", call, NVRTC_TRY(nvrtcGetErrorString, result));
}

std::string code_name(const Target& target) {
  return fmt::format("{}_{}{}", target.is_forced ? "compute" : "sm", target.architecture,
                     target.is_hopper() ? "a" : "");
}

std::vector<std::byte> run_nvrtc(const std::string& source, const Target& target) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const KernelFile& file : kernel_files()) {
    names.push_back(file.name);
    texts.push_back(file.text);
  }
  nvrtcProgram program = nullptr;
  NVRTC(nvrtcCreateProgram, &program, source.c_str(), "kernel.cu", static_cast<int>(names.size()),
        texts.data(), names.data());
  const std::shared_ptr<void> owner(program,
                                    [&](void*) { NVRTC_TRY(nvrtcDestroyProgram, &program); });

  const std::string architecture = "-arch=" + code_name(target);
  // The results are cached here, so the driver need not keep them too.
  const std::array options = {architecture.c_str(), "-std=c++20", "-default-device", "-w",
                              "-minimal",           "-no-cache"};
  std::size_t size = 0;
  if (NVRTC_TRY(nvrtcCompileProgram, program, options.size(), options.data()) != NVRTC_SUCCESS) {
    NVRTC(nvrtcGetProgramLogSize, program, &size);
    std::string log(size, '\0');
    NVRTC(nvrtcGetProgramLog, program, log.data());
    fail(ErrorCode::kInternalError, "a generated kernel did not compile:\n{}\n{}", log.c_str(),
         source);
  }
  target.is_forced ? NVRTC(nvrtcGetPTXSize, program, &size)
                   : NVRTC(nvrtcGetCUBINSize, program, &size);
  std::vector<std::byte> code(size);
  char* bytes = reinterpret_cast<char*>(code.data());
  target.is_forced ? NVRTC(nvrtcGetPTX, program, bytes) : NVRTC(nvrtcGetCUBIN, program, bytes);
  return code;
}

/// Empty if the user has none.
fs::path cache_folder() {
  if (const char* folder = std::getenv("INGOT_CACHE_DIR")) return folder;
  if (const char* folder = std::getenv("XDG_CACHE_HOME")) return fs::path(folder) / "ingot/kernels";
  if (const char* home = std::getenv("HOME")) return fs::path(home) / ".cache/ingot/kernels";
  return {};
}

std::string cache_name(const std::string& source, const Target& target) {
  static const XXH64_hash_t toolchain = [] {
    int major = 0;
    int minor = 0;
    NVRTC(nvrtcVersion, &major, &minor);
    XXH64_hash_t hash = 100 * major + minor;
    for (const KernelFile& file : kernel_files()) {
      hash = XXH3_64bits_withSeed(file.text, std::strlen(file.text), hash);
    }
    return hash;
  }();
  const XXH128_hash_t hash = XXH3_128bits_withSeed(source.data(), source.size(), toolchain);
  return fmt::format("{}-{:016x}{:016x}.cubin", code_name(target), hash.high64, hash.low64);
}

// An entry is the code and then its checksum. A damaged or unusable cache only costs time.

std::optional<std::vector<std::byte>> read_entry(const fs::path& path) try {
  std::vector<std::byte> code = InputFile(path).read_all();
  XXH64_hash_t checksum = 0;
  if (code.size() <= sizeof checksum) return std::nullopt;
  std::memcpy(&checksum, &code[code.size() - sizeof checksum], sizeof checksum);
  code.resize(code.size() - sizeof checksum);
  if (checksum != XXH3_64bits(code.data(), code.size())) return std::nullopt;
  return code;
} catch (const Error&) {
  return std::nullopt;
}

void write_entry(const fs::path& path, const std::vector<std::byte>& code) try {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  const XXH64_hash_t checksum = XXH3_64bits(code.data(), code.size());
  OutputFile file(path);
  file.write(code);
  file.write(std::as_bytes(std::span(&checksum, 1)));
  file.commit();
} catch (const Error&) {
  return;
}

}  // namespace

std::optional<std::string> compiler_problem() {
  if (nvrtc().found()) return std::nullopt;
  return "NVRTC is missing (" + nvrtc().failure() +
         "); run `pip install 'ingot-rt[cuda]'` or install the CUDA 13 toolkit";
}

std::vector<std::byte> compile(const std::string& source, const Target& target) {
  const fs::path folder = cache_folder();
  if (folder.empty()) return run_nvrtc(source, target);
  const fs::path path = folder / cache_name(source, target);
  if (auto cached = read_entry(path)) return std::move(*cached);
  std::vector<std::byte> code = run_nvrtc(source, target);
  write_entry(path, code);
  return code;
}

}  // namespace ingot::cuda
