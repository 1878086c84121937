#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/fail.h"
#include "cuda/codegen/epilogue.h"
#include "cuda/codegen/wgmma.h"
#include "cuda/tactics/channel_bands.h"
#include "cuda/tactics/families.h"
#include "cuda/tactics/hopper_tiling.h"
#include "cuda/tactics/product.h"

namespace ingot::cuda {
namespace {

/// The left operand as the copy engine reads it: rows of `channels`, once for each tap.
struct Form {
  Product product;
  DType dtype = DType::kFloat16;
  /// Two for full float32, which the kernel holds as sums of two TF32 numbers.
  int parts = 1;
  std::int64_t taps = 1;
  std::int64_t channels = 0;
  /// Set unless the rows are those of a sliding window.
  std::optional<Dim> row_stride;
  /// For a grouped convolution, whose `channels` are then a window.
  std::optional<ChannelBands> bands;

  std::int64_t element_bytes() const { return static_cast<std::int64_t>(size_of(dtype)); }
  std::int64_t slices_per_tap() const {
    return round_up(channels * element_bytes(), kSliceBytes) / kSliceBytes;
  }
  std::int64_t slices() const { return taps * slices_per_tap(); }
  std::int64_t packed_columns() const { return round_up(product.n.value(), 32); }
  /// A tile may reach past the last column, into weights whose products it then discards.
  std::int64_t packed_bytes() const {
    return (slices() * packed_columns() + kWidestTile - 32) * kSliceBytes * parts;
  }
};

std::optional<Form> form_of(const Problem& problem) {
  const std::optional<Product> product = product_of(problem.step);
  if (!product || !problem.target.is_hopper()) return std::nullopt;
  const plan::Operand& x = problem.input(0);
  const plan::Operand& w = problem.input(1);
  const int last = static_cast<int>(x.layout.shape.size()) - 1;

  const DType weight_type = x.dtype == DType::kUint8 ? DType::kInt8 : x.dtype;
  const int chunk = 16 / static_cast<int>(size_of(x.dtype));
  if (!has_wgmma(x.dtype) || w.dtype != weight_type ||
      (product->parts != 1 && !product->is_convolution) || !problem.whole_weight(w) ||
      vector_width(x.layout, chunk) != chunk || !product->n.is_constant()) {
    return std::nullopt;
  }
  Form form{*product, x.dtype,
            x.dtype == DType::kFloat32 && problem.precision != Precision::kTf32 ? 2 : 1};
  if (!product->is_convolution) {
    form.channels = product->k.value();
    form.row_stride = product->m == 1 ? product->k : single_stride(x.layout, 0, last);
    if (!form.row_stride || form.row_stride->bounds().least < form.channels) return std::nullopt;
    return form;
  }
  if (!std::holds_alternative<ir::Conv>(problem.step.primitive) || last > 3) return std::nullopt;
  const Geometry geometry(problem.step, 2);
  form.channels = w.layout.shape.back().value();
  form.taps = product->k.value() / form.channels;
  const ir::Window& window = geometry.window;
  if (form.taps == 1 && std::ranges::max(window.strides) == 1 &&
      geometry.input == geometry.output) {
    form.row_stride = x.layout.shape.back();
  }
  if (product->parts != 1) {
    // A zero weight would spread an infinity to other groups, which float32 must not do.
    if (form.channels == 1 || x.dtype == DType::kFloat32) return std::nullopt;
    form.bands = {product->parts.value(), form.channels, product->n.value(), chunk};
    form.channels = form.bands->window();
    form.product.n = product->parts * product->n;
  }
  return copy_engine_handles(window) ? std::optional(form) : std::nullopt;
}

/// The tensor cores would truncate. A value that has no finite rounding is left as it is.
float nearest_tf32(float value) {
  const auto rounded =
      std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + 0x1000) & ~0x1fffU);
  return std::isfinite(value) && std::isfinite(rounded) ? rounded : value;
}

