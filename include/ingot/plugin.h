// Custom operators. They are registered for the whole process, and an engine keeps those that it
// was built with. An exception that leaves a callback becomes a diagnostic of the node.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ingot/attributes.h"
#include "ingot/dimension.h"
#include "ingot/engine.h"

namespace ingot {

struct TensorType {
  DType dtype = DType::kFloat32;
  Dimensions shape;
};

/// Its tensors are dense, and own their memory like any others. Inputs must not be written to.
struct PluginCall {
  std::vector<Tensor> inputs;
  /// To be filled.
  std::vector<Tensor> outputs;
  Attributes attributes;
  /// The CUDA stream on which to enqueue the work.
  Stream stream = 0;
};

/// Callbacks may be called from several threads at once.
struct Plugin {
  /// Those of the ONNX nodes that it computes.
  std::string domain;
  std::string name;
  /// The outputs' types, from the inputs'.
  std::function<std::vector<TensorType>(const std::vector<TensorType>&, const Attributes&)> shapes;
  /// Either may be empty. Without `cuda`, an engine on a GPU copies to the host and back.
  std::function<void(const PluginCall&)> cpu;
  std::function<void(const PluginCall&)> cuda;
};

/// Replaces any earlier one of that domain and name.
void register_plugin(const Plugin& plugin);
void unregister_plugin(const std::string& domain, const std::string& name);
/// Runs the library's code, and registers its plugins. Returns each one's "domain:Name".
std::vector<std::string> load_plugins(const std::string& path);
/// The "domain:Name" of each that must be registered before the engine's file is loaded.
std::vector<std::string> plugins_of(const Engine& engine);

/// What a library shows `load_plugins`: plugins share C++ types with the release that loads them.
struct PluginLibrary {
  std::string (*release)();
  std::vector<Plugin> (*plugins)();
};

}  // namespace ingot

/// Once in a shared library, with a function that returns its plugins.
#define INGOT_EXPORT_PLUGINS(function)                                                            \
  extern "C" __attribute__((visibility("default"))) const ingot::PluginLibrary ingot_plugins_v1 { \
    ingot::version, function                                                                      \
  }
