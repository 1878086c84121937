#include "passes/rewriter.h"

#include <algorithm>
#include <bit>
#include <unordered_set>

#include "base/fail.h"

namespace ingot::passes {
namespace {

constexpr int kMostSweeps = 4;
constexpr std::size_t kMostOrigins = 24;
constexpr std::size_t kMostRewritesPerNode = 500;

/// Nodes that hold more than their attributes say, and so are never merged or folded.
bool is_unique(const Node& node) {
  return node.is<ir::Opaque>() || node.is<ir::If>() || node.is<ir::Loop>() || !node.defines.empty();
}

const LazyTensor* source_of(const Node& node) {
  return node.is<ir::Constant>() ? node.as<ir::Constant>()->source.get() : nullptr;
}

std::size_t hash_of(const Node& node, const std::vector<Dim>& dims) {
  std::size_t hash = mix_hash(node.primitive.index(), std::bit_cast<std::size_t>(source_of(node)));
  for (const Value* input : node.inputs) hash = mix_hash(hash, std::bit_cast<std::size_t>(input));
  for (const Dim& dim : dims) hash = mix_hash(hash, dim.hash());
  for (const ir::Instruction& instruction : node.program) {
    hash = mix_hash(hash, static_cast<std::size_t>(instruction.op));
    hash = mix_hash(hash, std::bit_cast<std::size_t>(instruction.real) + instruction.integer);
  }
  return hash;
}

bool compute_the_same(const Node& a, const Node& b) {
  const auto same_type = [](const auto& x, const auto& y) {
    return x->dtype == y->dtype && x->shape == y->shape;
  };
  return a.primitive.index() == b.primitive.index() && a.inputs == b.inputs &&
         a.program == b.program && source_of(a) == source_of(b) &&
         std::ranges::equal(a.outputs, b.outputs, same_type) &&
         attributes_of(a.primitive) == attributes_of(b.primitive);
}

void note_symbols(const std::vector<Dim>& dims, std::unordered_set<int>& mentioned) {
  for (const Dim& dim : dims) {
    for (const Symbol& symbol : dim.symbols()) mentioned.insert(symbol.id);
  }
}

void note_symbols(const Node& node, std::unordered_set<int>& mentioned) {
  note_symbols(dims_of(node), mentioned);
  for (const ir::Graph* region : regions_of(node)) {
    for (const auto& input : region->inputs) note_symbols(input->shape, mentioned);
    for (const Node& inner : region->nodes) note_symbols(inner, mentioned);
  }
}

}  // namespace

void merge_origins(Node& node, const std::vector<ir::Origin>& origins) {
  for (const ir::Origin& origin : origins) {
    if (node.origins.size() >= kMostOrigins) break;
    const bool known = std::ranges::any_of(node.origins, [&](const ir::Origin& other) {
      return other.index == origin.index && other.name == origin.name;
    });
    if (known) continue;
    const auto later = [&](const ir::Origin& other) { return other.index > origin.index; };
    node.origins.insert(std::ranges::find_if(node.origins, later), origin);
  }
}

Rewriter::Rewriter(ir::Graph& graph, const Options& options)
    : graph_(&graph), options_(options), builder_(graph) {
  exit_ = &builder_.add(ir::Opaque{.name = "outputs", .repeatable = false}, graph.outputs, {});
  graph.outputs.clear();
}

void Rewriter::finish() {
  graph_->outputs = exit_->inputs;
  graph_->erase(exit_->position);
  exit_ = nullptr;
}

Value* Rewriter::add(ir::Primitive primitive, std::vector<Value*> inputs, ir::Type type,
                     ir::Program program) {
  return builder_
      .add(std::move(primitive), std::move(inputs), {std::move(type)}, std::move(program))
      .output();
}

bool Rewriter::is_output(const Value* value) const {
  return std::ranges::find(value->users, exit_) != value->users.end();
}

Rewriter::Facts Rewriter::derive_facts(const Node& node) {
  const std::vector<Dim> dims = ir::dims_of(node);
  const auto* opaque = node.as<ir::Opaque>();
  const bool foldable = opaque ? opaque->repeatable : !is_unique(node);
  Facts facts{.constant = foldable && ingot::is_constant(dims), .hash = hash_of(node, dims)};
  for (const Value* input : node.inputs) {
    const Facts upstream = facts_of(input);
    facts.constant = facts.constant && upstream.constant;
    facts.depth = std::max(facts.depth, upstream.depth);
  }
  if (!facts.constant && !is_view(node.primitive)) ++facts.depth;
  return facts_[&node] = facts;
}

Rewriter::Facts Rewriter::facts_of(const Value* value) {
  if (!value->producer) return {};
  const auto known = facts_.find(value->producer);
  return known != facts_.end() ? known->second : derive_facts(*value->producer);
}

bool Rewriter::is_dead(const Node& node) const {
  return !node.outputs.empty() && node.defines.empty() &&
         std::ranges::all_of(node.outputs,
                             [](const auto& output) { return output->users.empty(); });
}

std::vector<ir::Origin> Rewriter::erase(Node& node) {
  std::vector<ir::Origin> origins;
  std::vector<Node*> pending{&node};
  while (!pending.empty()) {
    Node& dead = *pending.back();
    pending.pop_back();
    if (const auto facts = facts_.find(&dead); facts != facts_.end()) {
      auto [entry, end] = visited_.equal_range(facts->second.hash);
      while (entry != end && entry->second != &dead) ++entry;
      if (entry != end) visited_.erase(entry);
      if (!facts->second.constant && !is_view(dead.primitive)) {
        origins.insert(origins.end(), dead.origins.begin(), dead.origins.end());
      }
      facts_.erase(facts);
    }
    std::vector<Node*> producers;
    for (const Value* input : dead.inputs) {
      if (input->producer) producers.push_back(input->producer);
    }
    std::ranges::sort(producers);
    producers.erase(std::unique(producers.begin(), producers.end()), producers.end());
    if (next_ == dead.position) ++next_;
    graph_->erase(dead.position);
    for (Node* producer : producers) {
      if (is_dead(*producer)) pending.push_back(producer);
    }
  }
  return origins;
}

void Rewriter::redirect(Value* old_value, Value* new_value) {
  if (new_value->name.empty()) new_value->name = std::move(old_value->name);
  graph_->replace_uses(old_value, new_value);
}

Node* Rewriter::find_twin(const Node& node, std::size_t hash) const {
  for (auto [entry, end] = visited_.equal_range(hash); entry != end; ++entry) {
    if (compute_the_same(node, *entry->second)) return entry->second;
  }
  return nullptr;
}

bool Rewriter::try_rule(Rule rule, Node& node) {
  const std::size_t count = graph_->nodes.size();
  Value* result = rule(*this, node);
  if (!result) {
    while (graph_->nodes.size() > count) {
      facts_.erase(&*std::prev(node.position));
      graph_->erase(std::prev(node.position));
    }
    return false;
  }
  result = builder_.relabel(result, node.output()->shape);
  next_ = std::prev(node.position, static_cast<std::ptrdiff_t>(graph_->nodes.size() - count));
  // The last new node that computes takes over the origins of those that it replaces.
  Node* heir = result->producer;
  while (heir && is_view(heir->primitive)) heir = heir->inputs[0]->producer;
  const bool is_new = std::any_of(next_, node.position, [&](Node& made) { return &made == heir; });
  redirect(node.output(), result);
  const std::vector<ir::Origin> origins = erase(node);
  if (is_new) merge_origins(*heir, origins);
  return true;
}

bool Rewriter::visit(Node& node, std::initializer_list<RuleTable> tables) {
  if (is_dead(node)) {
    erase(node);
    return true;
  }
  const std::size_t hash = derive_facts(node).hash;
  if (is_unique(node)) return false;
  if (const Node* twin = find_twin(node, hash)) {
    for (int i = 0; i < node.outputs.size(); ++i) redirect(node.output(i), twin->output(i));
    erase(node);
    return true;
  }
  if (node.outputs.size() == 1) {
    move_to(node);
    for (const RuleTable& table : tables) {
      for (const Rule rule : table) {
        if (try_rule(rule, node)) return true;
      }
    }
  }
  visited_.emplace(hash, &node);
  facts_[&node].sweep = sweep_;
  return false;
}

bool Rewriter::sweep(std::initializer_list<RuleTable> tables) {
  visited_.clear();
  ++sweep_;
  const std::size_t limit = kMostRewritesPerNode * graph_->nodes.size();
  std::size_t rewrites = 0;
  for (next_ = graph_->nodes.begin(); next_ != graph_->nodes.end();) {
    if (visit(*next_++, tables) && ++rewrites > limit) {
      fail(ErrorCode::kInternalError, "the rewrite rules do not settle, near a {}",
           name_of(next_->primitive));
    }
  }
  return rewrites > 0;
}

void Rewriter::apply(std::initializer_list<RuleTable> tables) {
  int sweeps = 1;
  while (sweep(tables) && sweeps < kMostSweeps) ++sweeps;
}

void Rewriter::remove_dead_code() {
  const bool has_definers =
      std::ranges::any_of(graph_->nodes, [](const Node& node) { return !node.defines.empty(); });
  std::unordered_set<int> mentioned;
  const auto is_mentioned = [&](const Symbol& symbol) { return mentioned.contains(symbol.id); };
  const auto is_used = [](const auto& output) { return !output->users.empty(); };
  for (auto position = graph_->nodes.end(); position != graph_->nodes.begin();) {
    const Node& node = *--position;
    const bool has_effect = node.outputs.empty() && !node.is<ir::ReadSizes>();
    if (!has_effect && std::ranges::none_of(node.outputs, is_used) &&
        std::ranges::none_of(node.defines, is_mentioned)) {
      facts_.erase(&node);
      position = graph_->erase(position);
    } else if (has_definers) {
      note_symbols(node, mentioned);
    }
  }
}

void Rewriter::hoist_constants() {
  std::list<Node> constants;
  for (auto position = graph_->nodes.begin(); position != graph_->nodes.end();) {
    const Node& node = *position++;
    if (!node.outputs.empty() && is_constant(node.output())) {
      constants.splice(constants.end(), graph_->nodes, node.position);
    }
  }
  graph_->nodes.splice(graph_->nodes.begin(), constants);
}

}  // namespace ingot::passes
