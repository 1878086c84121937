#include "base/fail.h"
#include "cuda/codegen/epilogue.h"
#include "cuda/codegen/window.h"
#include "cuda/tactics/families.h"
#include "cuda/tactics/product.h"

namespace ingot::cuda {
namespace {

Tactic tiled_tactic(const Problem& problem, const Product& product, int rows, int columns) {
  const plan::Operand& x = problem.input(0);
  const plan::Operand& w = problem.input(1);
  const auto* quantized = std::get_if<ir::QuantizedMatMul>(&problem.step.primitive);
  KernelWriter writer(problem, "tiled_product");
  writer.declare(fmt::format("#define CONVOLUTION {:d}", product.is_convolution));
  writer.constant("kRows", rows);
  writer.constant("kColumns", columns);
  writer.constant("kRightAlongK",
                  product.is_convolution || quantized != nullptr || w.layout.strides.back() != 1);
  writer.type("Sum", sum_type(x.dtype));
  writer.pointer("x", x);
  writer.pointer("w", w);
  writer.size("parts", product.parts);
  writer.size("m", product.m);
  writer.size("n", product.n);
  writer.size("k", product.k);
  if (product.is_convolution) {
    write_window(writer, problem.step);
    writer.size("group_channels", w.layout.shape.back());
  } else {
    const int axes = product.part_axes;
    writer.offset_function("x_part", x.layout, 0, axes);
    writer.offset_function("x_row", x.layout, axes, static_cast<int>(x.layout.shape.size()) - 1);
    writer.offset_function("w_part", w.layout, 0, axes);
    writer.size("x_step", x.layout.strides.back());
    writer.size(quantized != nullptr ? "w_column" : "w_step", w.layout.strides[axes]);
    writer.size(quantized != nullptr ? "w_step" : "w_column", w.layout.strides.back());
  }
  if (quantized != nullptr) {
    writer.declare("#define QUANTIZED 1");
    writer.constant("kBlockSize", std::min(quantized->block_size, product.k.bounds().most));
    writer.pointer("scales", problem.input(2));
    writer.pointer("zeros", problem.input(3));
  }
  write_epilogue(writer, problem.step, 1);
  return writer.finish(
      product.parts * ceil_div(product.m, 16 * rows) * ceil_div(product.n, 16 * columns), 256);
}

}  // namespace

void add_tiled_product(const Problem& problem, bool last_resort, Candidates& candidates) {
  const std::optional<Product> product = product_of(problem.step);
  if (!product) return;
  const std::int64_t m = problem.usually(product->m);
  const std::int64_t n = problem.usually(product->n);
  const bool large =
      problem.usually(product->parts) * m * n >= 4096 * problem.target.multiprocessors;
  const int rows = m <= 16 ? 1 : large ? 4 : 2;
  const int columns = n <= 16 ? 1 : large ? 4 : 2;
  candidates.push_back({{"tiled_product"},
                        [=, &problem] { return tiled_tactic(problem, *product, rows, columns); },
                        last_resort});
}

}  // namespace ingot::cuda
