// The objects behind the handles of the C interface.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ingot/error.h"
#include "ingot/ingot.h"

namespace ingot::c {

/// A misuse whose status is not an `ErrorCode`.
struct Misuse : Error {
  Misuse(ingot_status status, const Diagnostic& fault) : Error({fault}), status(status) {}
  ingot_status status;
};

/// Immutable, so that it needs no lock.
class Object {
 public:
  virtual ~Object() = default;
  virtual const char* object_kind() const = 0;
};
using ObjectPtr = std::shared_ptr<const Object>;

/// What messages call a type. The file that brings a type into the interface gives it one.
template <class T>
inline constexpr const char* kKind = nullptr;

template <class T>
struct Boxed final : Object, T {
  static_assert(kKind<T> != nullptr);
  explicit Boxed(T value) : T(std::move(value)) {}
  const char* object_kind() const override { return kKind<T>; }
};

template <class T>
ObjectPtr box(T value) {
  return std::make_shared<const Boxed<T>>(std::move(value));
}

/// Null unless the object is a `T`, or derives from one.
template <class T>
const T* as(const ObjectPtr& object) {
  return dynamic_cast<const T*>(object.get());
}

/// Null gives zero.
ingot_handle add_handle(ObjectPtr object);
ObjectPtr find_object(ingot_handle handle);
void release_handle(ingot_handle handle);
/// Points the handle at what `change` makes of its object, in one step.
void change_object(ingot_handle handle, const std::function<ObjectPtr(const ObjectPtr&)>& change);
std::size_t live_handles();

[[noreturn]] void refuse_kind(const ObjectPtr& object, const char* expected);

/// Keeps the object alive, even if another thread releases the handle.
template <class T>
std::shared_ptr<const T> get(const ObjectPtr& object) {
  const T* value = as<T>(object);
  if (!value) refuse_kind(object, kKind<T>);
  return {object, value};
}

template <class T>
std::shared_ptr<const T> get(ingot_handle handle) {
  return get<T>(find_object(handle));
}

struct List {
  std::vector<std::pair<std::string, ObjectPtr>> entries;
};
template <>
inline constexpr const char* kKind<List> = "list";

}  // namespace ingot::c
