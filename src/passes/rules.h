// The tables of rules, and the passes that are not rules. passes.cpp puts them in order.
#pragma once

#include "passes/rewriter.h"

namespace ingot::passes {

/// Merges views, and orders those left: reshapes and slices, then a transpose, then a broadcast.
RuleTable view_rules();
/// Literals, needless broadcasts and nodes that do nothing.
RuleTable simplify_rules();
/// Moves transposes downstream, where they meet their inverses.
RuleTable layout_rules();
/// Normalisations, softmax and GELU, from their parts.
RuleTable composite_rules();
RuleTable attention_rules();
/// Finds causal masks among the biases of attentions. Their Maps must have been fused.
RuleTable causal_rules();
/// Moves padding and constant scales into products.
RuleTable folding_rules();
/// Lets products read quantised values as they are stored.
RuleTable quantized_rules();
/// Folds output scales into constants, and keeps values in bytes where they are only moved.
RuleTable requantize_rules();
/// Turns data movement into Maps, on a device that compiles them.
RuleTable lowering_rules();
/// One of those.
Value* transposed_conv_as_conv(Rewriter& rewriter, Node& node);
RuleTable fusion_rules();
/// Merges the products of one input. The constants must have been hoisted.
RuleTable sibling_rules();
/// Lets a Map write the layout that its reader wants. It undoes `layout_rules`.
RuleTable final_layout_rules();

/// Stores float32 values as `narrow` where that is safe.
void narrow_storage(Rewriter& rewriter, DType narrow);

/// Gives a node's regions their own copies of the constants that they capture.
void copy_constants_into_regions(Node& node);
void drop_unused_captures(ir::Graph& graph, Node& node);

}  // namespace ingot::passes
