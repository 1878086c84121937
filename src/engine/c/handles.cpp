#include "engine/c/handles.h"

#include <mutex>
#include <shared_mutex>
#include <unordered_map>

#include "base/fail.h"
#include "engine/refit/fair_mutex.h"

namespace ingot::c {
namespace {

/// Far from the small numbers that a mistake is likely to pass.
constexpr ingot_handle kFirstHandle = ingot_handle{1} << 40;

/// No object is destroyed under the lock: that may take long, or call the user's code.
struct Registry {
  engine::FairMutex mutex;
  std::unordered_map<ingot_handle, ObjectPtr> objects;
  ingot_handle next = kFirstHandle;

  ObjectPtr& at(ingot_handle handle) {
    const auto found = objects.find(handle);
    if (found != objects.end()) return found->second;
    const bool was_given = handle >= kFirstHandle && handle < next;
    throw Misuse(INGOT_INVALID_HANDLE,
                 make_diagnostic(ErrorCode::kInvalidValue,
                                 fmt::format("the handle {} {}", handle,
                                             was_given ? "has been released" : "was never given")));
  }
};

/// Never destroyed, since finalisers may release handles while the process exits.
Registry& registry() {
  static Registry& all = *new Registry;
  return all;
}

}  // namespace

ingot_handle add_handle(ObjectPtr object) {
  if (!object) return 0;
  const std::lock_guard lock(registry().mutex);
  registry().objects.emplace(registry().next, object);
  return registry().next++;
}

ObjectPtr find_object(ingot_handle handle) {
  const std::shared_lock lock(registry().mutex);
  return registry().at(handle);
}

void release_handle(ingot_handle handle) {
  ObjectPtr last_owner;
  const std::lock_guard lock(registry().mutex);
  last_owner = std::move(registry().at(handle));
  registry().objects.erase(handle);
}

void change_object(ingot_handle handle, const std::function<ObjectPtr(const ObjectPtr&)>& change) {
  for (;;) {
    const ObjectPtr before = find_object(handle);
    const ObjectPtr after = change(before);
    const std::lock_guard lock(registry().mutex);
    if (ObjectPtr& held = registry().at(handle); held == before) {
      held = after;
      return;
    }
  }
}

std::size_t live_handles() {
  const std::shared_lock lock(registry().mutex);
  return registry().objects.size();
}

void refuse_kind(const ObjectPtr& object, const char* expected) {
  throw Misuse(INGOT_WRONG_HANDLE_KIND,
               make_diagnostic(ErrorCode::kInvalidValue,
                               fmt::format("the handle's kind is {}; expected {}",
                                           object ? object->object_kind() : "none", expected)));
}

}  // namespace ingot::c
