// Two sweeps. Forwards, each vertex learns the conditionals and loops whose inputs it depends on.
// Backwards, it goes to the innermost of those that its users are in, on which they must agree.
#include "engine/network/placement.h"

#include <algorithm>
#include <iterator>

namespace ingot::network {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidGraph;
/// A use in the scope of its user.
constexpr int kBesideUser = -1;

struct Use {
  Vertex source;
  int scope = kBesideUser;
};

class Placer {
 public:
  explicit Placer(const Definition& network)
      : network_(network),
        layer_count_(static_cast<int>(network.layers.size())),
        vertices_(network.layers.size() + network.controls.size()) {}

  std::vector<std::vector<Vertex>> run() {
    std::vector<Use> roots;
    for (const Port& output : network_.outputs) add_use(roots, output.value, kOutermost);
    sort(roots);
    for (const Vertex vertex : order_) find_enclosers(vertex);
    for (const Use& root : roots) place(root.source, kOutermost, kNone);
    for (auto vertex = order_.rbegin(); vertex != order_.rend(); ++vertex) {
      check_place(*vertex);
      for (const auto& [source, scope] : vertices_[*vertex].uses) {
        place(source, scope == kBesideUser ? vertices_[*vertex].scope : scope, *vertex);
      }
    }
    std::vector<std::vector<Vertex>> scopes(scope_of(std::ssize(network_.controls)));
    for (const Vertex vertex : order_) scopes[vertices_[vertex].scope].push_back(vertex);
    return scopes;
  }

 private:
  struct State {
    bool is_live = false;
    bool is_open = false;
    std::vector<Use> uses;
    int position = kNone;
    /// Sorted: the conditionals and loops that it may be inside.
    std::vector<int> enclosers;
    int scope = kNone;
    /// The one that chose the scope, or kNone for an output of the network.
    Vertex user = kNone;
  };

  const LayerData* layer_at(Vertex vertex) const {
    return vertex < layer_count_ ? &network_.layers[vertex] : nullptr;
  }
  const Control& control_at(Vertex vertex) const {
    return network_.controls[vertex - layer_count_];
  }
  static int control_of(int scope) { return (scope - 1) / 2; }
  int parent_of(int scope) const { return vertices_[layer_count_ + control_of(scope)].scope; }

  std::string name_of(Vertex vertex) const {
    return layer_at(vertex) ? layer_at(vertex)->name : control_at(vertex).name;
  }

  [[noreturn]] void refuse(Vertex vertex, std::string description) const {
    const Error error({make_diagnostic(kInvalid, std::move(description))});
    if (layer_at(vertex)) throw network_.at_layer(error, vertex);
    throw at_node(error, -1, name_of(vertex), control_at(vertex).is_loop ? "Loop" : "If");
  }

  void add_use(std::vector<Use>& uses, int value, int scope = kBesideUser) const {
    if (value == kNone || network_.values[value].layer == kNone) return;
    uses.push_back({network_.values[value].layer, scope});
  }

  std::vector<Use> uses_of_layer(const LayerData& layer) const {
    std::vector<Use> uses;
    if (layer.kind == LayerKind::kIterator || layer.kind == LayerKind::kRecurrence) return uses;
    if (layer.kind == LayerKind::kConditionalOutput) return {{layer_count_ + layer.control}};
    std::span<const int> inputs = layer.inputs;
    if (layer.kind == LayerKind::kLoopOutput) {
      uses.push_back({layer_count_ + layer.control});
      inputs = inputs.subspan(1);
    }
    for (const int input : inputs) add_use(uses, input);
    for (const auto& [name, value] : layer.captures) add_use(uses, value);
    return uses;
  }

  std::vector<Use> uses_of_control(Vertex vertex) const {
    const Control& control = control_at(vertex);
    const int inside = scope_of(vertex - layer_count_);
    std::vector<Use> uses;
    const auto use = [&](int layer, int input, int scope) {
      if (layer != kNone) add_use(uses, network_.layers[layer].inputs[input], scope);
    };
    if (control.condition == kNone && control.count == kNone && control.iterators.empty()) {
      refuse(vertex, control.is_loop ? "the loop has no count, condition or iterator to end it"
                                     : "the conditional has no condition");
    }
    use(control.count, 0, kBesideUser);
    use(control.condition, 0, control.is_loop ? inside : kBesideUser);
    for (const int iterator : control.iterators) use(iterator, 0, kBesideUser);
    for (const int recurrence : control.recurrences) {
      if (network_.layers[recurrence].inputs[1] == kNone) {
        refuse(recurrence, "the recurrence has no next value");
      }
      use(recurrence, 0, kBesideUser);
      use(recurrence, 1, inside);
    }
    for (const int output : control.outputs) {
      use(output, 0, inside);
      if (!control.is_loop) use(output, 1, scope_of(vertex - layer_count_, false));
    }
    return uses;
  }

