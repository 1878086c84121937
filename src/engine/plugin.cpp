// Plugins as operators of the importer.
#include "ingot/plugin.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/elements.h"
#include "engine/core.h"
#include "engine/guarded.h"
#include "engine/network/expression.h"
#include "onnx/node_order.h"
#include "onnx/operators.h"
#include "onnx/scope.h"
#include "plan/device_operator.h"

namespace ingot {
namespace {

using Tensors = std::span<const Tensor>;
using network::Expression;

std::string full_name(const Plugin& plugin) { return plugin.domain + ":" + plugin.name; }

void call_foreign(ErrorCode code, const std::string& what, const std::function<void()>& callback) {
  try {
    callback();
  } catch (const std::exception& error) {
    fail(code, "{} failed: {}", what, error.what());
  } catch (...) {
    fail(code, "{} failed with an exception that is not a std::exception", what);
  }
}

Attribute to_public(const onnx::Attribute& attribute) {
  return std::visit(
      [&]<class T>(const T& value) -> Attribute {
        if constexpr (std::is_same_v<T, onnx::TensorPtr>) {
          return densify(strided(value->load()));
        } else if constexpr (std::is_same_v<T, std::vector<float>>) {
          return std::vector<double>(value.begin(), value.end());
        } else if constexpr (std::is_constructible_v<Attribute, T>) {
          return value;
        } else {
          fail(ErrorCode::kUnsupportedNodeAttr,
               "the attribute '{}' is not a tensor, numbers or text, which plugins take",
               attribute.name);
        }
      },
      attribute.value);
}

std::vector<ir::Type> infer_outputs(const Plugin& plugin, const onnx::Call& call,
                                    const std::vector<onnx::Expr>& inputs,
                                    const Attributes& attributes) {
  const ir::Graph& model = call.scope().model_graph();
  const auto from_input = [&](const Symbol& symbol) {
    return std::ranges::count(model.input_symbols, symbol.id, &Symbol::id) != 0;
  };
  std::vector<TensorType> given;
  for (const onnx::Expr& input : inputs) {
    Dimensions& shape = given.emplace_back(TensorType{input.dtype()}).shape;
    for (const Dim& size : input.shape()) {
      shape.push_back(Expression::leaf({size, model.symbols}, from_input));
    }
  }
  std::vector<TensorType> declared;
  call_foreign(ErrorCode::kInvalidNode, "the shape callback of " + full_name(plugin),
               [&] { declared = plugin.shapes(given, attributes); });
  std::vector<ir::Type> types;
  for (const auto& [dtype, sizes] : declared) {
    Shape& shape = types.emplace_back(ir::Type{parse_dtype(name_of(dtype))}).shape;
    for (const Dimension& size : sizes) {
      Expression::of(size).check_owner(model.symbols.get());
      shape.push_back(call.not_negative(Expression::of(size).size, "an output's size"));
    }
  }
  return types;
}

/// One node's share of a plugin.
struct Kernel {
  std::shared_ptr<const Plugin> plugin;
  Attributes attributes;
  std::vector<ir::Type> types;

  void run(const std::function<void(const PluginCall&)>& callback, Tensors inputs, Tensors outputs,
           Stream stream) const {
    const PluginCall call{
        {inputs.begin(), inputs.end()}, {outputs.begin(), outputs.end()}, attributes, stream};
    call_foreign(ErrorCode::kInvalidValue, "the plugin " + full_name(*plugin),
                 [&] { callback(call); });
  }

  std::vector<Tensor> operator()(Tensors inputs, const SymbolValues& symbols) const {
    std::vector<Tensor> outputs;
    for (const auto& [dtype, shape] : types) outputs.emplace_back(dtype, evaluate(shape, symbols));
    run(plugin->cpu, inputs, outputs, 0);
    return outputs;
  }

