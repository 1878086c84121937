#include "engine/refit/graph_match.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <tuple>

#include "engine/refit/graph_scope.h"

namespace ingot::engine {
namespace {

constexpr ErrorCode kFailed = ErrorCode::kRefitFailed;
/// Two exports share their work in nearly the same way, so a node meets few of the other's.
constexpr std::size_t kMostPairsPerNode = 16;

using Kind = Definition::Kind;

/// Text that is the same for equal values. Tensors and graphs are compared elsewhere.
struct AttributeText {
  using Text = std::string;
  Text operator()(float value) const { return fmt::format("{}", value); }
  Text operator()(std::int64_t value) const { return std::to_string(value); }
  Text operator()(const Text& value) const { return "'" + value + "'"; }
  Text operator()(const onnx::TensorPtr&) const { return "a tensor"; }
  Text operator()(const onnx::GraphPtr&) const { return "a graph"; }
  Text operator()(const onnx::AttributeReference& value) const { return "@" + value.name; }
  Text operator()(const onnx::Type& type) const {
    return type.element ? "a container of " + (*this)(*type.element)
           : type.dtype ? name_of(*type.dtype)
                        : "a type";
  }
  template <class T>
  Text operator()(const std::vector<T>& values) const {
    Text text;
    for (const T& value : values) text += (text.empty() ? "" : ", ") + (*this)(value);
    return "[" + text + "]";
  }
};

std::string describe(const Definition& value) {
  switch (value.kind) {
    case Kind::kOmitted:
      return "nothing";
    case Kind::kUndefined:
      return fmt::format("the undefined name '{}'", value.name);
    case Kind::kInput:
      return fmt::format("the input '{}'", value.name);
    case Kind::kTensor:
      return fmt::format("the weight '{}'", value.name);
    default:
      return fmt::format("output {} of a {}", value.output, value.node().op_type);
  }
}

using FunctionsByName =
    std::map<std::tuple<std::string, std::string, std::string>, const onnx::Function*>;

FunctionsByName functions_of(const onnx::Model& model) {
  FunctionsByName functions;
  for (const onnx::Function& function : model.functions) {
    functions.emplace(std::tuple(function.domain, function.name, function.overload), &function);
  }
  return functions;
}

const onnx::Function* called(const FunctionsByName& functions, const onnx::Node& node) {
  const auto found = functions.find({node.domain, node.op_type, node.overload});
  return found == functions.end() ? nullptr : found->second;
}

std::vector<std::string_view> names_of(const std::vector<onnx::ValueInfo>& values) {
  std::vector<std::string_view> names;
  for (const onnx::ValueInfo& value : values) names.push_back(value.name);
  return names;
}

class Matcher {
 public:
  Matcher(const onnx::Model& ours, const onnx::Model& theirs, Faults& faults)
      : our_functions_(functions_of(ours)),
        their_functions_(functions_of(theirs)),
        faults_(faults) {
    match_opsets(ours.opsets, theirs.opsets);
    const Scopes scopes = open(GraphScope(ours.graph, nullptr), GraphScope(theirs.graph, nullptr));
    our_model_ = scopes.first;
    their_model_ = scopes.second;
    std::vector<std::string_view> outputs = names_of(theirs.graph.outputs);
    // The same names in another order are the same outputs.
    const std::vector<std::string_view> our_outputs = names_of(ours.graph.outputs);
    if (std::ranges::is_permutation(our_outputs, outputs)) outputs = our_outputs;
    match_outputs(scopes, our_outputs, outputs);
  }

  std::vector<TensorMatch> finish() {
    for (; !pending_.empty(); pending_.pop_front()) {
      if (seen_.size() > kMostPairsPerNode * node_count_) {
        fail(kFailed, "the file's graph is wired differently from the engine's");
      }
      match_nodes(pending_.front().first, pending_.front().second);
    }
    std::ranges::reverse(matches_);
    return std::move(matches_);
  }

 private:
  using Scopes = std::pair<GraphScope*, GraphScope*>;

  template <class... Args>
  void differ(fmt::format_string<const Args&...> format, const Args&... args) {
    locate(faults_.add(kFailed, format, args...), place_);
  }

