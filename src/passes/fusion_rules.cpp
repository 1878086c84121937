// Rules that fuse a Map with the Maps that feed it, or into the epilogue of a product.
#include <algorithm>

#include "passes/match.h"
#include "passes/quantized.h"
#include "passes/reindex.h"
#include "passes/rules.h"

namespace ingot::passes {
namespace {

using ir::Instruction;

/// A constant of one element costs a kernel no more than a literal does.
bool is_number(Rewriter& rewriter, const Value* value) {
  return rewriter.is_constant(value) && element_count(value->shape) == 1;
}

std::vector<Value*> tensors_among(Rewriter& rewriter, std::vector<Value*> operands) {
  std::erase_if(operands, [&](const Value* operand) { return is_number(rewriter, operand); });
  return operands;
}

struct Limits {
  std::size_t instructions;
  std::size_t operands;

  bool allow(Rewriter& rewriter, const Expression& expression) const {
    return expression.program.size() <= instructions &&
           tensors_among(rewriter, expression.operands).size() <= operands;
  }
};
constexpr Limits kCompiledMap{128, 16};
constexpr Limits kInterpretedMap{64, 12};
constexpr Limits kEpilogue{48, 6};
/// What may be computed more than once, and by how many readers, to save a kernel.
constexpr Limits kCheapMap{32, 4};
constexpr int kMostReaders = 4;

bool fetches(const ir::Program& program) {
  return has_op(program, Op::kFetch) || has_op(program, Op::kFetchOrZero);
}

/// Whether only a few Maps read the value, through any views.
bool is_read_by_few_maps(const Value* value) {
  std::vector<const Value*> pending{value};
  int readers = 0;
  for (int visits = 0; !pending.empty(); ++visits) {
    const Value* next = pending.back();
    pending.pop_back();
    if (visits > 4 * kMostReaders || next->users.size() > kMostReaders) return false;
    for (const Node* user : next->users) {
      if (is_view(user->primitive)) {
        pending.push_back(user->output());
      } else if (!user->is<ir::Map>() || ++readers > kMostReaders) {
        return false;
      }
    }
  }
  return true;
}

bool is_worth_inlining(Rewriter& rewriter, const Node& reader, int slot, const ViewChain& chain) {
  const Node& map = *chain.base->producer;
  const bool compiled = rewriter.options().compiles_maps;
  const bool fetched = is_fetched(reader.program, slot);
  const bool cheap = map.program.size() <= kCheapMap.instructions &&
                     tensors_among(rewriter, map.inputs).size() <= kCheapMap.operands;
  const bool once = chain.is_private() && !fetched &&
                    element_count(chain.base->shape) == element_count(reader.output()->shape);
  if (cheap && splat_of(chain.base)) return true;
  if (rewriter.is_constant(reader.output())) return once && chain.views.empty();
  // A constant costs nothing when the model runs, though positions are cheaper still than loads.
  if (rewriter.is_constant(chain.base)) return compiled && cheap && map.inputs.empty() && !fetched;
  if (!compiled) return once || (cheap && map.inputs.empty() && !fetched);
  return once || (chain.is_private() && !fetched) ||
         (cheap && (map.inputs.empty() || is_read_by_few_maps(chain.base)));
}

/// Whether loading its operands at a position outside the expression would fail, as fetching it
/// did.
bool operands_span(const Expression& expression) {
  for (int axis = 0; axis < expression.shape.size(); ++axis) {
    const auto spans = [&](const Instruction& instruction) {
      return instruction.op == Op::kLoad &&
             expression.operands[instruction.slot]->shape[axis] == expression.shape[axis];
    };
    if (std::ranges::none_of(expression.program, spans)) return false;
  }
  return true;
}

/// The expression's value where `fetch` reads it, unless that would change which runs fail.
std::optional<int> fetch_inline(Formula& formula, const Expression& source,
                                const Instruction& fetch) {
  const std::vector<int>& position = fetch.args;
  const int inside = formula.is_inside(position, source.shape);
  if (!formula.is_literal(inside, 1) &&
      (fetch.op == Op::kFetch ? !operands_span(source) : has_op(source.program, Op::kFetch))) {
    return std::nullopt;
  }
  const int result = formula.copy(source, [&](const Instruction& step) -> std::optional<int> {
    if (step.op == Op::kIndex) return position[step.slot];
    if (step.op != Op::kLoad) return std::nullopt;
    Value* operand = source.operands[step.slot];
    std::vector<int> at = position;
    for (int axis = 0; axis < operand->rank(); ++axis) {
      if (operand->shape[axis] == 1 && source.shape[axis] != 1) at[axis] = formula.size(0);
    }
    return formula.fetch(fetch.op, operand, std::move(at));
  });
  if (fetch.op == Op::kFetch) return result;
  return formula.apply(Op::kSelect, {inside, result, formula.add({.type = fetch.type})});
}

/// `reader` with the Map behind one of its operands written into it.
std::optional<Expression> inline_operand(Rewriter& rewriter, const Node& reader, int slot) {
  const ViewChain chain = view_chain(reader.inputs[slot]);
  const Node* map = made_by<ir::Map>(chain.base);
  if (!map || chain.base->dtype == DType::kString ||
      !is_worth_inlining(rewriter, reader, slot, chain)) {
    return std::nullopt;
  }
  std::optional<Expression> source = expression_of(*map);
  if (splat_of(chain.base)) {
    source->shape = reader.inputs[slot]->shape;
  } else {
    for (const Node* view : chain.views) {
      source = through_view(rewriter, *source, *view);
      if (!source) return std::nullopt;
    }
  }
  Formula formula(reader.output()->shape);
  const auto repeat = [&](const Instruction& step) {
    const bool is_repeated = step.op == Op::kIndex && source->shape[step.slot] == 1;
    return is_repeated ? std::optional(formula.size(0)) : std::nullopt;
  };
  bool refused = false;
  const auto substitute = [&](const Instruction& step) -> std::optional<int> {
    if (!reads_operand(step.op) || step.slot != slot) return std::nullopt;
    if (step.op == Op::kLoad) return formula.copy(*source, repeat);
    const std::optional<int> result = fetch_inline(formula, *source, step);
    refused = refused || !result;
    return result;
  };
  const int result = formula.copy(expression_of(reader), substitute);
  return refused ? std::nullopt : std::optional(formula.finish(result));
}

Value* simplify_map(Rewriter& rewriter, Node& node) {
  if (!node.is<ir::Map>()) return nullptr;
  const Expression before = expression_of(node);
  Formula formula(before.shape);
  Expression after = formula.finish(formula.copy(before));
  return after == before ? nullptr : add_map(rewriter, std::move(after), node.output()->dtype);
}

Value* fuse_maps(Rewriter& rewriter, Node& node) {
  if (!node.is<ir::Map>()) return nullptr;
  const Limits& limits = rewriter.options().compiles_maps ? kCompiledMap : kInterpretedMap;
  for (int slot = 0; slot < node.inputs.size(); ++slot) {
    std::optional<Expression> fused = inline_operand(rewriter, node, slot);
    if (fused && limits.allow(rewriter, *fused)) {
      return add_map(rewriter, std::move(*fused), node.output()->dtype);
    }
  }
  return nullptr;
}

bool is_plain_arithmetic(const ir::Program& program) {
  const auto is_wide = [](const Instruction& step) { return size_of(step.type) > sizeof(float); };
  return !fetches(program) && std::ranges::none_of(program, is_wide);
}

/// Epilogues stay simple, so that every device can attach them to its fastest kernels.
bool suits_epilogue(Rewriter& rewriter, const Node& map, const Node& host) {
  const Value* output = map.output();
  // Bytes are cheaper to pass on than floats, to a Map that can dequantise them itself.
  if (is_byte(host.output()->dtype) && is_float(output->dtype) &&
      tensors_among(rewriter, map.inputs).size() == 1 && has_one_use(output) &&
      output->users[0]->is<ir::Map>()) {
    return false;
  }
  return is_plain_arithmetic(map.program) &&
         (is_layer_float(output->dtype) || is_integer(host.inputs[0]->dtype) ||
          (rewriter.options().integer_products && is_byte(output->dtype)));
}

Value* fuse_into_host(Rewriter& rewriter, const Node& map, int slot) {
  const ViewChain chain = view_chain(map.inputs[slot]);
  const Node* host = chain.base->producer;
  if (!host || !has_epilogue(host->primitive) || !chain.is_private() ||
      map.inputs[slot]->shape != map.output()->shape || rewriter.is_constant(chain.base) ||
      !suits_epilogue(rewriter, map, *host)) {
    return nullptr;
  }
  // The host's value becomes the result first, so that only the other operands are reindexed.
  std::optional<Expression> tail = expression_of(map);
  for (Instruction& step : tail->program) {
    if (step.op == Op::kLoad && step.slot == slot) step = {.op = Op::kResult, .type = step.type};
  }
  for (auto view = chain.views.rbegin(); view != chain.views.rend() && tail; ++view) {
    if (const auto* transpose = (*view)->as<ir::Transpose>()) {
      tail = transposed(rewriter, *tail, inverse(transpose->permutation));
    } else if ((*view)->is<ir::Reshape>()) {
      tail = reshaped(rewriter, *tail, (*view)->inputs[0]->shape);
    } else {
      return nullptr;
    }
  }
  if (!tail) return nullptr;
  Formula formula(chain.base->shape);
  const int head = formula.copy(expression_of(*host));
  Expression epilogue = formula.finish(formula.copy(*tail, [&](const Instruction& step) {
    return step.op == Op::kResult ? std::optional(head) : std::nullopt;
  }));
  if (!kEpilogue.allow(rewriter, epilogue) || !has_op(epilogue.program, Op::kResult))
    return nullptr;
  return replay(rewriter, chain,
                add_with_epilogue(rewriter, *host, std::move(epilogue), map.output()->dtype));
}

/// Of two products, the later takes the epilogue: the other's result is ready by then.
Value* fuse_epilogue(Rewriter& rewriter, Node& node) {
  if (!node.is<ir::Map>()) return nullptr;
  std::vector<std::pair<int, int>> candidates;
  for (int slot = 0; slot < node.inputs.size(); ++slot) {
    candidates.emplace_back(-rewriter.depth(node.inputs[slot]), slot);
  }
  std::ranges::sort(candidates);
  for (const auto& [depth, slot] : candidates) {
    if (Value* fused = fuse_into_host(rewriter, node, slot)) return fused;
  }
  return nullptr;
}

/// Whether a Map made the value from one tensor of bytes alone.
bool is_dequantized(Rewriter& rewriter, Value* value) {
  const Node* map = made_by<ir::Map>(view_chain(value).base);
  if (!map || !is_float(value->dtype) || rewriter.is_constant(value)) return false;
  const std::vector<Value*> tensors = tensors_among(rewriter, map->inputs);
  return tensors.size() == 1 && size_of(tensors[0]->dtype) == 1 && is_integer(tensors[0]->dtype) &&
         is_plain_arithmetic(map->program);
}

/// These go in first, so that an epilogue holds scalars as literals and reads bytes as they are.
Value* inline_leaves(Rewriter& rewriter, Node& node) {
  for (int slot = 0; node.is<ir::Map>() && slot < node.inputs.size(); ++slot) {
    if (!literal_of(node.inputs[slot]) && !is_dequantized(rewriter, node.inputs[slot])) continue;
    if (std::optional<Expression> fused = inline_operand(rewriter, node, slot)) {
      return add_map(rewriter, std::move(*fused), node.output()->dtype);
    }
  }
  return nullptr;
}

}  // namespace

RuleTable fusion_rules() {
  static constexpr Rule kRules[] = {inline_leaves, simplify_map, fuse_epilogue, fuse_maps};
  return kRules;
}

}  // namespace ingot::passes
