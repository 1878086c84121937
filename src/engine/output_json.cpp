// Descriptors to and from JSON.
#include <limits>
#include <nlohmann/json.hpp>

#include "engine/guarded.h"
#include "engine/output_fields.h"

namespace ingot {
namespace {

using Json = nlohmann::ordered_json;

/// A descriptor is an object of values and of lists.
constexpr int kMostDepth = 2;

// The library's own conversions would truncate a float or wrap an integer.
bool holds(const Json& json, const std::string&) { return json.is_string(); }
bool holds(const Json& json, bool) { return json.is_boolean(); }
bool holds(const Json& json, double) { return json.is_number(); }

template <std::signed_integral T>
bool holds(const Json& json, T) {
  if (json.is_number_unsigned()) return std::in_range<T>(json.get<std::uint64_t>());
  return json.is_number_integer() && std::in_range<T>(json.get<std::int64_t>());
}

template <class T>
bool holds(const Json& json, const std::vector<T>&) {
  return json.is_array() &&
         std::all_of(json.begin(), json.end(), [](const Json& item) { return holds(item, T{}); });
}

Json parse(std::string_view text) try {
  return Json::parse(text, [](int depth, Json::parse_event_t, Json&) {
    if (depth > kMostDepth) {
      fail(ErrorCode::kInvalidValue, "the descriptor nests too deeply; expected values and lists");
    }
    return true;
  });
} catch (const Json::exception& error) {
  fail(ErrorCode::kInvalidValue, "the descriptor is not JSON: {}", error.what());
}

}  // namespace

std::string to_json(const LogicalOutputDesc& desc) {
  Json json;
  engine::for_each_output_field(desc,
                                [&](const char* name, const auto& field) { json[name] = field; });
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

LogicalOutputDesc output_desc_from_json(std::string_view text) {
  return engine::guarded([&] {
    Json json = parse(text);
    if (!json.is_object()) {
      fail(ErrorCode::kInvalidValue, "the descriptor is a JSON {}; expected an object",
           json.type_name());
    }
    LogicalOutputDesc desc;
    engine::for_each_output_field(desc, [&](const char* name, auto& field) {
      const auto found = json.find(name);
      if (found == json.end()) return;
      if (!holds(*found, field)) {
        fail(ErrorCode::kInvalidValue, "the descriptor's {} cannot be {:.60}", name, found->dump());
      }
      found->get_to(field);
      json.erase(found);
    });
    if (!json.empty()) {
      fail(ErrorCode::kInvalidValue, "a descriptor has no field '{:.60}'", json.begin().key());
    }
    return desc;
  });
}

}  // namespace ingot
