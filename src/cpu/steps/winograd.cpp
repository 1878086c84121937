// A 3 x 3 convolution with up to four times fewer multiplications. Each task transforms a block of
// tiles, multiplies them by some panels of the weights and transforms back, all in its own cache.
#include "cpu/simd/winograd.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <optional>

#include "base/fail.h"
#include "cpu/epilogue.h"
#include "cpu/packing.h"
#include "cpu/simd/gemm.h"
#include "cpu/steps/steps.h"

namespace ingot::cpu {
namespace {

constexpr std::int64_t kLeastChannels = 16;
constexpr std::int64_t kMostPoints = 36;
/// For one thread, to pay for reading all the weights.
constexpr std::int64_t kEnoughTiles = 32;

/// [images, height, width, channels]. Each frame of a video counts as an image.
Extents as_images(const Extents& shape) {
  return {count_of(shape, 0, shape.size() - 3), shape.end()[-3], shape.end()[-2], shape.back()};
}

/// Whether the window is 3 x 3 over the last two axes, and keeps apart the frames of any other.
bool is_three_by_three(const ir::Window& window) {
  const auto axes = std::ssize(window.size);
  for (int axis = 0; axis < axes; ++axis) {
    const bool fits = axis + 2 >= axes ? window.size[axis] == 3 && window.dilations[axis] == 1
                                       : window.size[axis] == 1 && window.pad_before[axis] == 0 &&
                                             window.pad_after[axis] == 0;
    if (!fits || window.strides[axis] != 1) return false;
  }
  return axes >= 2;
}

/// Transformed weights: for each panel, a matrix for each point.
struct Weights {
  Weights(Target target, WordFormat format, const Extents& shape, std::int64_t tile, int sharers)
      : format(format),
        channels(shape[3]),
        tile(tile),
        points((tile + 2) * (tile + 2)),
        gemm(format.is_integer() ? &integer_gemm_kernels(target).wide_pairs : &gemm_kernel(target)),
        transforms(format.is_integer() ? integer_winograd_transforms(tile)
                                       : winograd_transforms(target, tile)),
        panels(*gemm, format.words_for(channels), shape[0], sharers) {}

  std::int64_t offset(std::int64_t panel, std::int64_t point) const {
    return panels.offset(panel) * points + point * panels.depth * panels.stride_of(panel);
  }

  void pack(Target target, const float* source, float* packed) const {
    const std::int64_t row = panels.depth * format.elements;
    const std::int64_t point_stride = panels.width() * row + 16;
    std::vector<float> transformed(points * point_stride);
    for (std::int64_t panel = 0; panel < panels.count; ++panel) {
      const Panels single(*gemm, panels.depth, panels.columns_in(panel), 1);
      for (std::int64_t column = 0; column < single.columns; ++column) {
        transforms.weights(source + (panels.first_column(panel) + column) * 9 * channels, channels,
                           &transformed[column * row], point_stride);
      }
      for (std::int64_t point = 0; point < points; ++point) {
        float* matrix = &transformed[point * point_stride];
        if (format.is_integer()) make_whole(matrix, single.columns, point);
        pack_panel(target, single, 0, matrix, {0, 1, row}, packed + offset(panel, point));
      }
    }
  }

  /// Turns each row of floats into int16, which then fill its first half.
  void make_whole(float* matrix, std::int64_t rows, std::int64_t point) const {
    const auto factor = static_cast<float>(whole_factor(tile, point / (tile + 2)) *
                                           whole_factor(tile, point % (tile + 2)));
    std::vector<std::int16_t> whole(2 * panels.depth);
    for (std::int64_t r = 0; r < rows; ++r, matrix += whole.size()) {
      for (std::int64_t i = 0; i < channels; ++i)
        whole[i] = static_cast<std::int16_t>(std::lrint(matrix[i] * factor));
      std::memcpy(matrix, whole.data(), panels.depth * sizeof(float));
    }
  }

  WordFormat format;
  std::int64_t channels;
  std::int64_t tile;
  std::int64_t points;
  const GemmKernel* gemm;
  WinogradTransforms transforms;
  Panels panels;
  const float* data = nullptr;
};

class Winograd {
 public:
  Winograd(Binder& binder, const plan::Step& step, const Weights& weights)
      : weights_(weights),
        words_(binder, binder.view(step.inputs[0]), weights.format, 1),
        x_(binder, words_.view()),
        out_shape_(as_images(binder.view(step.outputs[0]).shape)),
        epilogue_(binder, step,
                  {.gain = weights.format.is_integer(),
                   .residual = true,
                   .integers = weights.format.is_integer()}),
        zeros_(weights.panels.depth),
        down_(divide_up(out_shape_[1], weights.tile)),
        across_(divide_up(out_shape_[2], weights.tile)),
        tiles_(out_shape_[0] * down_ * across_) {
    const ir::Window& window = std::get<ir::Conv>(step.primitive).window;
    pad_top_ = window.pad_before.end()[-2].evaluate(binder.symbols());
    pad_left_ = window.pad_before.back().evaluate(binder.symbols());
    share_out(binder.threads());
    const std::int64_t block = divide_up(tiles_, blocks_);
    // An odd number of cache lines spreads the points over the cache's sets.
    input_stride_ = (divide_up(block * weights.panels.depth, 16) | 1) * 16;
    product_stride_ = (divide_up(block * weights.panels.width(), 16) | 1) * 16;
    inputs_ = binder.local_floats(weights.points * input_stride_);
    products_ = binder.local_floats(weights.points * product_stride_);
    for (int thread = 0; thread < binder.threads(); ++thread) {
      const std::int64_t group =
          ThreadPool::share_start(groups_ * blocks_, thread, binder.threads()) / blocks_;
      binder.reads_first({weights.data + weights.offset(weights.panels.count * group / groups_, 0),
                          weights.panels.depth * weights.panels.width()});
    }
  }

