// Attention, a head at a time. The scores of a few queries at once are all that ever exists.
#include <algorithm>
#include <limits>
#include <optional>

#include "cpu/packing.h"
#include "cpu/simd/gemm.h"
#include "cpu/simd/rows.h"
#include "cpu/steps/steps.h"
#include "cpu/tiles.h"

namespace ingot::cpu {
namespace {

constexpr std::int64_t kQueriesAtOnce = 48;
/// With no more queries than this, packing the keys and values would cost more than it saves.
constexpr std::int64_t kFewQueries = 2;

class Attention {
 public:
  Attention(Binder& binder, const plan::Step& step)
      : target_(binder.target()),
        options_(std::get<ir::Attention>(step.primitive)),
        causal_offset_(options_.causal_offset.evaluate(binder.symbols())),
        q_(binder.view(step.inputs[0])),
        k_(binder.view(step.inputs[1])),
        v_(binder.view(step.inputs[2])),
        out_(binder.view(step.outputs[0])),
        keys_(target_, k_.shape[3], k_.shape[2], 1),
        values_(target_, v_.shape[2], v_.shape[3], 1),
        packs_(q_.shape[2] > kFewQueries || k_.strides[3] != 1 || v_.strides[3] != 1),
        // An odd number of cache lines keeps the rows from competing for the same sets.
        score_stride_((divide_up(keys_.columns, 16) | 1) * 16) {
    if (step.inputs.size() > 3) bias_ = binder.view(step.inputs[3]);
    const std::int64_t queries = q_.shape[2];
    const std::int64_t heads = q_.shape[0] * q_.shape[1];
    const bool even = heads % binder.threads() == 0 || heads >= 4 * binder.threads();
    parts_ = even ? 1 : std::min<std::int64_t>(binder.threads(), divide_up(queries, 24));
    const std::int64_t rows = std::min(queries, kQueriesAtOnce);
    packed_keys_ = binder.local_floats(packs_ ? keys_.floats() : 0);
    packed_values_ = binder.local_floats(packs_ ? values_.floats() : 0);
    scores_ = binder.local_floats(rows * score_stride_);
    factors_ = binder.local_floats(rows);
    query_copy_ = binder.local_floats(rows * keys_.depth);
    bias_copy_ = binder.local_floats(bias_ && bias_->strides[3] != 1 ? rows * keys_.columns : 0);
  }

  void operator()(const Frame& frame) const {
    const std::int64_t queries = q_.shape[2];
    const std::int64_t cycles =
        (queries / parts_ + 4) * keys_.columns * (keys_.depth + values_.columns + 32) / 32;
    const std::int64_t count = q_.shape[0] * q_.shape[1] * parts_;
    const auto run_part = [&](std::int64_t index, int thread) {
      const std::int64_t part = index % parts_;
      run_queries(head_at(frame, thread, index / parts_), queries * part / parts_,
                  queries * (part + 1) / parts_);
    };
    if (frame.pool.parts_for(count, cycles) > 1) return frame.pool.run(count, run_part);
    for (std::int64_t index = 0; index < count; ++index) run_part(index, 0);
  }

 private:
  struct Head {
    const Frame& frame;
    int thread;
    const float* q;
    const float* k;
    const float* v;
    const float* bias;
    float* out;

    float* scratch(Local local) const { return frame.data(local, thread); }
  };

  /// Rows with contiguous elements.
  struct Rows {
    const float* data;
    std::int64_t stride;
  };

  Head head_at(const Frame& frame, int thread, std::int64_t index) const {
    const std::int64_t batch = index / q_.shape[1];
    const std::int64_t head = index % q_.shape[1];
    const std::int64_t group = head / (q_.shape[1] / k_.shape[1]);
    const auto at = [&](const View& view, std::int64_t second) {
      return frame.data(view) + batch * view.strides[0] + second * view.strides[1];
    };
    return {frame,
            thread,
            at(q_, head),
            at(k_, group),
            at(v_, group),
            bias_ ? at(*bias_, head) : nullptr,
            at(out_, 0) + head * out_.strides[2]};
  }

  Rows contiguous(const View& view, const float* head, std::int64_t first, std::int64_t rows,
                  float* copy) const {
    const float* start = head + first * view.strides[2];
    if (view.strides[3] == 1) return {start, view.strides[2]};
    copy_tile(target_, sizeof(float), Tile(start, view.strides[2], view.strides[3]),
              Tile(copy, view.shape[3]), rows, view.shape[3]);
    return {copy, view.shape[3]};
  }

  std::int64_t keys_seen_by(std::int64_t query) const {
    if (!options_.causal) return keys_.columns;
    return std::clamp<std::int64_t>(query + causal_offset_ + 1, 0, keys_.columns);
  }

