// A convolution, the depthwise one after it and, if there is one, the pointwise one after that, as
// one kernel. A task goes down a band of the image and keeps only the few lines that the depthwise
// window covers, so the wide tensors in between never leave the core's cache. In a quantised
// model, the first may read bytes and the depthwise one write them.
#include <algorithm>
#include <array>
#include <optional>

#include "cpu/simd/window.h"
#include "cpu/steps/conv.h"
#include "cpu/steps/steps.h"

namespace ingot::cpu {
namespace {

constexpr std::int64_t kTallestWindow = 9;
constexpr std::int64_t kDeepestSum = 1024;
/// Narrow lines are taken together, until a product has about this many rows.
constexpr std::int64_t kPixelsAtOnce = 96;

struct Chain {
  const plan::Step* expand;
  const plan::Step* depthwise;
  /// May be null.
  const plan::Step* project;
  PackedOperand expand_weights;
  PackedOperand depthwise_weights;
  std::optional<PackedOperand> project_weights;
};

/// Threads share bands, unless those would be so short that computing the lines between them twice
/// costs too much. Then they share the channels too.
std::int64_t channel_sharers(const Extents& out, int threads) {
  constexpr std::int64_t kShortestBand = 7;
  const std::int64_t bands = out[0] * std::max<std::int64_t>(out[1] / kShortestBand, 1);
  std::int64_t sharers = divide_up(threads, bands);
  while (threads % sharers != 0) ++sharers;
  return sharers;
}

class Separable {
 public:
  Separable(Binder& binder, const Chain& chain)
      : convolve_(window_kernels(binder.target()).convolve),
        windows_(binder, *chain.expand),
        rows_(windows_.shape(binder, *chain.expand)),
        expand_(chain.expand_weights.bind(binder)),
        gemm_(&expand_.format.kernel(binder.target())),
        surveyor_(binder, rows_, expand_.format),
        depthwise_(chain.depthwise_weights.bind(binder)),
        window_(std::get<ir::Conv>(chain.depthwise->primitive).window),
        pad_(evaluate(window_.pad_before, binder.symbols())),
        in_shape_(binder.view(chain.expand->outputs[0]).shape),
        out_(binder.view(chain.depthwise->outputs[0])),
        after_expand_(expand_.format.is_integer()
                          ? Epilogue(binder, *chain.expand, kIntegerProduct)
                          : Epilogue(binder, *chain.expand, expand_.panels.width())),
        after_depthwise_(writes_bytes() ? Epilogue(binder, *chain.depthwise, {.own_tiles = true})
                                        : Epilogue(binder, *chain.depthwise, out_.shape[3])),
        groups_(std::min(channel_sharers(out_.shape, binder.threads()), expand_.panels.count)) {
    const std::int64_t lines = out_.shape[0] * out_.shape[1];
    bands_ = std::min(divide_up(binder.threads(), groups_), lines);
    lines_at_once_ = std::min(divide_up(kPixelsAtOnce, out_.shape[2] + 1), out_.shape[1]);
    ring_lines_ = (lines_at_once_ - 1) * window_.strides[0] + reach();
    // Lines that wrap round take a product of their own, so a short band gets room for all.
    const std::int64_t band = std::min(divide_up(lines, bands_), out_.shape[1]);
    if (band <= lines_at_once_) ring_lines_ = std::max(ring_lines_, in_shape_[1]);
    rings_ = binder.local_floats(expand_.panels.count * ring_lines_ * line_floats());
    for (std::int64_t thread = 0; thread < bands_ * groups_; ++thread) {
      binder.reads_first(expand_.panel(first_panel(thread / bands_)));
    }
    if (writes_bytes())
      filtered_ = binder.local_floats(lines_at_once_ * out_.shape[2] * expand_.panels.width());
    if (chain.project == nullptr) return;
    filtered_ = binder.local_floats(lines_at_once_ * out_.shape[2] * out_.shape[3]);
    ProductShape pixels{.matrices = {{}},
                        .rows = count_of(out_.shape, 0, 3),
                        .a_stride = out_.shape[3],
                        .depth = out_.shape[3]};
    project_.emplace(binder, *chain.project, pixels, chain.project_weights->bind(binder));
  }

  void operator()(const Frame& frame) const {
    const float* x = windows_.prepare(frame);
    const Survey survey = surveyor_.run(frame, x);
    const std::int64_t height = out_.shape[1];
    const std::int64_t lines = out_.shape[0] * height;
    frame.pool.run(groups_ * bands_, [&](std::int64_t index, int thread) {
      const std::int64_t end = lines * (index % bands_ + 1) / bands_;
      for (std::int64_t line = lines * (index % bands_) / bands_; line < end;) {
        const std::int64_t count = std::min(end - line, height - line % height);
        run_band({frame, thread, x, survey, line / height, index / bands_}, line % height, count);
        line += count;
      }
    });
    if (project_ && groups_ > 1) project_->run(frame, frame.data(out_));
  }

 private:
  struct Band {
    const Frame& frame;
    int thread;
    const float* x;
    const Survey& survey;
    std::int64_t image;
    std::int64_t group;
  };