  void operator()(const Frame& frame) const {
    words_.prepare(frame);
    x_.prepare(frame);
    frame.pool.run(groups_ * blocks_, [&](std::int64_t index, int thread) {
      const std::int64_t group = index / blocks_;
      const std::int64_t first = tiles_ * (index % blocks_) / blocks_;
      const std::int64_t count = tiles_ * (index % blocks_ + 1) / blocks_ - first;
      const std::int64_t panels = weights_.panels.count;
      transform_inputs(frame, thread, first, count);
      for (auto panel = panels * group / groups_; panel < panels * (group + 1) / groups_; ++panel) {
        const bool is_last = panel + 1 == panels * (group + 1) / groups_;
        multiply(frame, thread, count, panel, is_last);
        transform_outputs(frame, thread, first, count, panel);
      }
    });
  }

 private:
  /// A tile's image, and its first pixel of the output.
  struct Place {
    std::int64_t image, y, x;
  };

  Place place_of(std::int64_t tile) const {
    return {tile / across_ / down_, tile / across_ % down_ * weights_.tile,
            tile % across_ * weights_.tile};
  }

  /// Threads share the tiles if each gets enough. If not, they
  /// share the panels, and each transforms the same tiles.
  void share_out(int threads) {
    const Panels& panels = weights_.panels;
    const std::int64_t cache = core_cache_bytes() / std::int64_t{sizeof(float)};
    const bool weights_stay = weights_.points * panels.floats() <= cache / 2;
    groups_ = std::min(panels.count, divide_up(threads * kEnoughTiles, tiles_));
    groups_ = weights_stay && tiles_ >= 6 * threads ? 1 : std::min<std::int64_t>(groups_, threads);
    const std::int64_t fitting = cache / 3 / (weights_.points * (panels.depth + panels.width()));
    const std::int64_t block =
        weights_stay ? std::max<std::int64_t>(fitting, 12) : std::max(fitting, 2 * kEnoughTiles);
    blocks_ = std::min(round_up(divide_up(tiles_, block), divide_up(threads, groups_)), tiles_);
  }

  void transform_inputs(const Frame& frame, int thread, std::int64_t first,
                        std::int64_t count) const {
    const View& x = x_.view();
    const std::size_t down = x.shape.size() - 3;
    const std::size_t across = down + 1;
    const std::int64_t side = weights_.tile + 2;
    std::array<const float*, kMostPoints> pixels{};
    for (std::int64_t tile = 0; tile < count; ++tile) {
      const Place place = place_of(first + tile);
      const float* image = frame.data(x) + offset_at(x.shape, x.strides, down, place.image);
      for (std::int64_t i = 0, row = place.y - pad_top_; i < side; ++i, ++row) {
        for (std::int64_t j = 0, column = place.x - pad_left_; j < side; ++j, ++column) {
          const bool inside =
              row >= 0 && row < x.shape[down] && column >= 0 && column < x.shape[across];
          pixels[i * side + j] =
              inside ? image + row * x.strides[down] + column * x.strides[across] : zeros_.data();
        }
      }
      weights_.transforms.input(pixels.data(), x.shape.back(),
                                frame.data(inputs_, thread) + tile * x.shape.back(), input_stride_);
    }
  }

  void multiply(const Frame& frame, int thread, std::int64_t count, std::int64_t panel,
                bool is_last) const {
    const Panels& panels = weights_.panels;
    const std::int64_t floats = panels.depth * panels.stride_of(panel);
    for (std::int64_t point = 0; point < weights_.points; ++point) {
      const float* b = weights_.data + weights_.offset(panel, point);
      weights_.gemm->multiply({.rows = count,
                               .columns = static_cast<int>(panels.columns_in(panel)),
                               .a = frame.data(inputs_, thread) + point * input_stride_,
                               .a_stride = panels.depth,
                               .depth = panels.depth,
                               .b = b,
                               .c = frame.data(products_, thread) + point * product_stride_,
                               .c_stride = panels.width(),
                               .upcoming = is_last && point + 1 == weights_.points
                                               ? frame.next_reads(thread)
                                               : Upcoming{b + floats, floats}});
    }
  }