  /// Keeps the order in which layers were added, as far as it can.
  void sort(std::vector<Use> pending) {
    while (!pending.empty()) {
      const Vertex vertex = pending.back().source;
      pending.pop_back();
      State& state = vertices_[vertex];
      if (std::exchange(state.is_live, true)) continue;
      state.uses = layer_at(vertex) ? uses_of_layer(*layer_at(vertex)) : uses_of_control(vertex);
      pending.insert(pending.end(), state.uses.begin(), state.uses.end());
    }
    for (Vertex vertex = 0; vertex < layer_count_; ++vertex) {
      if (vertices_[vertex].is_live) append_after_sources(vertex);
    }
  }

  void append_after_sources(Vertex root) {
    std::vector<std::pair<Vertex, std::size_t>> path;
    const auto open = [&](Vertex vertex) {
      if (vertices_[vertex].position != kNone) return;
      if (std::exchange(vertices_[vertex].is_open, true)) {
        refuse(vertex, fmt::format("it depends on its own output, through '{}'",
                                   name_of(path.back().first)));
      }
      path.emplace_back(vertex, 0);
    };
    for (open(root); !path.empty();) {
      auto& [vertex, visited] = path.back();
      State& state = vertices_[vertex];
      if (visited < state.uses.size()) {
        open(state.uses[visited++].source);
        continue;
      }
      state.position = static_cast<int>(order_.size());
      order_.push_back(vertex);
      path.pop_back();
    }
  }

  void find_enclosers(Vertex vertex) {
    std::vector<int>& found = vertices_[vertex].enclosers;
    for (const Use& use : vertices_[vertex].uses) {
      std::ranges::copy(vertices_[use.source].enclosers, std::back_inserter(found));
      // Its users may be in a branch. It is not, as both branches share it.
      const LayerData* source = layer_at(use.source);
      if (source && source->kind == LayerKind::kConditionalInput) found.push_back(source->control);
    }
    if (is_loop_input(vertex)) found.push_back(layer_at(vertex)->control);
    std::erase_if(found, [&](int control) {
      return vertices_[layer_count_ + control].position <= vertices_[vertex].position;
    });
    std::ranges::sort(found);
    found.erase(std::unique(found.begin(), found.end()), found.end());
  }

  bool is_loop_input(Vertex vertex) const {
    const LayerData* layer = layer_at(vertex);
    return layer && (layer->kind == LayerKind::kIterator || layer->kind == LayerKind::kRecurrence);
  }

  int depth_of(int scope) const {
    int depth = 0;
    for (; scope != kOutermost; scope = parent_of(scope)) ++depth;
    return depth;
  }

  std::string describe(int scope) const {
    const Control& control = network_.controls[control_of(scope)];
    if (control.is_loop) return fmt::format("the loop '{}'", control.name);
    return fmt::format("the {} branch of '{}'", scope == scope_of(control_of(scope)), control.name);
  }

  [[noreturn]] void refuse_use(Vertex vertex, int inside, int elsewhere, Vertex user) const {
    const bool is_other_side =
        elsewhere != kOutermost && control_of(elsewhere) == control_of(inside);
    refuse(vertex, fmt::format("it is computed inside {}, but is used {}, {}", describe(inside),
                               is_other_side ? "in the other branch" : "outside it",
                               user == kNone ? "as an output of the network"
                                             : fmt::format("by '{}'", name_of(user))));
  }

  void place(Vertex vertex, int scope, Vertex user) {
    State& state = vertices_[vertex];
    while (scope != kOutermost && !std::ranges::binary_search(state.enclosers, control_of(scope))) {
      scope = parent_of(scope);
    }
    if (is_loop_input(vertex) && scope != scope_of(layer_at(vertex)->control)) {
      refuse_use(vertex, scope_of(layer_at(vertex)->control), scope, user);
    }
    if (state.scope == kNone) {
      state.scope = scope;
      state.user = user;
    } else if (state.scope != scope) {
      if (depth_of(scope) > depth_of(state.scope))
        refuse_use(vertex, scope, state.scope, state.user);
      refuse_use(vertex, state.scope, scope, user);
    }
  }

  void check_place(Vertex vertex) const {
    if (layer_at(vertex) || depth_of(vertices_[vertex].scope) < onnx::kMaxNesting) return;
    refuse(vertex,
           fmt::format("conditionals and loops are nested more than {} deep", onnx::kMaxNesting));
  }

  const Definition& network_;
  int layer_count_;
  std::vector<State> vertices_;
  std::vector<Vertex> order_;
};

}  // namespace

std::vector<std::vector<Vertex>> place_layers(const Definition& network) {
  return Placer(network).run();
}

}  // namespace ingot::network
