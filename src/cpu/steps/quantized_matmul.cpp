// A product with weights that stay in 4 or 8 bits. A few rows multiply the codes as they are read.
// For more, each task first decodes a stretch of its panel into its own cache.
#include <algorithm>
#include <cstring>

#include "base/elements.h"
#include "cpu/product.h"
#include "cpu/simd/codes.h"
#include "cpu/steps/steps.h"

namespace ingot::cpu {
namespace {

constexpr std::int64_t kFewRows = 3;
constexpr std::int64_t kMostRows = 384;
/// In elements of the sum.
constexpr std::int64_t kStretch = 512;

/// How the codes are laid out. Each block is padded to whole runs.
struct Coding {
  Coding(const plan::Step& step, const Compiler& compiler)
      : bits(bit_width(step.inputs[1].dtype)),
        shift(is_signed(step.inputs[1].dtype) ? 1 << (bits - 1) : 0),
        columns(step.inputs[1].layout.shape[0].value()),
        depth(step.inputs[1].layout.shape[1].value()),
        block(std::min(std::get<ir::QuantizedMatMul>(step.primitive).block_size, depth)),
        blocks(divide_up(depth, block)),
        block_words(round_up(divide_up(block * bits, 32), CodeKernels::kRunWords)),
        panels(compiler.target(), blocks * block_words, columns, compiler.threads()) {}

  std::int64_t padded_block() const { return block_words * 32 / bits; }

  /// From codes that each have a byte.
  std::uint32_t word_of(const std::uint8_t* codes) const {
    std::uint64_t bytes = 0;
    if (bits == 8) {
      std::memcpy(&bytes, codes, 4);
      return static_cast<std::uint32_t>(bytes) ^ (shift * 0x01010101U);
    }
    std::memcpy(&bytes, codes, 8);
    bytes &= 0x0f0f0f0f0f0f0f0f;
    bytes = (bytes | bytes >> 4) & 0x00ff00ff00ff00ff;
    bytes = (bytes | bytes >> 8) & 0x0000ffff0000ffff;
    return static_cast<std::uint32_t>(bytes | bytes >> 16) ^ (shift * 0x11111111U);
  }

  void pack(const std::uint8_t* codes, float* packed) const {
    std::vector<std::uint8_t> padded(blocks * padded_block());
    for (std::int64_t panel = 0; panel < panels.count; ++panel) {
      const std::int64_t stride = panels.stride_of(panel);
      float* words = packed + panels.offset(panel);
      std::fill_n(words, panels.depth * stride, 0.0F);
      for (std::int64_t c = 0; c < panels.columns_in(panel); ++c, codes += depth) {
        for (std::int64_t i = 0; i < blocks; ++i) {
          std::copy_n(codes + i * block, std::min(block, depth - i * block),
                      &padded[i * padded_block()]);
        }
        for (std::int64_t w = 0, each = 32 / bits; w < panels.depth; ++w) {
          const std::uint32_t word = word_of(&padded[w * each]);
          std::memcpy(words + w * stride + c, &word, sizeof(word));
        }
      }
    }
  }

  int bits;
  std::uint32_t shift;
  std::int64_t columns;
  std::int64_t depth;
  std::int64_t block;
  std::int64_t blocks;
  std::int64_t block_words;
  Panels panels;
  /// Null unless the codes are constant.
  const float* constant = nullptr;
};

struct Weights {
  Coding coding;
  PackedOperand scales;
  PackedOperand zeros;
};

class QuantizedMatMul {
 public:
  QuantizedMatMul(Binder& binder, const plan::Step& step, const Weights& weights)
      : gemm_(&gemm_kernel(binder.target())),
        kernels_(&code_kernels(binder.target(), weights.coding.bits)),
        coding_(weights.coding),
        a_(binder.view(step.inputs[0])),
        codes_(binder.view(step.inputs[1])),
        scales_(weights.scales.bind(binder)),
        zeros_(weights.zeros.bind(binder)),
        rows_(count_of(a_.shape, 0, a_.shape.size() - 1)),
        has_few_rows_(rows_ <= kFewRows),
        epilogue_(binder, step, {.anything = !has_few_rows_, .residual = true}),
        padded_depth_(coding_.blocks * coding_.padded_block()),
        runs_(coding_.panels.depth / CodeKernels::kRunWords),
        copies_a_(has_few_rows_ || padded_depth_ != coding_.depth),
        padded_(binder.shared({copies_a_ ? rows_ : 0, padded_depth_})),
        sums_(binder.shared({has_few_rows_ ? rows_ : 0, runs_})),
        packed_(binder.shared({coding_.constant == nullptr ? coding_.panels.floats() : 0})),
        decoded_(binder.local_floats(kStretch * coding_.panels.width())) {}

  void operator()(const Frame& frame) const {
    if (coding_.constant == nullptr)
      coding_.pack(frame.data<std::uint8_t>(codes_), frame.data(packed_));
    const CodedPanel all{
        .codes = coding_.constant != nullptr ? coding_.constant : frame.data(packed_),
        .scales = scales_.prepare(frame),
        .zeros = zeros_.prepare(frame)};
    if (copies_a_) pad_rows(frame);
    const Panels& panels = coding_.panels;
    if (has_few_rows_) {
      frame.pool.run_ranges(
          panels.count, rows_ * padded_depth_ * 2,
          [&](auto begin, auto end, int thread) { multiply_rows(frame, thread, all, begin, end); });
      return;
    }
    const std::int64_t parts = divide_up(rows_, kMostRows);
    frame.pool.run(parts * panels.count, [&](std::int64_t index, int thread) {
      const std::int64_t panel = index % panels.count;
      const std::int64_t row = rows_ * (index / panels.count) / parts;
      const Region region{row, rows_ * (index / panels.count + 1) / parts - row,
                          panels.first_column(panel), panels.columns_in(panel)};
      decode_and_multiply(frame, thread, panel_of(all, panel), region);
    });
  }