  void operator()(Tensors inputs, Tensors outputs, Stream stream) const {
    run(plugin->cuda, inputs, outputs, stream);
  }
};

onnx::Outputs lower(const std::shared_ptr<const Plugin>& plugin, onnx::Call& call) {
  Kernel kernel{plugin};
  for (const onnx::Attribute& attribute : call.node().attributes) {
    kernel.attributes.emplace(attribute.name, to_public(attribute));
  }
  const auto inputs = call.input_count() == 0 ? std::vector<onnx::Expr>() : call.inputs();
  kernel.types = infer_outputs(*plugin, call, inputs, kernel.attributes);
  ir::Opaque opaque{full_name(*plugin), kernel, false};
  if (plugin->cuda) {
    opaque.compute = plan::DeviceOperator{plugin->cpu ? opaque.compute : nullptr, kernel};
  }
  return call.on_host(std::move(opaque), inputs, kernel.types);
}

void check(const Plugin& plugin) {
  const char* fault = nullptr;
  if (!plugin.cpu && !plugin.cuda) fault = "needs a CPU or a CUDA implementation";
  if (!plugin.shapes) fault = "needs a shape callback";
  if (onnx::find_operator(plugin.domain, plugin.name)) fault = "is one of Ingot's own operators";
  if (plugin.name.empty() || plugin.name.find(':') != std::string::npos) {
    fault = "needs a name, without a colon";
  }
  if (plugin.domain.empty() || plugin.domain == "ai.onnx") fault = "needs a domain of its own";
  if (fault) fail(ErrorCode::kInvalidValue, "the plugin '{}' {}", full_name(plugin), fault);
}

void find_plugins(std::span<const onnx::Node> nodes, const onnx::Functions& functions,
                  std::set<std::string>& found) {
  for (const onnx::Node& node : nodes) {
    if (!functions.find(node) && !onnx::find_operator(node.domain, node.op_type)) {
      found.insert(node.domain + ":" + node.op_type);
    }
    for (const onnx::Graph* graph : graphs_of(node)) find_plugins(graph->nodes, functions, found);
  }
}

}  // namespace

void register_plugin(const Plugin& plugin) {
  check(plugin);
  onnx::set_custom_operator(plugin.domain, plugin.name,
                            [shared = std::make_shared<const Plugin>(plugin)](onnx::Call& call) {
                              return lower(shared, call);
                            });
}

void unregister_plugin(const std::string& domain, const std::string& name) {
  onnx::set_custom_operator(domain, name, {});
}

std::vector<std::string> load_plugins(const std::string& path) {
  return engine::guarded([&] {
    // A bare name would be searched for. The library stays loaded, as engines may hold its code.
    void* handle = dlopen((std::filesystem::path(".") / path).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!handle) fail(ErrorCode::kInvalidValue, "cannot load plugins: {}", dlerror());
    const auto* library = static_cast<const PluginLibrary*>(dlsym(handle, "ingot_plugins_v1"));
    if (!library) {
      fail(ErrorCode::kInvalidValue, "'{}' has no plugins; it needs INGOT_EXPORT_PLUGINS", path);
    }
    if (library->release() != version()) {
      fail(ErrorCode::kInvalidValue, "'{}' was built for Ingot {}; build it again for {}", path,
           library->release(), version());
    }
    std::vector<Plugin> plugins;
    call_foreign(ErrorCode::kInvalidValue, fmt::format("listing the plugins of '{}'", path),
                 [&] { plugins = library->plugins(); });
    std::ranges::for_each(plugins, check);
    std::vector<std::string> names;
    for (const Plugin& plugin : plugins) {
      register_plugin(plugin);
      names.push_back(full_name(plugin));
    }
    return names;
  });
}

std::vector<std::string> plugins_of(const Engine& engine) {
  const onnx::Model& model = engine::Core::of(engine)->model();
  const onnx::Functions functions(model.functions);
  std::set<std::string> found;
  find_plugins(model.graph.nodes, functions, found);
  for (const onnx::Function& function : model.functions) {
    find_plugins(function.nodes, functions, found);
  }
  return {found.begin(), found.end()};
}

}  // namespace ingot
