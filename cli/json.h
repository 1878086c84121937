// What the files that write JSON share.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "ingot/engine.h"

namespace ingot::cli {

using Json = nlohmann::ordered_json;

/// An `indent` of -1 gives one line.
std::string dump(const Json& json, int indent = 2);

template <class Items, class Describe>
Json list_of(const Items& items, Describe describe) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(describe(item));
  return list;
}

Json describe_spec(const TensorSpec& spec);
Json describe_tensor(const NamedTensor& named);
Json describe_with_values(const NamedTensor& named);
Json describe_timed_step(const Step& step);

}  // namespace ingot::cli
