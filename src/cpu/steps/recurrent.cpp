// The loop of a recurrent layer. Directions, and rows of the batch, run side by side with no
// waiting. Where those are too few, or the weights too large for one core's cache, threads share
// the hidden units instead, and meet after each time step.
#include <algorithm>
#include <optional>
#include <utility>

#include "base/fail.h"
#include "cpu/packing.h"
#include "cpu/simd/cells.h"
#include "cpu/simd/gemm.h"
#include "cpu/simd/two_rows.h"
#include "cpu/steps/steps.h"

namespace ingot::cpu {
namespace {

using Cell = ir::Recurrent::Cell;

/// In vector multiply-adds for each time step; less is not worth a meeting of the threads.
constexpr std::int64_t kLeastSharedWork = 4000;

constexpr std::int64_t kLineFloats = kCacheLine / sizeof(float);
/// Smaller weights are quick to read, and not worth reading by halves.
constexpr std::int64_t kLeastHalvedFloats = 32 << 10;

/// A matrix for each gate of each direction. The same panel of every gate makes a block of units.
Packing describe_weights(const View& weights, Target target, int threads) {
  const std::int64_t hidden = weights.shape[2];
  const auto sharers = static_cast<int>(divide_up(threads, weights.shape[0]));
  Packing packing{Panels(target, hidden, hidden, sharers)};
  for (std::int64_t row = 0; row < weights.shape[0] * weights.shape[1]; row += hidden) {
    packing.matrices.push_back({row * hidden, 1, hidden});
  }
  return packing;
}

class Recurrent {
 public:
  Recurrent(Binder& binder, const plan::Step& step, PackedOperand::Bound weights)
      : gemm_(&gemm_kernel(binder.target())),
        multiply_two_rows_(two_row_kernel(binder.target())),
        options_(std::get<ir::Recurrent>(step.primitive)),
        weights_(std::move(weights)),
        gates_(binder.view(step.inputs[0])),
        first_state_(binder.view(step.inputs[2])),
        steps_(gates_.shape[0]),
        batch_(gates_.shape[1]),
        directions_(gates_.shape[2]),
        hidden_(first_state_.shape[2]),
        gate_count_(gates_.shape[3] / hidden_),
        states_(binder.shared({3, directions_, batch_, hidden_})),
        memory_(binder.shared(first_state_.shape)),
        products_(binder.local_floats(batch_ * gate_count_ * weights_.panels.width())) {
    if (options_.cell == Cell::kLstm || options_.cell == Cell::kGru) {
      extra_ = binder.view(step.inputs[3]);
    }
    if (step.inputs.size() > 4) lengths_ = binder.view(step.inputs[4]);
    for (const plan::Operand& output : step.outputs) outputs_.push_back(binder.view(output));
    if (step.inputs.size() > 5) peepholes_ = binder.view(step.inputs[5]);
    for (std::int64_t d = 0; d < directions_; ++d)
      activations_.push_back(activations_of(options_, d));
    const bool is_usual = options_.activations.empty() && !options_.couples_gates && !peepholes_;
    choose_stages((is_usual ? usual_cell_kernels : general_cell_kernels)(binder.target()));
    share_out(binder.threads());
    if (batch_ == 1 && steps_ > 2 && stages_.size() == 1 && weights_.panels.count >= 4 &&
        gate_count_ * weights_.panels.floats() >= kLeastHalvedFloats)
      plan_halves(binder);
  }

  void operator()(const Frame& frame) const {
    if (lengths_) check_lengths(frame);
    const std::int64_t size = directions_ * batch_ * hidden_;
    const bool is_lstm = options_.cell == Cell::kLstm;
    std::copy_n(frame.data(first_state_), size, state(frame, 0));
    if (is_lstm) std::copy_n(frame.data(extra_), size, frame.data(memory_));
    const float* weights = weights_.prepare(frame);
    if (unit_parts_ == 1) {
      run_apart(frame, weights);
    } else {
      run_together(frame, weights);
    }
    std::copy_n(state(frame, steps_ % 2), size, frame.data(outputs_[1]));
    if (is_lstm) std::copy_n(frame.data(memory_), size, frame.data(outputs_[2]));
  }

 private:
  /// The state alternates between slots 0 and 1. This one holds it after a GRU's reset.
  static constexpr int kResetState = 2;

