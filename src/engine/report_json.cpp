// Snapshots as JSON, for every interface.
#include <nlohmann/json.hpp>

#include "ingot/error.h"

namespace ingot {
namespace {

using Json = nlohmann::ordered_json;

/// A model's names need not be valid UTF-8.
std::string dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <class Items, class Describe>
Json list_of(const Items& items, Describe describe) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(describe(item));
  return list;
}

Json describe_diagnostic(const Diagnostic& diagnostic) {
  return {{"index", diagnostic.index},
          {"code", name_of(diagnostic.code)},
          {"description", diagnostic.description},
          {"node", diagnostic.node},
          {"node_name", diagnostic.node_name},
          {"node_operator", diagnostic.node_operator},
          {"local_function_stack", diagnostic.local_function_stack},
          {"file", diagnostic.file},
          {"source_line", diagnostic.source_line},
          {"function", diagnostic.function}};
}

}  // namespace

std::string to_json(const DiagnosticSnapshot& snapshot) {
  return dump({{"line", or_null(snapshot.line)},
               {"error_count", snapshot.error_count},
               {"diagnostics", list_of(snapshot.diagnostics, describe_diagnostic)},
               {"summary", snapshot.summary}});
}

}  // namespace ingot
