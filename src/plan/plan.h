// What a device executes: a straight run of steps over strided views of buffers.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <unordered_set>
#include <vector>

#include "ir/graph.h"

namespace ingot::plan {

/// Strides and offset count elements. A repeated axis has stride 0, as does one of constant size 1.
struct Layout {
  Shape shape;
  Shape strides;
  Dim offset = 0;
};

Layout dense_layout(Shape shape);
/// Row-major with no gaps, at any offset.
bool is_dense(const Layout& layout);

struct Operand {
  int buffer = 0;
  DType dtype = DType::kFloat32;
  Layout layout;
};

struct Buffer {
  enum class Kind : std::uint8_t { kInput, kOutput, kWeight, kScratch };
  Kind kind = Kind::kScratch;
  /// Among the block's inputs, outputs or weights.
  int index = 0;
  Dim bytes = 0;
  /// The steps that write it first and read it last.
  int first_step = 0;
  int last_step = 0;
  /// An output whose start the caller has filled: the block writes only its end.
  bool is_appended = false;
};

using Sources = std::unordered_set<const LazyTensor*>;

/// A value that depends only on constants.
struct Weight {
  DType dtype = DType::kFloat32;
  std::vector<std::int64_t> shape;
  /// Runs its part of the weight program, from the source weights. Safe from any thread.
  std::function<Tensor()> compute;
  /// Lists what it is computed from. Null if it has no source.
  std::function<Sources()> sources;
};

/// The boundaries of branches and loops within a block, which nest: kIf, the steps of one branch,
/// kElse, those of the other, kEndIf; or kLoop, the body, kNextTrip.
///
/// Such a step's first output is two int64 of state, the first of which is the trip. Its other
/// outputs are copies of its last inputs, which are dense; one that has an extra axis takes its
/// copy at the trip's index. Before those inputs come the condition, for kIf, or the condition and
/// the limit, for kLoop and kNextTrip.
///
/// A branch or a body that holds for only some sizes starts with a kRefusal, which has only the
/// state. At other sizes it stands for the whole region, and fails a run that enters it.
enum class Control : std::uint8_t { kNone, kIf, kElse, kEndIf, kLoop, kNextTrip, kRefusal };

/// Of a whole branch or loop, so kElse does neither.
inline bool opens_region(Control control) {
  return control == Control::kIf || control == Control::kLoop;
}
inline bool closes_region(Control control) {
  return control == Control::kEndIf || control == Control::kNextTrip;
}

/// A node with its views resolved. An operand that the program loads has the output's shape, with
/// strides of 0 where it repeats. So has an Attention's bias that of the scores, and a batched
/// MatMul's operands have the output's leading axes. Outputs are dense and overlap no input.
struct Step {
  ir::Primitive primitive;
  ir::Program program;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::vector<ir::Origin> origins;
  Control control = Control::kNone;
  /// For kRefusal, the region's Require nodes.
  std::vector<const ir::Node*> requirements = {};
};

struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Weight> weights;
  std::vector<Step> steps;
  /// Every symbol that the steps mention: their values identify one shape of the block.
  std::vector<int> symbol_ids;
};

/// Merges the neighbouring axes in [first, last) that all the layouts, which share a shape, walk as
/// one, and drops those of size 1. At least one axis is left in their place.
void merge_axes(std::vector<Layout*> layouts, int first, int last);

/// The arithmetic of a step and the least bytes that it must move, for profiles.
struct Work {
  double flops = 0;
  double bytes = 0;
};
Work work_of(const Step& step, const SymbolValues& symbols);

}  // namespace ingot::plan