  /// A product with some of the gates, and what follows it.
  struct Stage {
    std::int64_t first_gate;
    std::int64_t gates;
    CellKernels::Kernel cell;
  };

  /// One thread's part of one stage.
  struct Share {
    const Frame& frame;
    int thread;
    const float* weights;
    std::int64_t direction;
    std::int64_t row;
    std::int64_t rows;
    std::int64_t first_block;
    std::int64_t blocks;
  };

  /// A block of units, and the rows of its panels that one step reads.
  struct Half {
    std::int64_t block;
    std::int64_t unit;
    std::int64_t stride;
    std::int64_t first;
    std::int64_t depth;
    /// Of the first of those rows, in a gate's matrix.
    std::int64_t offset;
  };

  void check_lengths(const Frame& frame) const {
    for (const std::int32_t length : std::span(frame.data<std::int32_t>(*lengths_), batch_)) {
      if (length >= 0 && length <= steps_) continue;
      fail(ErrorCode::kInvalidValue, "sequence length {} is out of range; expected 0 to {}", length,
           steps_);
    }
  }

  void choose_stages(const CellKernels& cells) {
    if (options_.cell == Cell::kTanh) stages_ = {{0, 1, cells.tanh}};
    if (options_.cell == Cell::kRelu) stages_ = {{0, 1, cells.relu}};
    if (options_.cell == Cell::kLstm) stages_ = {{0, 4, cells.lstm}};
    if (options_.cell != Cell::kGru) return;
    stages_ = {{0, 3, cells.gru}};
    if (!options_.reset_after_product)
      stages_ = {{0, 2, cells.gru_reset}, {2, 1, cells.gru_update}};
  }

  void share_out(int threads) {
    const std::int64_t sharers = divide_up(threads, directions_);
    const std::int64_t floats = gate_count_ * weights_.panels.floats();
    const bool fits = floats * std::int64_t{sizeof(float)} <= core_cache_bytes() * 3 / 4;
    const std::int64_t work = floats / gemm_->lanes * std::max<std::int64_t>(batch_, 2);
    if (!fits || batch_ < 4 * sharers) {
      const std::int64_t most = std::min(sharers, weights_.panels.count);
      unit_parts_ = std::clamp<std::int64_t>(work / kLeastSharedWork, 1, most);
    }
    row_parts_ = std::clamp<std::int64_t>(batch_ / 4, 1, sharers / unit_parts_);
  }

  Share share(const Frame& frame, int thread, const float* weights, std::int64_t index) const {
    const std::int64_t blocks = weights_.panels.count;
    const std::int64_t unit_part = index % unit_parts_;
    const std::int64_t row_part = index / unit_parts_ % row_parts_;
    const std::int64_t row = batch_ * row_part / row_parts_;
    const std::int64_t block = blocks * unit_part / unit_parts_;
    return {frame,   thread,
            weights, index / unit_parts_ / row_parts_,
            row,     batch_ * (row_part + 1) / row_parts_ - row,
            block,   blocks * (unit_part + 1) / unit_parts_ - block};
  }

  void run_apart(const Frame& frame, const float* weights) const {
    const std::int64_t cycles = steps_ * batch_ * gate_count_ * hidden_ * (hidden_ + 32) / 16;
    frame.pool.run_ranges(directions_ * row_parts_, cycles, [&](auto begin, auto end, int thread) {
      for (std::int64_t index = begin; index < end; ++index) {
        const Share mine = share(frame, thread, weights, index);
        if (!halves_.empty()) {
          run_by_halves(mine);
          continue;
        }
        for (std::int64_t step = 0; step < steps_; ++step) {
          for (const Stage& stage : stages_) run_stage(mine, stage, step);
        }
      }
    });
  }

  void run_together(const Frame& frame, const float* weights) const {
    for (std::int64_t step = 0; step < steps_; ++step) {
      for (const Stage& stage : stages_) {
        frame.pool.run(directions_ * row_parts_ * unit_parts_, [&](std::int64_t index, int thread) {
          run_stage(share(frame, thread, weights, index), stage, step);
        });
      }
    }
  }