/// With two parts, what rounding leaves of each 8 columns follows them.
void round_to_tf32(const Tensor& packed, int parts) {
  constexpr std::size_t kGroup = std::size_t{8} * kSliceBytes / sizeof(float);
  const std::span<float> values = elements<float>(packed);
  for (std::size_t group = 0; group < values.size(); group += parts * kGroup) {
    for (std::size_t i = group; i < group + kGroup; ++i) {
      const float whole = values[i];
      values[i] = nearest_tf32(whole);
      if (parts > 1 && std::isfinite(whole)) values[i + kGroup] = whole - values[i];
    }
  }
}

/// In the order that the kernel's header describes.
Tensor pack_weights(const Form& form, Tensor weight) {
  const std::int64_t packed_columns = form.packed_columns();
  const std::int64_t n = form.product.n.value();
  if (!form.product.is_convolution) {
    weight = transposed(weight.reshaped({form.channels, n}), std::array{1, 0});
  }
  if (form.bands) weight = form.bands->spread(weight);
  Tensor packed(weight.dtype(), {form.packed_bytes() / form.element_bytes()});
  const std::int64_t chunks = form.channels * form.element_bytes() / 16;
  const std::int64_t slices_per_tap = form.slices_per_tap();
  const std::byte* source = bytes_of(weight);
  std::byte* target = bytes_of(packed);
  for (std::int64_t column = 0; column < n; ++column) {
    const std::int64_t line =
        column / 32 * 32 + column % 8 / 2 * 8 + column % 32 / 8 * 2 + column % 2;
    for (std::int64_t tap = 0; tap < form.taps; ++tap) {
      for (std::int64_t chunk = 0; chunk < chunks; ++chunk, source += 16) {
        const std::int64_t slice = tap * slices_per_tap + chunk / 8;
        const std::int64_t row = (slice * packed_columns + line / 8 * 8) * form.parts + line % 8;
        std::memcpy(target + row * kSliceBytes + ((chunk ^ line) & 7) * 16, source, 16);
      }
    }
  }
  if (form.dtype == DType::kFloat32) round_to_tf32(packed, form.parts);
  return packed;
}

/// How many bands of the epilogue's operands fit in the registers that the sums leave.
int bands_ahead(const Problem& problem, const Tiling& tiling) {
  const int threads = tiling.threads() * tiling.blocks_per_sm;
  const int registers = tiling.threads() == 384 ? 232 : std::min(168, 65536 / (threads + 96));
  const std::int64_t spare =
      registers - tiling.parts * tiling.sums_per_thread() - (tiling.parts > 1 ? 76 : 28);
  std::int64_t per_band = 1;
  for (std::size_t slot = 2; slot < problem.step.inputs.size(); ++slot) {
    const plan::Operand& operand = problem.step.inputs[slot];
    // All the bands share a single number.
    if (operand.layout.strides == Shape(operand.layout.strides.size())) continue;
    const int last = static_cast<int>(operand.layout.shape.size()) - 1;
    const bool per_row = last > 0 && single_stride(operand.layout, 0, last) != Dim(0);
    per_band += static_cast<std::int64_t>(2 * size_of(operand.dtype)) *
                (per_row ? 2 * tiling.row_blocks : 1);
  }

  return static_cast<int>(std::clamp<std::int64_t>(spare / per_band, 1, tiling.tile_n / 32));
}

void write_tiling(KernelWriter& writer, const Tiling& tiling) {
  const int cluster = tiling.split * tiling.pair;
  writer.declare(cluster > 1 ? fmt::format("#define CLUSTER __cluster_dims__({}, 1, 1)", cluster)
                             : "#define CLUSTER");
  writer.constant("kGroups", tiling.groups);
  writer.constant("kRowBlocks", tiling.row_blocks);
  writer.constant("kTileN", tiling.tile_n);
  writer.constant("kTakeTurns", tiling.take_turns);
  writer.constant("kSplit", tiling.split);
  writer.constant("kPair", tiling.pair);
  writer.constant("kPersistent", tiling.persistent);
  writer.constant("kStages", tiling.stages);
  writer.constant("kKeepsWeights", tiling.kept_slices > 0);
  writer.constant("kBlocksPerSm", tiling.blocks_per_sm);
  writer.constant("kBandsAhead", bands_ahead(writer.problem(), tiling));
}