 private:
  CodedPanel panel_of(const CodedPanel& all, std::int64_t panel) const {
    return {all.codes + coding_.panels.offset(panel),
            all.scales + scales_.panels.offset(panel),
            all.zeros + zeros_.panels.offset(panel),
            coding_.panels.stride_of(panel),
            coding_.blocks,
            coding_.block_words,
            static_cast<float>(coding_.shift)};
  }

  void pad_rows(const Frame& frame) const {
    frame.pool.run_ranges(rows_, padded_depth_ / 4, [&](auto begin, auto end, int) {
      for (std::int64_t row = begin; row < end; ++row) {
        const float* from = frame.data(a_) + row * coding_.depth;
        float* to = frame.data(padded_) + row * padded_depth_;
        std::fill_n(to, padded_depth_, 0.0F);
        for (std::int64_t i = 0, k = 0; k < coding_.depth; ++i, k += coding_.block) {
          std::copy_n(from + k, std::min(coding_.block, coding_.depth - k),
                      to + i * coding_.padded_block());
        }
        if (has_few_rows_) kernels_->prepare_row(to, runs_, frame.data(sums_) + row * runs_);
      }
    });
  }

  void multiply_rows(const Frame& frame, int thread, const CodedPanel& all, std::int64_t begin,
                     std::int64_t end) const {
    const Panels& panels = coding_.panels;
    float* results = frame.data(decoded_, thread);
    for (std::int64_t panel = begin; panel < end; ++panel) {
      for (std::int64_t row = 0; row < rows_; ++row) {
        kernels_->multiply_row(panel_of(all, panel), frame.data(padded_) + row * padded_depth_,
                               frame.data(sums_) + row * runs_, results);
        std::copy_n(results, panels.columns_in(panel),
                    epilogue_.result(frame) + row * panels.columns + panels.first_column(panel));
      }
    }
    const std::int64_t first = panels.first_column(begin);
    epilogue_.complete(
        frame, thread,
        {0, rows_, first, std::min(panels.first_column(end), panels.columns) - first});
  }

  /// As many whole blocks as fit in a stretch, or else part of one.
  CodedPanel stretch_from(CodedPanel panel, std::int64_t word) const {
    const std::int64_t most = kStretch * coding_.bits / 32;
    const std::int64_t block = word / panel.block_words;
    panel.codes += word * panel.stride;
    panel.scales += block * panel.stride;
    panel.zeros += block * panel.stride;
    panel.blocks = std::clamp<std::int64_t>(most / panel.block_words, 1, panel.blocks - block);
    panel.block_words = std::min(most, panel.block_words - word % panel.block_words);
    return panel;
  }

  void decode_and_multiply(const Frame& frame, int thread, const CodedPanel& panel,
                           const Region& region) const {
    const Finish finish = epilogue_.finish(frame, region.row, region.column);
    PanelProduct product{
        .rows = region.rows,
        .columns = static_cast<int>(region.columns),
        .a = frame.data(copies_a_ ? padded_ : a_) + region.row * padded_depth_,
        .a_stride = padded_depth_,
        .b = frame.data(decoded_, thread),
        .c = epilogue_.result(frame) + region.row * coding_.columns + region.column,
        .c_stride = coding_.columns};
    for (std::int64_t word = 0; word < coding_.panels.depth; product.accumulate = true) {
      const CodedPanel stretch = stretch_from(panel, word);
      kernels_->decode(stretch, frame.data(decoded_, thread));
      word += stretch.blocks * stretch.block_words;
      product.depth = stretch.blocks * stretch.block_words * 32 / coding_.bits;
      product.finish = word == coding_.panels.depth ? finish : Finish{.bias = finish.bias};
      gemm_->multiply(product);
      product.a += product.depth;
    }
    epilogue_.complete(frame, thread, region);
  }

  const GemmKernel* gemm_;
  const CodeKernels* kernels_;
  Coding coding_;
  View a_;
  View codes_;
  PackedOperand::Bound scales_;
  PackedOperand::Bound zeros_;
  std::int64_t rows_;
  bool has_few_rows_;
  Epilogue epilogue_;
  std::int64_t padded_depth_;
  std::int64_t runs_;
  bool copies_a_;
  View padded_;
  View sums_;
  View packed_;
  Local decoded_;
};

}  // namespace

Kernel compile_quantized_matmul(const plan::Step& step, Compiler& compiler) {
  Coding coding(step, compiler);
  if (compiler.is_constant(step.inputs[1])) {
    coding.constant =
        compiler.weights().pack(step.inputs[1], step.inputs[1].dtype, coding.panels.floats(),
                                [coding](const void* codes, float* packed) {
                                  coding.pack(static_cast<const std::uint8_t*>(codes), packed);
                                });
  }
  const auto by_block = [coding](const View& view) {
    Packing packing{coding.panels, {{0, view.strides[1], view.strides[0]}}};
    packing.panels.depth = coding.blocks;
    return packing;
  };
  const Weights weights{
      coding, {compiler, step.inputs[2], by_block}, {compiler, step.inputs[3], by_block}};
  return {std::to_string(coding.bits) + "-bit weights", [&step, weights](Binder& binder) -> Task {
            return QuantizedMatMul(binder, step, weights);
          }};
}

}  // namespace ingot::cpu