  /// A single row only waits for its weights, so this reads each weight once for two steps. Even
  /// steps go through the blocks of units forwards, and odd ones backwards. A block multiplies the
  /// units that came before it both as they were and as they are now, and carries the second sum
  /// over to the next step, which then needs only the other half of the weights.
  void run_by_halves(const Share& share) const {
    const Stage& stage = stages_.front();
    const std::int64_t width = weights_.panels.width();
    const std::int64_t gate_floats = weights_.panels.floats();
    const float* weights = share.weights + share.direction * gate_count_ * gate_floats;
    const float* states = state(share.frame, 0) + share.direction * hidden_;
    float* sums = share.frame.data(carried_, share.thread);
    std::fill_n(sums, 2 * slot_floats_, 0.0F);
    for (std::int64_t step = 0; step < steps_; ++step) {
      // The units that are not known yet must add nothing.
      std::fill_n(state(share.frame, (step + 1) % 2) + share.direction * hidden_, hidden_, 0.0F);
      const Half* half = &halves_[(step == 0 ? 0 : 2 - step % 2) * weights_.panels.count];
      const float* inputs = gates_at(share, stage, step);
      for (const Half* end = half + weights_.panels.count; half != end; ++half) {
        float* block_sums = sums + half->block * gate_count_ * width;
        for (std::int64_t gate = 0; gate < gate_count_; ++gate) {
          // The cell needs these next, and no cache holds them.
          for (std::int64_t unit = 0; unit < half->stride + kLineFloats; unit += kLineFloats)
            __builtin_prefetch(inputs + gate * hidden_ + half->unit + unit);
          const float* b = weights + gate * gate_floats + half->offset;
          multiply_two_rows_(
              {.a = states + half->first,
               .a_stride = states_.strides[0],
               .depth = half->depth,
               .b = b,
               .columns = half->stride,
               .c = block_sums + gate * width,
               .c_stride = slot_floats_,
               .next_b = gate + 1 < gate_count_ ? b + gate_floats : weights + half[1].offset});
        }
        block_sums += step % 2 * slot_floats_;
        finish_block(share, stage, step, half->block, block_sums);
        std::fill_n(block_sums, gate_count_ * width, 0.0F);
      }
    }
  }

  /// Lists the blocks of the first step, which reads everything, of an odd step and of an even
  /// one, and then the block that follows those.
  void plan_halves(Binder& binder) {
    const Panels& panels = weights_.panels;
    const auto add = [&](std::int64_t block, std::int64_t first, std::int64_t end) {
      const std::int64_t stride = panels.stride_of(block);
      halves_.push_back({block, panels.first_column(block), stride, first, end - first,
                         panels.offset(block) + first * stride});
    };
    for (std::int64_t block = 0; block < panels.count; ++block) add(block, 0, hidden_);
    for (std::int64_t block = panels.count - 1; block >= 0; --block)
      add(block, panels.first_column(block), hidden_);
    for (std::int64_t block = 0; block < panels.count; ++block)
      add(block, 0, panels.first_column(block) + panels.columns_in(block));
    halves_.push_back(halves_[panels.count]);
    slot_floats_ = panels.count * gate_count_ * panels.width();
    carried_ = binder.local_floats(2 * slot_floats_);
  }

  /// Odd steps go through the panels backwards, and so start with those that are still cached.
  void run_stage(const Share& share, const Stage& stage, std::int64_t step) const {
    const Panels& panels = weights_.panels;
    const std::int64_t width = panels.width();
    const std::int64_t count = share.blocks * stage.gates;
    const auto nth = [&](std::int64_t n) { return step % 2 == 0 ? n : count - 1 - n; };
    const auto panel_at = [&](std::int64_t n) {
      const std::int64_t gate = stage.first_gate + nth(n) % stage.gates;
      return share.weights + (share.direction * gate_count_ + gate) * panels.floats() +
             panels.offset(share.first_block + nth(n) / stage.gates);
    };
    float* products = share.frame.data(products_, share.thread);
    const float* in = state(share.frame, &stage == &stages_.front() ? step % 2 : kResetState);
    for (std::int64_t n = 0; n < count; ++n) {
      const std::int64_t block = share.first_block + nth(n) / stage.gates;
      const std::int64_t gate = nth(n) % stage.gates;
      const bool looks_ahead = share.rows > 8 && n + 1 < count;
      gemm_->multiply(
          {.rows = share.rows,
           .columns = static_cast<int>(panels.columns_in(block)),
           .a = in + (share.direction * batch_ + share.row) * hidden_,
           .a_stride = hidden_,
           .depth = hidden_,
           .b = panel_at(n),
           .c = products + gate * width,
           .c_stride = stage.gates * width,
           .read_next = gates_at(share, stage, step) + gate * hidden_ + panels.first_column(block),
           .read_next_stride = directions_ * gate_count_ * hidden_,
           .upcoming = looks_ahead ? Upcoming{panel_at(n + 1), hidden_ * width} : Upcoming{}});
      if ((n + 1) % stage.gates == 0) finish_block(share, stage, step, block, products);
    }
  }