Tactic hopper_tactic(const Problem& problem, const Form& form, const Tiling& tiling) {
  const Dim& m = form.product.m;
  const Dim tiles =
      ceil_div(m, tiling.tile_m() * tiling.pair) * ceil_div(form.product.n, tiling.tile_n);
  const Dim clusters =
      tiling.persistent
          ? min(tiles, problem.target.multiprocessors * tiling.blocks_per_sm / tiling.pair)
          : tiles;
  const int box_rows = static_cast<int>(
      m.is_constant() ? std::clamp<std::int64_t>(round_up(m.value(), 8), 8, tiling.tile_m())
                      : tiling.tile_m());

  KernelWriter writer(problem, "hopper_product");
  writer.declare(fmt::format("#define CONVOLUTION {:d}", !form.row_stride));
  writer.type("Sum", sum_type(form.dtype));
  writer.declare(wgmma_code("wgmma", form.dtype, tiling.tile_n, form.parts > 1));
  writer.declare(fmt::format("#define PARTS {}", form.parts));
  write_tiling(writer, tiling);
  writer.constant("kSlices", form.slices());
  writer.constant("kPackedColumns", form.packed_columns());
  writer.constant("kEvenRows",
                  m.known_factor() % (std::int64_t{tiling.tile_m()} * tiling.pair) == 0);
  writer.constant("kLoadedRows", box_rows);
  const ChannelBands bands = form.bands.value_or(ChannelBands{1, 0, 1, 1});
  writer.declare(
      fmt::format("INLINE int first_channel(u32 n) {{ return min(n / {0} * {0} / {1} * {2} / {3} * "
                  "{3}, {4}U); }}",
                  bands.columns(), bands.group_outputs, bands.group_inputs, bands.alignment,
                  bands.last_start()));
  writer.type("X", form.dtype);
  writer.pointer("w", {kPackedBuffer, form.dtype});
  plan::Operand x = problem.input(0);
  if (form.parts > 1) x.dtype = DType::kUint32;
  if (form.row_stride) {
    x.layout = {{m, x.layout.shape.back()}, {*form.row_stride, 1}, x.layout.offset};
    writer.tensor_map("map", [=](const Frame& frame) { return encode_rows(x, box_rows, frame); });
  } else {
    write_window(writer, problem.step);
    writer.tensor_map("map", [=, geometry = Geometry(problem.step, 2)](const Frame& frame) {
      return encode_windows(x, geometry, box_rows, frame);
    });
  }
  write_epilogue(writer, problem.step, 8);

  Tactic tactic = writer.finish(clusters * (tiling.split * tiling.pair), tiling.threads(),
                                tiling.shared_bytes());
  tactic.packing = {*problem.whole_weight(problem.input(1)), form.packed_bytes(),
                    [=](const Tensor& weight) { return pack_weights(form, weight); }};
  return tactic;
}

}  // namespace

bool suits_hopper_product(const Problem& problem) { return form_of(problem).has_value(); }

void add_hopper_product(const Problem& problem, Candidates& candidates) {
  const std::optional<Form> form = form_of(problem);
  if (!form) return;
  for (const Tiling& tiling : promising_tilings(
           problem.usually(form->product.m), form->product.n.value(), form->slices(), form->parts,
           form->bands ? form->bands->columns() : 0, problem.target, problem.is_usual)) {
    candidates.push_back({{"hopper_product", tiling.settings()},
                          [=, &problem] { return hopper_tactic(problem, *form, tiling); }});
  }
}

}  // namespace ingot::cuda
