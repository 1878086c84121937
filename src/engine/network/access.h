// How a handle's methods reach their network: locked, and undone if they throw.
#pragma once

#include <functional>
#include <optional>
#include <type_traits>

#include "engine/network/definition.h"

namespace ingot::network {

class Access {
 public:
  using Work = std::function<void(Definition&)>;

  /// Throws if the handle is closed.
  static std::shared_ptr<Definition> network_of(const NetworkHandle& handle);
  static int index_of(const NetworkHandle& handle) { return handle.index_; }
  static void read(const NetworkHandle& handle, const Work& work);
  /// After a throw, added layers and inputs are removed. Make any other change last.
  static void edit(const NetworkHandle& handle, const Work& work);
};

template <class Work>
auto returning(void (*enter)(const NetworkHandle&, const Access::Work&),
               const NetworkHandle& handle, Work& work) {
  const int index = Access::index_of(handle);
  using Result = decltype(work(std::declval<Definition&>(), index));
  if constexpr (std::is_void_v<Result>) {
    enter(handle, [&](Definition& network) { work(network, index); });
  } else {
    std::optional<Result> result;
    enter(handle, [&](Definition& network) { result.emplace(work(network, index)); });
    return Result(std::move(*result));
  }
}

/// Both return `work(network, the handle's index)`.
template <class Work>
auto read(const NetworkHandle& handle, Work work) {
  return returning(Access::read, handle, work);
}
template <class Work>
auto edit(const NetworkHandle& handle, Work work) {
  return returning(Access::edit, handle, work);
}

/// Adds the layer that `add` returns, of this kind. Errors name it, or the conditional or loop.
Layer add_boundary(const ControlFlow& owner, const char* kind,
                   const std::function<int(Definition&, int control)>& add);

std::optional<NetworkTensor> tensor_handle(Definition& network, int value);

}  // namespace ingot::network