  std::int64_t time_of(const Share& share, std::int64_t step) const {
    return options_.reverse || share.direction == 1 ? steps_ - 1 - step : step;
  }

  /// The input's product, at the share's first row and the stage's first gate.
  const float* gates_at(const Share& share, const Stage& stage, std::int64_t step) const {
    const std::int64_t row =
        (time_of(share, step) * batch_ + share.row) * directions_ + share.direction;
    return share.frame.data(gates_) + (row * gate_count_ + stage.first_gate) * hidden_;
  }

  void finish_block(const Share& share, const Stage& stage, std::int64_t step, std::int64_t block,
                    const float* products) const {
    const Frame& frame = share.frame;
    const std::int64_t width = weights_.panels.width();
    const std::int64_t units = weights_.panels.columns_in(block);
    const std::int64_t time = time_of(share, step);
    const float* gates = gates_at(share, stage, step);
    const bool is_last = &stage == &stages_.back();
    const std::int64_t unit = weights_.panels.first_column(block);
    const float* peepholes =
        peepholes_ ? frame.data(*peepholes_) + share.direction * 3 * hidden_ + unit : nullptr;
    for (std::int64_t r = 0; r < share.rows; ++r) {
      const std::int64_t row = share.row + r;
      const std::int64_t in_state = (share.direction * batch_ + row) * hidden_ + unit;
      const std::int64_t in_sequence = (time * batch_ + row) * directions_ + share.direction;
      const float* previous = state(frame, step % 2) + in_state;
      float* next = state(frame, is_last ? (step + 1) % 2 : kResetState) + in_state;
      float* out = frame.data(outputs_[0]) + in_sequence * hidden_ + unit;
      if (lengths_ && time >= frame.data<std::int32_t>(*lengths_)[row]) {
        std::copy_n(previous, units, next);
        std::fill_n(out, units, 0.0F);
        continue;
      }
      stage.cell({.units = units,
                  .products = products + r * stage.gates * width,
                  .product_stride = width,
                  .gates = gates + r * directions_ * gate_count_ * hidden_ + unit,
                  .gate_stride = hidden_,
                  .bias = frame.data(extra_) + share.direction * hidden_ + unit,
                  .previous = previous,
                  .memory = frame.data(memory_) + in_state,
                  .next = next,
                  .out = is_last ? out : next,
                  .activations = activations_[share.direction].data(),
                  .peepholes = peepholes,
                  .couples_gates = options_.couples_gates});
    }
  }

  float* state(const Frame& frame, std::int64_t slot) const {
    return frame.data(states_) + slot * states_.strides[0];
  }

  const GemmKernel* gemm_;
  TwoRowKernel multiply_two_rows_;
  ir::Recurrent options_;
  PackedOperand::Bound weights_;
  View gates_;
  View first_state_;
  /// The LSTM's first cell state, or the GRU's recurrent bias.
  View extra_;
  std::optional<View> lengths_;
  std::optional<View> peepholes_;
  /// By direction.
  std::vector<std::vector<ir::Activation>> activations_;
  std::vector<View> outputs_;
  std::int64_t steps_;
  std::int64_t batch_;
  std::int64_t directions_;
  std::int64_t hidden_;
  std::int64_t gate_count_;
  View states_;
  View memory_;
  Local products_;
  /// Empty unless the weights are read by halves. Each slot of the state then has its sums.
  std::vector<Half> halves_;
  Local carried_;
  std::int64_t slot_floats_ = 0;
  std::vector<Stage> stages_;
  std::int64_t unit_parts_ = 1;
  std::int64_t row_parts_ = 1;
};

}  // namespace

Kernel compile_recurrent(const plan::Step& step, Compiler& compiler) {
  const PackedOperand weights(
      compiler, step.inputs[1],
      [target = compiler.target(), threads = compiler.threads()](const View& view) {
        return describe_weights(view, target, threads);
      });
  return {"packed GEMM in a loop", [&step, weights](Binder& binder) -> Task {
            return Recurrent(binder, step, weights.bind(binder));
          }};
}

}  // namespace ingot::cpu
