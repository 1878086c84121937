// Recognises the Maps that the importer writes, before any are fused: one operation each.
#pragma once

#include <optional>
#include <vector>

#include "passes/rewriter.h"

namespace ingot::passes {

/// The Map whose one value fills all of `value`, through any views: it has no operand or position.
const Node* splat_of(Value* value);
/// The literal that fills all of `value`.
const ir::Instruction* literal_of(Value* value);
/// The same, for a float.
std::optional<double> real_of(Value* value);

/// The operands, if a Map made `value` by just that operation; else none.
std::vector<Value*> operands_of(const Value* value, Op op);

struct WithLiteral {
  Value* operand = nullptr;
  double literal = 0;
};
/// Of `operand op literal`, in either order if the operation commutes.
std::optional<WithLiteral> match_with_literal(const Value* value, Op op);
/// Of a product with a literal or a division by one, the latter as its reciprocal.
std::optional<WithLiteral> match_scale(const Value* value);

/// float32, float16 or bfloat16: the types in which a model's layers compute.
bool is_layer_float(DType dtype);

}  // namespace ingot::passes
