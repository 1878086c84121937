// The real NVRTC, stopped at PTX, which takes the place of machine code.
#include <dlfcn.h>
#include <nvrtc.h>

#include <string>
#include <vector>

#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(dlopen(NVRTC_PATH, RTLD_LAZY), #name))

/// Unlike any real version, so that the kernel cache keeps the two kinds apart.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  const nvrtcResult result = REAL(nvrtcVersion)(major, minor);
  *major += 1000;
  return result;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  std::vector<const char*> changed(options, options + count);
  std::string architecture;
  for (const char*& option : changed) {
    const std::string text = option;
    if (text.starts_with("-arch=sm_"))
      option = (architecture = "-arch=compute_" + text.substr(9)).c_str();
  }
  return REAL(nvrtcCompileProgram)(program, count, changed.data());
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, std::size_t* size) {
  return REAL(nvrtcGetPTXSize)(program, size);
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* code) {
  return REAL(nvrtcGetPTX)(program, code);
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name,
                               int count, const char* const* texts, const char* const* names) {
  return REAL(nvrtcCreateProgram)(program, source, name, count, texts, names);
}
nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  return REAL(nvrtcDestroyProgram)(program);
}
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, std::size_t* size) {
  return REAL(nvrtcGetProgramLogSize)(program, size);
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return REAL(nvrtcGetProgramLog)(program, log);
}
const char* nvrtcGetErrorString(nvrtcResult result) { return REAL(nvrtcGetErrorString)(result); }
