#include <utility>

#include "cpu/product.h"
#include "cpu/steps/steps.h"

namespace ingot::cpu {
namespace {

/// The leading axes of B, less those along which one matrix repeats.
Extents distinct_batches(const View& b) {
  Extents batches(b.shape.begin(), b.shape.end() - 2);
  for (std::size_t axis = 0; axis < batches.size(); ++axis) {
    if (b.strides[axis] == 0) batches[axis] = 1;
  }
  return batches;
}

Packing describe_b(const View& b, Target target, WordFormat format, int sharers) {
  const Extents batches = distinct_batches(b);
  Packing packing = packing_for(target, format, 1, b.shape.end()[-2], b.shape.back(),
                                count_of(batches) == 1 ? sharers : 1);
  for (const std::int64_t offset : offsets_of(batches, b.strides, batches.size())) {
    packing.matrices.push_back({offset, b.strides.end()[-2], b.strides.back()});
  }
  return packing;
}

/// Leading axes past the last along which B changes are only more rows.
ProductShape describe_product(const View& a, const View& b) {
  Extents batches = distinct_batches(b);
  while (!batches.empty() && batches.back() == 1) batches.pop_back();
  const std::size_t axes = batches.size();

  ProductShape shape;
  shape.depth = a.shape.back();
  shape.set_rows({a.shape.begin() + axes, a.shape.end()},
                 {a.strides.begin() + axes, a.strides.end()}, a.shape.size() - 1 - axes);
  Extents b_steps(axes);
  for (std::size_t axis = 0; axis < axes; ++axis) {
    b_steps[axis] = batches[axis] == 1 ? 0 : count_of(batches, axis + 1);
  }
  const Extents a_offsets = offsets_of(a.shape, a.strides, axes);
  const Extents b_indices = offsets_of(a.shape, b_steps, axes);
  for (std::int64_t i = 0; i < std::ssize(a_offsets); ++i) {
    shape.matrices.push_back({a_offsets[i], b_indices[i], i * shape.rows, 0});
  }
  return shape;
}

}  // namespace

Kernel compile_matmul(const plan::Step& step, Compiler& compiler) {
  const int sharers = panel_sharers(compiler, compiler.usual_view(step.outputs[0]).shape);
  const WordFormat format = format_of(step, compiler.target());
  const PackedOperand b(compiler, step.inputs[1],
                        [=, target = compiler.target()](const View& view) {
                          return describe_b(view, target, format, sharers);
                        });
  return {tactic_of(format, b.is_constant() ? "packed GEMM" : "GEMM, packing in each run"),
          [&step, b, format](Binder& binder) -> Task {
            const WordRows a(binder, binder.view(step.inputs[0]), format, 1);
            Product product(binder, step, describe_product(a.view(), binder.view(step.inputs[1])),
                            b.bind(binder));
            return [a, product = std::move(product)](const Frame& frame) {
              a.prepare(frame);
              product.run(frame, frame.data(a.view()));
            };
          }};
}

}  // namespace ingot::cpu
