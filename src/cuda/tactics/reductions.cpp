#include <algorithm>
#include <bit>

#include "cuda/codegen/epilogue.h"
#include "cuda/tactics/families.h"

namespace ingot::cuda {
namespace {

int power_of_two_within(std::int64_t value, int least, int most) {
  return static_cast<int>(
      std::bit_ceil<std::uint64_t>(std::clamp<std::int64_t>(value, least, most)));
}

Tactic reduce_tactic(const Problem& problem, const ir::Reduce& reduce) {
  const plan::Operand& x = problem.input(0);
  plan::Layout kept;
  plan::Layout reduced;
  bool along_rows = false;
  for (int axis = 0; axis < std::ssize(x.layout.shape); ++axis) {
    const bool is_reduced = std::ranges::binary_search(reduce.axes, axis);
    (is_reduced ? reduced : kept).shape.push_back(x.layout.shape[axis]);
    (is_reduced ? reduced : kept).strides.push_back(x.layout.strides[axis]);
    along_rows = along_rows || (is_reduced && x.layout.strides[axis] == 1);
  }
  const Dim outputs = element_count(kept.shape);
  const Dim length = element_count(reduced.shape);
  // Enough members to fill the GPU, each with a few elements; and whole sectors for each warp.
  const std::int64_t wanted =
      1024 * problem.target.multiprocessors / std::max<std::int64_t>(problem.usually(outputs), 1);
  const int team =
      power_of_two_within(std::min(problem.usually(length) / 8,
                                   along_rows ? std::max<std::int64_t>(wanted, 32) : wanted),
                          1, along_rows ? 1024 : 64);
  const int threads = std::max(128, along_rows ? team : 16 * team);

  KernelWriter writer(problem, "reduce");
  writer.constant("kKind", static_cast<int>(reduce.kind));
  writer.constant("kPreferLast", reduce.prefer_last);
  writer.constant("kTeam", team);
  writer.constant("kAlongRows", along_rows);
  writer.type("Sum", ir::held_type(x.dtype));
  writer.type("Y", problem.output().dtype);
  writer.pointer("x", x);
  writer.pointer("y", problem.output());
  writer.size("outputs", outputs);
  writer.size("length", length);
  writer.offset_function("kept_offset", kept, 0, static_cast<int>(kept.shape.size()));
  writer.offset_function("reduced_offset", reduced, 0, static_cast<int>(reduced.shape.size()));
  return writer.finish(ceil_div(outputs, threads / team), threads);
}

/// As `kernels/rows.cuh` numbers them.
int row_kind(const ir::Primitive& primitive) {
  if (const auto* softmax = std::get_if<ir::Softmax>(&primitive)) return softmax->log ? 1 : 0;
  return std::get<ir::Normalize>(primitive).center ? 2 : 3;
}

Tactic rows_tactic(const Problem& problem, int width, int team, int threads) {
  constexpr std::int64_t kMostHeld = 64;
  constexpr std::int64_t kMostFetchedEarly = 32;
  const plan::Operand& x = problem.input(0);
  const int last = static_cast<int>(x.layout.shape.size()) - 1;
  const Dim& columns = x.layout.shape.back();
  const auto* normalize = std::get_if<ir::Normalize>(&problem.step.primitive);
  std::int64_t held = columns.is_constant() ? ceil_div(columns, team * width).value() : 0;
  if (held * width > kMostHeld) held = 0;
  const Dim rows = extent(x.layout.shape, 0, last);
  const bool one_wave = problem.usually(rows) * team <= 512 * problem.target.multiprocessors;

  KernelWriter writer(problem, "rows");
  writer.constant("kKind", row_kind(problem.step.primitive));
  writer.constant("kTeam", team);
  writer.constant("kHeld", held);
  writer.constant("kFetchEarly", one_wave && held > 0 && held * width <= kMostFetchedEarly);
  writer.real("epsilon", normalize != nullptr ? normalize->epsilon : 0);
  writer.type("X", x.dtype);
  writer.type("Sum", sum_type(x.dtype));
  writer.pointer("x", x);
  writer.offset_function("row_offset", x.layout, 0, last);
  write_epilogue(writer, problem.step, width);
  return writer.finish(ceil_div(rows, threads / team), threads);
}

}  // namespace

void add_reduce(const Problem& problem, Candidates& candidates) {
  if (const auto* reduce = std::get_if<ir::Reduce>(&problem.step.primitive)) {
    candidates.push_back(
        {{"reduce"}, [&problem, reduce] { return reduce_tactic(problem, *reduce); }});
  }
}

void add_rows(const Problem& problem, Candidates& candidates) {
  const ir::Primitive& primitive = problem.step.primitive;
  if (!std::holds_alternative<ir::Softmax>(primitive) &&
      !std::holds_alternative<ir::Normalize>(primitive)) {
    return;
  }
  const plan::Operand& x = problem.input(0);
  const int widest = vector_width(x.layout, 16 / static_cast<int>(size_of(x.dtype)));
  const std::int64_t columns = problem.usually(x.layout.shape.back());
  const auto add = [&](int width, int team, int threads) {
    const plan::Tactic id{"rows", {width, team, threads}};
    const auto same = [&](const Candidate& other) { return other.id.settings == id.settings; };
    if (std::ranges::any_of(candidates, same)) return;
    candidates.push_back(
        {id, [=, &problem] { return rows_tactic(problem, width, team, threads); }});
  };
  // Few threads a row suit many rows; the others shorten a small problem.
  const int few = power_of_two_within(columns / 32, columns >= 128 ? 32 : 1, 1024);
  const int many = power_of_two_within(columns / widest, 1, 1024);
  add(widest, few, std::max(few, 256));
  add(widest, few, std::max(few, 32));
  add(widest, many, std::max(many, 32));
  if (widest > 1) add(widest / 2, few, std::max(few, 32));
}

}  // namespace ingot::cuda