  Scopes open(GraphScope ours, GraphScope theirs) {
    node_count_ += ours.node_count() + theirs.node_count();
    const Scopes scopes{&scopes_.emplace_back(std::move(ours)),
                        &scopes_.emplace_back(std::move(theirs))};
    partners_[scopes.first] = scopes.second;
    stacks_[scopes.second] = place_.functions;
    return scopes;
  }

  void match_opsets(const onnx::Opsets& ours, const onnx::Opsets& theirs) {
    for (const auto& [domain, version] : ours) {
      const auto other = theirs.find(domain);
      if (other == theirs.end() || other->second == version) continue;
      differ("the file imports opset {} of {}, but the engine's model imports opset {}",
             other->second, domain.empty() ? "ai.onnx" : domain, version);
    }
  }

  void match_outputs(Scopes scopes, const std::vector<std::string_view>& ours,
                     const std::vector<std::string_view>& theirs) {
    if (ours.size() != theirs.size()) {
      return differ("the file's graph has {} outputs, but the engine's has {}", theirs.size(),
                    ours.size());
    }
    for (std::size_t i = 0; i < ours.size(); ++i) {
      match_values(scopes.first->find(ours[i]), scopes.second->find(theirs[i]), "output", i);
    }
  }

  /// A model's inputs go by name where the name survives, and all others by position.
  bool is_same_input(const Definition& ours, const Definition& theirs) {
    if (partners_.at(ours.scope) != theirs.scope) return false;
    if (ours.scope == our_model_ && their_model_->has_input(ours.name)) {
      return ours.name == theirs.name;
    }
    return ours.index == theirs.index;
  }

  /// An export without its parameters declares them as inputs.
  bool is_left_out(const Definition& theirs) const {
    return theirs.kind == Kind::kUndefined ||
           (theirs.kind == Kind::kInput && theirs.scope == their_model_ &&
            !our_model_->has_input(theirs.name));
  }

  void match_values(const Definition& ours, const Definition& theirs, const char* role,
                    std::size_t index) {
    if (ours.kind == Kind::kTensor && (theirs.kind == Kind::kTensor || is_left_out(theirs))) {
      return match_tensors(ours.tensor, theirs.tensor, theirs.name);
    }
    if (ours.kind == theirs.kind) {
      if (ours.kind == Kind::kOmitted) return;
      if (ours.kind == Kind::kInput && is_same_input(ours, theirs)) return;
      if (ours.kind == Kind::kNode && ours.output == theirs.output) {
        if (seen_.emplace(ours.scope, ours.index, theirs.scope, theirs.index).second) {
          pending_.emplace_back(ours, theirs);
        }
        return;
      }
    }
    const bool is_new_weight = ours.kind == Kind::kOmitted && theirs.kind == Kind::kTensor;
    differ("{} {} is {} in the file, but {} in the engine{}", role, index, describe(theirs),
           describe(ours), is_new_weight ? " (exporters drop a bias that is all zeros)" : "");
  }

  void match_tensors(const onnx::TensorPtr& ours, const onnx::TensorPtr& theirs,
                     std::string_view their_name) {
    if (!paired_.emplace(ours.get(), theirs.get()).second) return;
    matches_.push_back({ours, theirs, std::string(their_name), place_});
  }

  void match_nodes(const Definition& our_value, const Definition& their_value) {
    const onnx::Node& ours = our_value.node();
    const onnx::Node& theirs = their_value.node();
    const Scopes scopes{our_value.scope, their_value.scope};
    place_ = {their_value.index, &theirs, stacks_.at(scopes.second)};
    if (ours.op_type != theirs.op_type || ours.domain != theirs.domain) {
      differ("the operator has changed: the file has {} where the engine has {}",
             operator_name(theirs), operator_name(ours));
      // A node that was put in or taken out would make all before it seem to differ too.
      if (ours.inputs.size() != theirs.inputs.size()) return;
    } else {
      if (ours.outputs.size() != theirs.outputs.size()) {
        differ("it has {} outputs in the file, but {} in the engine", theirs.outputs.size(),
               ours.outputs.size());
      }
      match_attributes(scopes, ours.attributes, theirs.attributes);
      match_functions(called(our_functions_, ours), called(their_functions_, theirs));
    }
    const auto input = [](const onnx::Node& node, std::size_t i) {
      return i < node.inputs.size() ? std::string_view(node.inputs[i]) : "";
    };
    for (std::size_t i = 0; i < std::max(ours.inputs.size(), theirs.inputs.size()); ++i) {
      match_values(scopes.first->find(input(ours, i)), scopes.second->find(input(theirs, i)),
                   "input", i);
    }
  }

