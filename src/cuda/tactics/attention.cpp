#include <algorithm>
#include <set>

#include "cuda/codegen/kernel_writer.h"
#include "cuda/codegen/wgmma.h"
#include "cuda/tactics/families.h"
#include "cuda/tactics/tensor_maps.h"

namespace ingot::cuda {
namespace {

struct Sizes {
  explicit Sizes(const Problem& problem)
      : heads(problem.input(0).layout.shape[0] * problem.input(0).layout.shape[1]),
        queries(problem.input(0).layout.shape[2]),
        keys(problem.input(1).layout.shape[2]),
        depth(static_cast<int>(problem.input(0).layout.shape[3].value())),
        value_depth(static_cast<int>(problem.input(2).layout.shape[3].value())),
        element_bytes(static_cast<int>(size_of(problem.input(0).dtype))) {}

  /// Over the whole batch.
  Dim heads;
  Dim queries;
  Dim keys;
  int depth;
  int value_depth;
  int element_bytes;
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

  auto operator<=>(const FlashTiling&) const = default;
  int buffers(const Sizes& sizes) const {
    return sizes.keys.bounds().most <= std::int64_t{keys} * key_warps ? 1 : 2;
  }
  int shared_bytes(const Sizes& sizes) const {
    const int chunk = 16 / sizes.element_bytes;
    const auto pitch = static_cast<int>(round_up(sizes.depth, 16)) + chunk;
    const auto value_pitch = static_cast<int>(round_up(sizes.value_depth, 16)) + chunk;
    const int inputs =
        16 * row_warps * pitch + buffers(sizes) * keys * key_warps * (pitch + value_pitch);
    return std::max(sizes.element_bytes * inputs,
                    4 * key_warps * 16 * row_warps * (value_pitch + 2));
  }
};

Tactic flash_tactic(const Problem& problem, const FlashTiling& tiling) {
  const Sizes sizes(problem);
  KernelWriter writer(problem, "flash_attention");
  const Dim blocks = write_attention(writer, 16 * tiling.row_warps);
  writer.declare(fmt::format("#define FLOAT32 {:d}", sizes.element_bytes == 4));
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

Tactic hopper_tactic(const Problem& problem, int groups, int keys) {
  const Sizes sizes(problem);
  const int buffers = sizes.keys.bounds().most <= keys ? 1 : 2;
  const int slabs = (sizes.depth + 63) / 64;
  const int value_slabs = (sizes.value_depth + 63) / 64;
  const int shared_bytes =
      (64 * groups * slabs + buffers * keys * (slabs + value_slabs)) * kSliceBytes + 16 * buffers;
  const int bias_rows = problem.step.inputs.size() <= 3           ? 0
                        : problem.input(3).layout.strides[2] == 0 ? 1
                                                                  : 2;
  const int registers = keys * (3 + bias_rows) / 4 + 32 * value_slabs + 28;
  KernelWriter writer(problem, "hopper_attention");
  writer.declare(wgmma_code("score", problem.input(0).dtype, keys));
  writer.declare(wgmma_code("add_values", problem.input(0).dtype, 64, true));
  const Dim blocks = write_attention(writer, 64 * groups);
  writer.constant("kKeys", keys);
  writer.constant("kBuffers", buffers);
  writer.constant(
      "kBlocksPerSm",
      std::max(1, std::min(512 / groups / registers, problem.target.shared_bytes / shared_bytes)));
  for (const int input : {0, 1, 2}) {
    writer.tensor_map(std::string(1, "qkv"[input]) + "_map",
                      [x = problem.input(input), rows = input == 0 ? 64 * groups : keys](
                          const Frame& frame) { return encode_rows(x, rows, frame); });
  }
  Tactic tactic = writer.finish(blocks, 128 * groups, shared_bytes);
  if (!sizes.keys.is_constant()) {
    tactic.fits = [count = sizes.keys](const SymbolValues& symbols) {
      return count.evaluate(symbols) > 0;
    };
  }
  return tactic;
}

void add_hopper_tactics(const Problem& problem, Candidates& candidates) {
  const Sizes sizes(problem);
  const auto is_copyable = [&](int input) {
    const plan::Layout& layout = problem.input(input).layout;
    return std::ranges::all_of(std::array{0, 1, 2}, [&](int axis) {
      return layout.shape[axis] == 1 ||
             (layout.strides[axis] != 0 && layout.strides[axis].bounds().least >= 0);
    });
  };
  const std::int64_t keys = problem.usually(sizes.keys);
  if (!problem.target.is_hopper() || sizes.element_bytes != 2 ||
      !is_16_bit_float(problem.output().dtype) || std::max(sizes.depth, sizes.value_depth) > 128 ||
      problem.usually(sizes.queries) <= 32 || keys == 0 ||
      !std::ranges::all_of(std::array{0, 1, 2}, is_copyable)) {
    return;
  }
  const bool has_bias = problem.step.inputs.size() > 3;
  std::set<int> key_counts;
  for (const std::int64_t most :
       {64, 128, has_bias || sizes.value_depth > 64 || keys > 256 ? 128 : 256}) {
    key_counts.insert(static_cast<int>(round_up(ceil_div(keys, ceil_div(keys, most)).value(), 16)));
  }
  for (const int groups : {1, 2}) {
    for (const int count : key_counts) {
      candidates.push_back({{"hopper_attention", {groups, count}},
                            [=, &problem] { return hopper_tactic(problem, groups, count); }});
    }
  }
}

}  // namespace

void add_attention(const Problem& problem, Candidates& candidates) {
  if (!std::holds_alternative<ir::Attention>(problem.step.primitive)) return;
  const auto aligned = [&](int input) { return vector_width(problem.input(input).layout, 8) == 8; };
  if (aligned(0) && aligned(1) && aligned(2)) {
    add_hopper_tactics(problem, candidates);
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
