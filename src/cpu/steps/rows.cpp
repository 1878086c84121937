// Softmax and Normalize.
#include "cpu/simd/rows.h"

#include "cpu/epilogue.h"
#include "cpu/steps/steps.h"

namespace ingot::cpu {
namespace {

RowBlock dense_rows(const float* in, float* out, std::int64_t columns, std::int64_t begin,
                    std::int64_t end) {
  return {in + begin * columns, columns, out + begin * columns, columns, end - begin, columns};
}

Task bind_softmax(const plan::Step& step, const Binder& binder) {
  const View in = binder.view(step.inputs[0]);
  const View out = binder.view(step.outputs[0]);
  const std::int64_t columns = in.shape.back();
  const std::int64_t rows = count_of(in.shape) / columns;
  const SoftmaxOptions options{.log = std::get<ir::Softmax>(step.primitive).log};
  return [=, softmax = row_kernels(binder.target()).softmax](const Frame& frame) {
    frame.pool.run_ranges(rows, 60 + columns, [&](auto begin, auto end, int) {
      softmax(dense_rows(frame.data(in), frame.data(out), columns, begin, end), options);
    });
  };
}

Task bind_normalize(const plan::Step& step, Binder& binder) {
  const View in = binder.view(step.inputs[0]);
  const Epilogue epilogue(binder, step, {.gain = true, .residual = true});
  const std::int64_t columns = in.shape.back();
  const std::int64_t rows = count_of(in.shape) / columns;
  const std::int64_t rows_at_once = divide_up(4 * Walk::kTileElements, columns);
  const ir::Normalize options = std::get<ir::Normalize>(step.primitive);
  return [=, normalize = row_kernels(binder.target()).normalize](const Frame& frame) {
    frame.pool.run_ranges(rows, 80 + columns / 2, [&](auto begin, auto end, int thread) {
      for (std::int64_t row = begin; row < end; row += rows_at_once) {
        const RowBlock block = dense_rows(frame.data(in), epilogue.result(frame), columns, row,
                                          std::min(row + rows_at_once, end));
        normalize(block, options.epsilon, options.center, epilogue.finish(frame, row, 0));
        epilogue.complete(frame, thread, {row, block.rows, 0, columns});
      }
    });
  };
}

}  // namespace

Kernel compile_softmax(const plan::Step& step) {
  return {"rows", [&step](Binder& binder) { return bind_softmax(step, binder); }};
}

Kernel compile_normalize(const plan::Step& step) {
  return {"rows", [&step](Binder& binder) { return bind_normalize(step, binder); }};
}

}  // namespace ingot::cpu