  static std::string operator_name(const onnx::Node& node) {
    return node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
  }

  void match_attributes(Scopes scopes, const std::vector<onnx::Attribute>& ours,
                        const std::vector<onnx::Attribute>& theirs) {
    using Value = const onnx::AttributeValue*;
    std::map<std::string_view, std::pair<Value, Value>> pairs;
    for (const onnx::Attribute& attribute : ours) pairs[attribute.name].first = &attribute.value;
    for (const onnx::Attribute& attribute : theirs) pairs[attribute.name].second = &attribute.value;
    const auto text = [](Value value) {
      return value ? std::visit(AttributeText(), *value) : "absent";
    };
    for (const auto& [name, values] : pairs) {
      const auto [our, their] = values;
      if (name.starts_with("__")) continue;  // a tool's own notes
      if (text(our) != text(their) || our->index() != their->index()) {
        differ("the attribute '{}' has changed: it is {} in the file, but {} in the engine", name,
               text(their), text(our));
      } else if (const auto* tensor = std::get_if<onnx::TensorPtr>(our)) {
        match_tensors(*tensor, std::get<onnx::TensorPtr>(*their), name);
      } else if (const auto* graph = std::get_if<onnx::GraphPtr>(our)) {
        const onnx::Graph& other = *std::get<onnx::GraphPtr>(*their);
        match_outputs(open(GraphScope(**graph, scopes.first), GraphScope(other, scopes.second)),
                      names_of((*graph)->outputs), names_of(other.outputs));
      }
    }
  }

  void match_functions(const onnx::Function* ours, const onnx::Function* theirs) {
    if (!ours != !theirs) {
      return differ("only the {} defines it as a local function", ours ? "engine" : "file");
    }
    if (!ours || !matched_functions_.insert(ours).second) return;
    place_.functions.push_back(theirs->name);
    match_opsets(ours->opsets, theirs->opsets);
    const Scopes scopes = open(GraphScope(*ours), GraphScope(*theirs));
    match_attributes(scopes, ours->attribute_defaults, theirs->attribute_defaults);
    match_outputs(scopes, {ours->outputs.begin(), ours->outputs.end()},
                  {theirs->outputs.begin(), theirs->outputs.end()});
    place_.functions.pop_back();
  }

  FunctionsByName our_functions_;
  FunctionsByName their_functions_;
  Faults& faults_;

  std::deque<GraphScope> scopes_;
  GraphScope* our_model_ = nullptr;
  GraphScope* their_model_ = nullptr;
  std::map<const GraphScope*, const GraphScope*> partners_;
  /// For each of their scopes, the functions that it lies in.
  std::map<const GraphScope*, std::vector<std::string>> stacks_;
  std::size_t node_count_ = 0;

  NodePlace place_;
  std::deque<std::pair<Definition, Definition>> pending_;
  std::set<std::tuple<const GraphScope*, int, const GraphScope*, int>> seen_;
  std::set<const onnx::Function*> matched_functions_;
  std::set<std::pair<const LazyTensor*, const LazyTensor*>> paired_;
  std::vector<TensorMatch> matches_;
};

}  // namespace

void locate(Diagnostic& diagnostic, const NodePlace& place) {
  if (!place.node) return;
  diagnostic.node = place.index;
  diagnostic.node_name = place.node->name;
  diagnostic.node_operator = place.node->op_type;
  diagnostic.local_function_stack = place.functions;
}

std::vector<TensorMatch> match_graphs(const onnx::Model& ours, const onnx::Model& theirs,
                                      Faults& faults) {
  return Matcher(ours, theirs, faults).finish();
}

}  // namespace ingot::engine
