// A model's inputs and outputs that are sequences or optionals. See ingot/sequences.h.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "onnx/model.h"

namespace ingot::onnx {

constexpr const char* kElementsSuffix = ":elements";
constexpr const char* kShapesSuffix = ":shapes";

struct Container {
  bool is_optional = false;
  bool is_sequence = false;
  /// What is inside. It is a tensor, unless the model nests more deeply or has a map.
  Type tensor;
};
Container container_of(const ValueInfo& value);

/// What a run gives for a container. One graph serves each form.
struct Form {
  bool is_absent = false;
  bool is_empty = false;
  /// Of a sequence's elements.
  int rank = 0;
};

/// For `import_model`: marks the inputs whose form in a run is not the usual one. `find` gives the
/// run's tensor of a name, or null.
void mark_forms(const Graph& graph, const std::function<const Tensor*(const std::string&)>& find,
                std::set<std::string>& marks);
/// Unless marked, it is present, and has the declared rank or else 1.
Form form_of(const ValueInfo& input, const std::set<std::string>& marks);

}  // namespace ingot::onnx
