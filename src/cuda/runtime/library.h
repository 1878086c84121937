// Finds NVIDIA's shared libraries at run time.
#pragma once

#include <string>

namespace ingot::cuda {

/// Never unloaded.
class Library {
 public:
  /// Prefers the copy that the process has loaded, then PyPI's in `nvidia/<package>/lib`, then the
  /// system's.
  Library(std::string file, const std::string& package);

  bool found() const { return handle_ != nullptr; }
  /// Why it was not found.
  const std::string& failure() const { return failure_; }
  /// Throws if the library or the function is missing.
  void* function(const char* name) const;

 private:
  std::string file_;
  std::string failure_;
  void* handle_ = nullptr;
};

}  // namespace ingot::cuda

// Two steps, since NVIDIA's headers rename functions to their current versions with macros.
#define INGOT_QUOTE(name) #name
/// The function `name` of a library, with the type that its header declares.
#define INGOT_IMPORT(library, name)                                                 \
  [] {                                                                              \
    static const auto function =                                                    \
        reinterpret_cast<decltype(&::name)>((library).function(INGOT_QUOTE(name))); \
    return function;                                                                \
  }()