  bool writes_bytes() const { return is_integer(out_.dtype); }
  std::int64_t reach() const { return (window_.size[0] - 1) * window_.dilations[0] + 1; }
  std::int64_t top_of(std::int64_t line) const { return line * window_.strides[0] - pad_[0]; }
  std::int64_t line_floats() const { return in_shape_[2] * expand_.panels.width(); }
  std::int64_t first_panel(std::int64_t group) const {
    return expand_.panels.count * group / groups_;
  }
  float* ring_line(const Band& band, std::int64_t ring, std::int64_t line) const {
    return band.frame.data(rings_, band.thread) +
           (ring * ring_lines_ + line % ring_lines_) * line_floats();
  }

  void run_band(const Band& band, std::int64_t first, std::int64_t count) const {
    const bool projects = project_ && groups_ == 1;
    const std::int64_t chunks = divide_up(count, lines_at_once_);
    const std::int64_t end_panel = first_panel(band.group + 1);
    std::int64_t expanded = 0;
    for (std::int64_t chunk = 0; chunk < chunks; ++chunk) {
      const std::int64_t begin = first + count * chunk / chunks;
      const std::int64_t end = first + count * (chunk + 1) / chunks;
      const std::int64_t from = std::max(expanded, top_of(begin));
      expanded = std::clamp<std::int64_t>(top_of(end - 1) + reach(), 0, in_shape_[1]);
      const std::int64_t pixel = (band.image * out_.shape[1] + begin) * out_.shape[2];
      float* filtered = projects || writes_bytes() ? band.frame.data(filtered_, band.thread)
                                                   : band.frame.data(out_) + pixel * out_.shape[3];
      for (std::int64_t panel = first_panel(band.group); panel < end_panel; ++panel) {
        // With one chunk, no line outlives its panel, and one ring stays in the nearest cache.
        const std::int64_t ring = chunks == 1 ? 0 : panel;
        const Upcoming next = chunk > 0 ? Upcoming{} : after_panel(band, panel);
        expand(band, panel, ring, from, expanded, next);
        filter(band, panel, ring, begin, end, filtered);
      }
      if (!projects) continue;
      project_->run_rows(band.frame, band.thread, filtered, pixel, (end - begin) * out_.shape[2],
                         chunk + 1 == chunks ? band.frame.next_reads(band.thread) : Upcoming{});
    }
  }

  Upcoming after_panel(const Band& band, std::int64_t panel) const {
    if (panel + 1 < first_panel(band.group + 1)) return expand_.panel(panel + 1);
    if (!project_) return band.frame.next_reads(band.thread);
    return project_->first_reads(groups_ == 1 ? 0 : band.thread);
  }

  void expand(const Band& band, std::int64_t panel, std::int64_t ring, std::int64_t begin,
              std::int64_t end, Upcoming upcoming) const {
    const Panels& panels = expand_.panels;
    for (std::int64_t line = begin, count = 0; line < end; line += count) {
      count = std::min(end - line, ring_lines_ - line % ring_lines_);
      PanelProduct product =
          rows_.rows_from(band.x, (band.image * in_shape_[1] + line) * in_shape_[2]);
      product.rows = count * in_shape_[2];
      product.columns = static_cast<int>(panels.columns_in(panel));
      product.b = expand_.panel(panel).data;
      if (expand_.format.shifts_a)
        product.first_sums = product.b + (panels.depth - 1) * panels.stride_of(panel);
      product.c = ring_line(band, ring, line);
      product.c_stride = panels.width();
      product.finish = after_expand_.finish(band.frame, 0, panels.first_column(panel));
      product.survey = band.survey;
      product.upcoming = upcoming;
      gemm_->multiply(product);
      after_expand_.complete_at(band.frame, band.thread, product.c, product.rows, product.columns);
    }
  }

  void filter(const Band& band, std::int64_t panel, std::int64_t ring, std::int64_t begin,
              std::int64_t end, float* out) const {
    const std::int64_t column = expand_.panels.first_column(panel);
    const std::int64_t channels = expand_.panels.columns_in(panel);
    std::array<InputLine, kTallestWindow> inputs;
    WindowLine line{.lines = inputs.data(),
                    .in_width = in_shape_[2],
                    .in_stride = expand_.panels.width(),
                    .weight_stride = depthwise_.panels.stride_of(0),
                    .channels = channels,
                    .size = window_.size[1],
                    .step = window_.strides[1],
                    .dilation = window_.dilations[1],
                    .pad_before = pad_[1],
                    .out = writes_bytes() ? out : out + column,
                    .out_width = out_.shape[2],
                    .out_stride = writes_bytes() ? channels : out_.shape[3],
                    .finish = after_depthwise_.finish(band.frame, 0, column)};
    for (std::int64_t y = begin; y < end; ++y, line.out += line.out_width * line.out_stride) {
      line.line_count = 0;
      for (std::int64_t tap = 0; tap < window_.size[0]; ++tap) {
        const std::int64_t source = top_of(y) + tap * window_.dilations[0];
        if (source < 0 || source >= in_shape_[1]) continue;
        inputs[line.line_count++] = {
            ring_line(band, ring, source),
            depthwise_.constant + tap * line.size * line.weight_stride + column};
      }
      convolve_(line);
    }
    const Region region{(band.image * out_.shape[1] + begin) * line.out_width,
                        (end - begin) * line.out_width, column, channels};
    if (writes_bytes()) return after_depthwise_.complete(band.frame, band.thread, region, out);
    after_depthwise_.complete_at(band.frame, band.thread, out + column, region.rows, channels);
  }

