#include <algorithm>
#include <cstring>

#include "cuda/codegen/epilogue.h"
#include "cuda/tactics/families.h"

namespace ingot::cuda {
namespace {

constexpr std::int64_t kChunk = 32;

/// The kernel explains each field.
struct Tiling {
  int column_tiles;
  int row_tiles;
  int warps;
};

int bits_of(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUint8 ? 8 : 4; }

std::int64_t packed_bytes(DType dtype, std::int64_t columns, std::int64_t depth) {
  return round_up(columns, 16) * depth * bits_of(dtype) / 8;
}

/// In the order that the kernel's header describes, and raised to be unsigned.
Tensor pack_weights(const Tensor& weight, std::int64_t columns, std::int64_t depth) {
  const int bits = bits_of(weight.dtype());
  const int raise = is_signed(weight.dtype()) ? 1 << (bits - 1) : 0;
  Tensor packed(DType::kUint8, {packed_bytes(weight.dtype(), columns, depth)});
  const auto* source = reinterpret_cast<const std::uint8_t*>(bytes_of(weight));
  for (std::int64_t column = 0; column < columns; ++column) {
    for (std::int64_t k = 0; k < depth; k += 8) {
      const std::int64_t lane =
          (column / 16 * depth + k) / kChunk * 32 + column % 8 * 4 + k / 8 % 4;
      std::uint64_t eight = 0;
      for (int i = 0; i < 8; ++i) {
        eight |= std::uint64_t{static_cast<std::uint8_t>(*source++ + raise)} << bits * i;
      }
      std::memcpy(bytes_of(packed) + (2 * lane + column / 8 % 2) * bits, &eight, bits);
    }
  }
  return packed;
}

Tactic quantized_tactic(const Problem& problem, const Tiling& tiling) {
  const plan::Operand& x = problem.input(0);
  const plan::Operand& w = problem.input(1);
  const std::int64_t columns = w.layout.shape[0].value();
  const std::int64_t depth = w.layout.shape[1].value();
  const int last = static_cast<int>(x.layout.shape.size()) - 1;
  KernelWriter writer(problem, "quantized_product");
  writer.constant("kColumnTiles", tiling.column_tiles);
  writer.constant("kRowTiles", tiling.row_tiles);
  writer.constant("kAhead", tiling.row_tiles > 1 ? 1 : 4 / std::min(tiling.column_tiles, 2));
  writer.constant("kPieces", problem.precision == Precision::kFp32 ? 3 : 2);
  writer.constant("kBits", bits_of(w.dtype));
  writer.constant("kSignedWeights", is_signed(w.dtype));
  writer.constant("kDepth", depth);
  writer.constant(
      "kBlockSize",
      std::min(std::get<ir::QuantizedMatMul>(problem.step.primitive).block_size, depth));
  writer.type("X", x.dtype);
  writer.pointer("x", x);
  writer.pointer("w", {kPackedBuffer, DType::kUint32});
  writer.pointer("scales", problem.input(2));
  writer.pointer("zeros", problem.input(3));
  writer.offset_function("x_row", x.layout, 0, last);
  write_epilogue(writer, problem.step, 1);
  Tactic tactic = writer.finish(ceil_div(extent(x.layout.shape, 0, last), 8 * tiling.row_tiles) *
                                    ceil_div(columns, 16 * tiling.column_tiles),
                                32 * tiling.warps);
  tactic.packing = {*problem.whole_weight(w), packed_bytes(w.dtype, columns, depth),
                    [=](const Tensor& weight) { return pack_weights(weight, columns, depth); }};
  return tactic;
}

}  // namespace

bool suits_quantized_product(const Problem& problem) {
  const auto* product = std::get_if<ir::QuantizedMatMul>(&problem.step.primitive);
  if (product == nullptr || !problem.whole_weight(problem.input(1)) ||
      !problem.is_weight(problem.input(2)) || !problem.is_weight(problem.input(3))) {
    return false;
  }
  const std::int64_t depth = problem.input(1).layout.shape[1].value();
  return depth % kChunk == 0 && std::min(product->block_size, depth) % kChunk == 0 &&
         vector_width(problem.input(0).layout, 4) == 4;
}

void add_quantized_product(const Problem& problem, Candidates& candidates) {
  if (!suits_quantized_product(problem)) return;
  const Shape& x = problem.input(0).layout.shape;
  const bool few_rows = problem.usually(extent(x, 0, static_cast<int>(x.size()) - 1)) <= 8;
  for (const Tiling tiling : few_rows ? std::vector<Tiling>{{1, 1, 8}, {2, 1, 8}, {4, 1, 4}}
                                      : std::vector<Tiling>{{2, 2, 8}, {4, 4, 4}}) {
    candidates.push_back(
        {{"quantized_product", {tiling.column_tiles, tiling.row_tiles, tiling.warps}},
         [=, &problem] { return quantized_tactic(problem, tiling); }});
  }
}

}  // namespace ingot::cuda
