#include <algorithm>
#include <set>

#include "cuda/codegen/kernel_writer.h"
#include "cuda/tactics/families.h"

namespace ingot::cuda {
namespace {

struct Sizes {
  explicit Sizes(const Problem& problem)
      : heads(problem.input(0).layout.shape[0] * problem.input(0).layout.shape[1]),
        queries(problem.input(0).layout.shape[2]),
        keys(problem.input(1).layout.shape[2]),
        depth(static_cast<int>(problem.input(0).layout.shape[3].value())),
        value_depth(static_cast<int>(problem.input(2).layout.shape[3].value())) {}

  /// Over the whole batch.
  Dim heads;
  Dim queries;
  Dim keys;
  int depth;
  int value_depth;
};

/// Adds what `kernels/attention_common.cuh` needs, and returns the number of blocks.
Dim write_attention(KernelWriter& writer, int queries_per_block) {
  const Problem& problem = writer.problem();
  const auto& attention = std::get<ir::Attention>(problem.step.primitive);
  const Sizes sizes(problem);
  const bool has_bias = problem.step.inputs.size() > 3;
  const plan::Operand& bias = problem.input(has_bias ? 3 : 0);
  writer.constant("kQueries", queries_per_block);
  writer.constant("kDepth", sizes.depth);
  writer.constant("kValueDepth", sizes.value_depth);
  writer.constant("kHasBias", has_bias);
  writer.constant("kCausal", attention.causal);
  writer.constant("kZeroMaskedRows", attention.zero_masked_rows);
  writer.constant("kScaleIsPositive", attention.scale > 0);
  writer.real("scale", attention.scale);
  writer.type("X", problem.input(0).dtype);
  writer.type("Bias", bias.dtype);
  writer.type("Y", problem.output().dtype);
  writer.pointer("y", problem.output());
  for (const auto& [name, operand] :
       std::initializer_list<std::pair<std::string, plan::Operand>>{{"q", problem.input(0)},
                                                                    {"k", problem.input(1)},
                                                                    {"v", problem.input(2)},
                                                                    {"bias", bias}}) {
    writer.pointer(name, operand);
    writer.size(name + "_batch", operand.layout.strides[0]);
    writer.size(name + "_head", operand.layout.strides[1]);
    writer.size(name + "_row", operand.layout.strides[2]);
  }
  writer.size("bias_column", bias.layout.strides[3]);
  const Dim& heads = problem.input(0).layout.shape[1];
  writer.size("heads", heads);
  writer.size("heads_per_group", floor_div(heads, max(problem.input(1).layout.shape[1], 1)));
  writer.size("queries", sizes.queries);
  writer.size("keys", sizes.keys);
  writer.size("causal_offset", attention.causal_offset);
  return sizes.heads * ceil_div(sizes.queries, queries_per_block);
}

Tactic plain_tactic(const Problem& problem, int queries) {
  const Sizes sizes(problem);
  KernelWriter writer(problem, "plain_attention");
  const Dim blocks = write_attention(writer, queries);
  const auto floats =
      queries * sizes.depth + 32 * ((sizes.depth | 1) + round_up(sizes.value_depth, 32));
  return writer.finish(blocks, 128, static_cast<int>(floats * sizeof(float)));
}

struct FlashTiling {
  int row_warps;
  int key_warps;
  int keys;

  auto operator<=>(const FlashTiling&) const = default;  // NOLINT(modernize-use-nullptr)
  int buffers(const Sizes& sizes) const {
    return sizes.keys.bounds().most <= std::int64_t{keys} * key_warps ? 1 : 2;
  }
  int shared_bytes(const Sizes& sizes) const {
    const auto pitch = static_cast<int>(round_up(sizes.depth, 16)) + 8;
    const auto value_pitch = static_cast<int>(round_up(sizes.value_depth, 16)) + 8;
    const int inputs =
        16 * row_warps * pitch + buffers(sizes) * keys * key_warps * (pitch + value_pitch);
    return std::max(2 * inputs, 4 * key_warps * 16 * row_warps * (value_pitch + 2));
  }
};

Tactic flash_tactic(const Problem& problem, const FlashTiling& tiling) {
  const Sizes sizes(problem);
  KernelWriter writer(problem, "flash_attention");
  const Dim blocks = write_attention(writer, 16 * tiling.row_warps);
  writer.constant("kKeyWarps", tiling.key_warps);
  writer.constant("kKeys", tiling.keys);
  writer.constant("kBuffers", tiling.buffers(sizes));
  return writer.finish(blocks, 32 * tiling.row_warps * tiling.key_warps,
                       tiling.shared_bytes(sizes));
}

std::set<FlashTiling> flash_tilings(const Problem& problem) {
  const Sizes sizes(problem);
  const auto sixteens = [&](const Dim& size) {
    return std::max<std::int64_t>(problem.usually(ceil_div(size, 16)), 1);
  };
  // The least part size, up to `most`, that covers `total` in as few parts.
  const auto even_part = [](std::int64_t total, std::int64_t most) {
    return static_cast<int>(ceil_div(total, ceil_div(total, most)).value());
  };
  const std::int64_t rows = sixteens(sizes.queries);
  const std::int64_t keys = sixteens(sizes.keys);
  std::set<FlashTiling> tilings;
  for (const int row_warps : {4, 8}) {
    for (const int most : {2, 4})
      tilings.insert({even_part(rows, row_warps), 1, 16 * even_part(keys, most)});
  }
  if (problem.usually(sizes.heads) * rows <= std::int64_t{8} * problem.target.multiprocessors) {
    for (const int row_warps : {1, 2}) {
      for (const int most : {1, 2, 4}) {
        const int each = even_part(keys, most);
        tilings.insert(
            {even_part(rows, row_warps), even_part(ceil_div(keys, each).value(), 8), 16 * each});
      }
    }
  }
  std::erase_if(tilings, [&](const FlashTiling& tiling) {
    return tiling.shared_bytes(sizes) > problem.target.shared_bytes;
  });
  return tilings;
}

}  // namespace

void add_attention(const Problem& problem, Candidates& candidates) {
  if (!std::holds_alternative<ir::Attention>(problem.step.primitive)) return;
  const auto aligned = [&](int input) { return vector_width(problem.input(input).layout, 8) == 8; };
  if (is_16_bit_float(problem.input(0).dtype) && aligned(0) && aligned(1) && aligned(2)) {
    for (const FlashTiling& tiling : flash_tilings(problem)) {
      candidates.push_back({{"flash_attention", {tiling.row_warps, tiling.key_warps, tiling.keys}},
                            [=, &problem] { return flash_tactic(problem, tiling); }});
    }
  }
  const bool has_flash = !candidates.empty();
  for (const int queries : {8, 32}) {
    candidates.push_back({{"plain_attention", {queries}},
                          [=, &problem] { return plain_tactic(problem, queries); },
                          has_flash});
  }
}

}  // namespace ingot::cuda