  WindowKernels::Kernel convolve_;
  Windows windows_;
  ProductShape rows_;
  PackedOperand::Bound expand_;
  const GemmKernel* gemm_;
  Surveyor surveyor_;
  PackedOperand::Bound depthwise_;
  ir::Window window_;
  Extents pad_;
  /// The depthwise convolution's input and output.
  Extents in_shape_;
  View out_;
  Epilogue after_expand_;
  Epilogue after_depthwise_;
  std::optional<Product> project_;
  /// Of panels, and of lines.
  std::int64_t groups_;
  std::int64_t bands_ = 1;
  std::int64_t lines_at_once_ = 1;
  std::int64_t ring_lines_ = 1;
  Local rings_;
  Local filtered_;
};

/// Null unless the step is a two-dimensional convolution by constant weights, of floats or, if
/// allowed, of bytes.
const ir::Conv* plain_conv(const plan::Step& step, const Compiler& compiler,
                           bool allows_bytes = false) {
  const DType type = step.inputs.empty() ? DType::kBool : step.inputs[0].dtype;
  const auto* conv = std::get_if<ir::Conv>(&step.primitive);
  const bool is_plain = conv != nullptr && conv->window.size.size() == 2 &&
                        (type == DType::kFloat32 || (allows_bytes && is_integer(type))) &&
                        compiler.is_constant(step.inputs[1]) &&
                        element_count(step.inputs[1].layout.shape) != 0;
  return is_plain ? conv : nullptr;
}

/// Whether the first step's output is read only by the next step, and whole.
bool feeds_only_next(const plan::Plan& plan, std::size_t first) {
  const plan::Operand& made = plan.steps[first].outputs[0];
  const plan::Buffer& buffer = plan.buffers[made.buffer];
  if (buffer.kind != plan::Buffer::Kind::kScratch || buffer.last_step != first + 1) return false;
  const std::vector<plan::Operand>& inputs = plan.steps[first + 1].inputs;
  return std::ranges::count(inputs, made.buffer, &plan::Operand::buffer) == 1 &&
         inputs[0].buffer == made.buffer && inputs[0].layout.shape == made.layout.shape &&
         plan::is_dense(inputs[0].layout);
}

bool is_pointwise(const ir::Conv& conv) {
  const ir::Window& window = conv.window;
  const Extents ones{1, 1};
  const Shape none{0, 0};
  return conv.groups == 1 && window.size == ones && window.strides == ones &&
         window.pad_before == none && window.pad_after == none;
}

}  // namespace

std::optional<FusedKernel> compile_separable(const plan::Plan& plan, std::size_t first,
                                             Compiler& compiler) {
  if (first + 1 >= plan.steps.size()) return std::nullopt;
  const plan::Step& expand = plan.steps[first];
  const plan::Step& depthwise = plan.steps[first + 1];
  const ir::Conv* wide = plain_conv(expand, compiler, true);
  const ir::Conv* filter = plain_conv(depthwise, compiler);
  if (wide == nullptr || filter == nullptr || wide->groups != 1 || !is_depthwise(depthwise) ||
      filter->window.size[0] > kTallestWindow || !feeds_only_next(plan, first) ||
      count_of(compiler.usual_view(expand.inputs[1]).shape, 1) > kDeepestSum ||
      !(is_integer(expand.inputs[0].dtype) ? ends_in_registers(expand, compiler)
                                           : is_bias_and_activation(expand)) ||
      !(is_integer(depthwise.outputs[0].dtype) || is_bias_and_activation(depthwise))) {
    return std::nullopt;
  }
  const Extents out = compiler.usual_image(depthwise.outputs[0]);
  const auto sharers = static_cast<int>(channel_sharers(out, compiler.threads()));
  Chain chain{&expand, &depthwise, nullptr, pack_conv_weights(expand, compiler, sharers),
              pack_depthwise_weights(depthwise, compiler)};
  const ir::Conv* narrow =
      first + 2 < plan.steps.size() ? plain_conv(plan.steps[first + 2], compiler) : nullptr;
  if (narrow != nullptr && is_pointwise(*narrow) && feeds_only_next(plan, first + 1)) {
    chain.project = &plan.steps[first + 2];
    chain.project_weights = pack_conv_weights(*chain.project, compiler, sharers);
  }
  return FusedKernel{
      {"separable block", [chain](Binder& binder) -> Task { return Separable(binder, chain); }},
      chain.project != nullptr ? 3 : 2};
}

}  // namespace ingot::cpu