  void transform_outputs(const Frame& frame, int thread, std::int64_t first, std::int64_t count,
                         std::int64_t panel) const {
    const Panels& panels = weights_.panels;
    const std::int64_t width = out_shape_[2];
    Region run{.column = panels.first_column(panel), .columns = panels.columns_in(panel)};
    for (std::int64_t tile = 0; tile < count; ++tile) {
      const Place place = place_of(first + tile);
      const std::int64_t pixel = (place.image * out_shape_[1] + place.y) * width + place.x;
      const WinogradOutput output{
          .points = frame.data(products_, thread) + tile * panels.width(),
          .point_stride = product_stride_,
          .channels = run.columns,
          .out = epilogue_.result(frame) + pixel * panels.columns + run.column,
          .pixel_stride = panels.columns,
          .width = width,
          .rows = std::min(weights_.tile, out_shape_[1] - place.y),
          .columns = std::min(weights_.tile, width - place.x),
          .finish = epilogue_.finish(frame, pixel, run.column)};
      weights_.transforms.output(output);

      // The rest of the epilogue waits for a run of neighbouring tiles.
      if (run.rows == 0) run.row = pixel;
      run.rows += output.columns;
      if (place.x + output.columns < width && tile + 1 < count) continue;
      for (std::int64_t y = 0; y < output.rows; ++y, run.row += width) {
        epilogue_.complete(frame, thread, run);
      }
      run.rows = 0;
    }
  }

  Weights weights_;
  WordRows words_;
  ContiguousRows x_;
  Extents out_shape_;
  Epilogue epilogue_;
  std::vector<float> zeros_;
  std::int64_t pad_top_ = 0;
  std::int64_t pad_left_ = 0;
  /// Tiles down and across one image, and in all.
  std::int64_t down_;
  std::int64_t across_;
  std::int64_t tiles_;
  /// Of panels, and of tiles.
  std::int64_t groups_ = 1;
  std::int64_t blocks_ = 1;
  std::int64_t input_stride_ = 0;
  std::int64_t product_stride_ = 0;
  Local inputs_;
  Local products_;
};

/// The side of the tile that is expected to be fastest, or 0 for none. Times are in multiply-adds
/// for each pair of an input and an output channel.
std::int64_t best_tile(const Extents& out, std::int64_t channels, std::int64_t lanes,
                       WordFormat format) {
  // Fetching a weight from memory takes as long as using it on this many rows.
  const double fetch = 1.8 * static_cast<double>(lanes);
  // Transforming a point costs as much as multiplying it by this many channels.
  constexpr double kTransform = 10;
  std::int64_t best = 0;
  double least = 0.85 * 9 * std::max(static_cast<double>(count_of(out, 0, 3)), fetch);
  for (const std::int64_t tile : {2, 4}) {
    if (format.is_integer() && 9 * channels * 255 * 128 >> (exact_bits(tile) - 1) != 0) continue;
    const auto tiles =
        static_cast<double>(out[0] * divide_up(out[1], tile) * divide_up(out[2], tile));
    const double transforms = tiles * (kTransform / channels + kTransform / out[3]);
    const double time = (tile + 2) * (tile + 2) * (std::max(tiles, fetch) + transforms);
    if (time >= least) continue;
    least = time;
    best = tile;
  }
  return best;
}

}  // namespace

std::optional<Kernel> compile_winograd(const plan::Step& step, Compiler& compiler) {
  const auto& conv = std::get<ir::Conv>(step.primitive);

  WordFormat format = format_of(step, compiler.target());
  // Transformed bytes need 16 bits, which only pays where bytes are not much faster.
  const bool suits = !format.is_integer() || format.is_surveyed;
  if (format.is_integer()) format = {2};
  if (!suits || conv.groups != 1 || !is_three_by_three(conv.window) ||
      !compiler.is_constant(step.inputs[1])) {
    return std::nullopt;
  }
  const Extents shape = as_images(compiler.usual_view(step.inputs[1]).shape);
  if (std::min(shape[0], shape[3]) < kLeastChannels) return std::nullopt;
  const Extents out = as_images(compiler.usual_image(step.outputs[0]));
  const std::int64_t tile = best_tile(out, shape[3], gemm_kernel(compiler.target()).lanes, format);
  if (tile == 0) return std::nullopt;

  const bool few_tiles = count_of(out, 0, 3) < tile * tile * kEnoughTiles * compiler.threads();
  Weights weights(compiler.target(), format, shape, tile, few_tiles ? compiler.threads() : 1);
  weights.data = compiler.weights().pack(
      step.inputs[1], DType::kFloat32, weights.points * weights.panels.floats(),
      [weights, target = compiler.target()](const void* from, float* to) {
        weights.pack(target, static_cast<const float*>(from), to);
      });
  const std::int64_t growth =
      weights.points * weights.panels.floats() * std::int64_t{sizeof(float)} -
      count_of(shape) * (format.is_integer() ? 1 : 4);
  return Kernel{
      tactic_of(format, fmt::format("Winograd {0}x{0} (+{1:.2f} MB)", tile,
                                    static_cast<double>(growth) / 1e6)),
      [&step, weights](Binder& binder) -> Task { return Winograd(binder, step, weights); }};
}

}  // namespace ingot::cpu