  void run_queries(const Head& head, std::int64_t begin, std::int64_t end) const {
    for (std::int64_t panel = 0; packs_ && panel < keys_.count; ++panel) {
      pack_panel(target_, keys_, panel, head.k, {0, k_.strides[3], k_.strides[2]},
                 head.scratch(packed_keys_));
    }
    for (std::int64_t panel = 0; packs_ && panel < values_.count; ++panel) {
      pack_panel(target_, values_, panel, head.v, {0, v_.strides[2], v_.strides[3]},
                 head.scratch(packed_values_));
    }
    const std::int64_t blocks = divide_up(end - begin, kQueriesAtOnce);
    for (std::int64_t block = 0; block < blocks; ++block) {
      const std::int64_t first = begin + (end - begin) * block / blocks;
      const std::int64_t rows = begin + (end - begin) * (block + 1) / blocks - first;
      const std::int64_t keys = keys_seen_by(first + rows - 1);
      score(head, first, rows, keys);
      weigh(head, first, rows, keys);
      mix(head, first, rows, keys);
    }
  }

  void score(const Head& head, std::int64_t first, std::int64_t rows, std::int64_t keys) const {
    const Rows q = contiguous(q_, head.q, first, rows, head.scratch(query_copy_));
    float* scores = head.scratch(scores_);
    for (std::int64_t r = 0; !packs_ && r < rows; ++r) {
      row_kernels(target_).dot_rows(
          {head.k, k_.strides[2], scores + r * score_stride_, 1, keys, keys_.depth},
          q.data + r * q.stride);
    }
    for (std::int64_t panel = 0; packs_ && panel < keys_.count && keys_.first_column(panel) < keys;
         ++panel) {
      gemm_kernel(target_).multiply({.rows = rows,
                                     .columns = static_cast<int>(keys_.columns_in(panel)),
                                     .a = q.data,
                                     .a_stride = q.stride,
                                     .depth = keys_.depth,
                                     .b = head.scratch(packed_keys_) + keys_.offset(panel),
                                     .c = scores + keys_.first_column(panel),
                                     .c_stride = score_stride_});
    }
  }

  void weigh(const Head& head, std::int64_t first, std::int64_t rows, std::int64_t keys) const {
    const Rows bias = bias_ ? contiguous(*bias_, head.bias, first, rows, head.scratch(bias_copy_))
                            : Rows{nullptr, 0};
    const std::int64_t together = options_.causal ? 1 : rows;
    for (std::int64_t r = 0; r < rows; r += together) {
      float* scores = head.scratch(scores_) + r * score_stride_;
      const std::int64_t seen = keys_seen_by(first + r);
      row_kernels(target_).softmax({scores, score_stride_, scores, score_stride_, together, seen},
                                   {.scale = options_.scale,
                                    .bias = bias.data + r * bias.stride,
                                    .bias_stride = bias.stride,
                                    .zero_masked_rows = options_.zero_masked_rows,
                                    .factors = head.scratch(factors_) + r});
      std::fill(scores + seen, scores + keys, 0.0F);
    }
  }

  void mix(const Head& head, std::int64_t first, std::int64_t rows, std::int64_t keys) const {
    const float* weights = head.scratch(scores_);
    const std::int64_t stride = out_.strides[1];
    float* out = head.out + first * stride;
    for (std::int64_t r = 0; !packs_ && r < rows; ++r) {
      row_kernels(target_).mix_rows(
          {head.v, v_.strides[2], out + r * stride, 0, keys, values_.columns},
          weights + r * score_stride_);
    }
    for (std::int64_t panel = 0; packs_ && panel < values_.count; ++panel) {
      gemm_kernel(target_).multiply({.rows = rows,
                                     .columns = static_cast<int>(values_.columns_in(panel)),
                                     .a = weights,
                                     .a_stride = score_stride_,
                                     .depth = keys,
                                     .b = head.scratch(packed_values_) + values_.offset(panel),
                                     .c = out + values_.first_column(panel),
                                     .c_stride = stride,
                                     .cold_output = true});
    }
    row_kernels(target_).scale_rows({out, stride, out, stride, rows, values_.columns},
                                    head.scratch(factors_));
    if (options_.zero_masked_rows || keys_.columns == 0) return;
    for (std::int64_t r = 0; r < rows && keys_seen_by(first + r) == 0; ++r) {
      std::fill_n(out + r * stride, values_.columns, std::numeric_limits<float>::quiet_NaN());
    }
  }

  Target target_;
  ir::Attention options_;
  std::int64_t causal_offset_;
  View q_;
  View k_;
  View v_;
  View out_;
  std::optional<View> bias_;
  /// The keys are transposed.
  Panels keys_;
  Panels values_;
  bool packs_;
  std::int64_t score_stride_;
  /// How many tasks share the queries of one head.
  std::int64_t parts_ = 1;
  Local packed_keys_;
  Local packed_values_;
  Local scores_;
  Local factors_;
  Local query_copy_;
  Local bias_copy_;
};

}  // namespace

Kernel compile_attention(const plan::Step& step) {
  return {"fused", [&step](Binder& binder) -> Task { return Attention(binder, step); }};
}

}  // namespace ingot::cpu
