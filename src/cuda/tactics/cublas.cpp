#include <cublasLt.h>

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "cuda/codegen/kernel_writer.h"
#include "cuda/runtime/libraries.h"
#include "cuda/tactics/families.h"
#include "cuda/tactics/product.h"

#define CUBLAS_TRY(name, ...) INGOT_IMPORT(cublas(), name)(__VA_ARGS__)
#define CUBLAS(name, ...) check_cublas(CUBLAS_TRY(name, __VA_ARGS__), #name)

namespace ingot::cuda {
namespace {

constexpr std::size_t kScratchBytes = 16 << 20;
/// How many of the library's own suggestions are timed.
constexpr int kSuggestions = 3;

void check_cublas(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(ErrorCode::kInternalError, "{} failed: {}", call,
       CUBLAS_TRY(cublasLtGetStatusString, status));
}

cublasLtHandle_t handle_of(LibraryHandles& handles) {
  if (!handles.cublas) {
    cublasLtHandle_t handle = nullptr;
    CUBLAS(cublasLtCreate, &handle);
    handles.cublas.reset(handle, [](cublasLtHandle_t used) { CUBLAS_TRY(cublasLtDestroy, used); });
  }
  return static_cast<cublasLtHandle_t>(handles.cublas.get());
}

/// The library is column-major, so it sees each row-major matrix transposed, and is asked for
/// y' = w' x'. A matrix that is stored column-major is `flipped`.
struct Matrix {
  plan::Operand operand;
  Dim inner;
  Dim outer;
  Dim pitch;
  Dim part_stride;
  bool flipped = false;
};

std::optional<Matrix> matrix_of(const plan::Operand& operand, int part_axes) {
  const plan::Layout& layout = operand.layout;
  const int last = static_cast<int>(layout.shape.size()) - 1;
  const std::optional<Dim> part_stride = single_stride(layout, 0, part_axes);
  const std::optional<Dim> row_stride = single_stride(layout, part_axes, last);
  if (!part_stride || !row_stride) return std::nullopt;
  const Dim rows = extent(layout.shape, part_axes, last);
  const Dim& columns = layout.shape.back();
  if (layout.strides.back() == 1 || columns == 1) {
    return Matrix{operand, columns, rows, rows == 1 ? columns : *row_stride, *part_stride};
  }
  if (row_stride != Dim(1)) return std::nullopt;
  return Matrix{operand, rows, columns, layout.strides.back(), *part_stride, true};
}

cudaDataType data_type(DType dtype) {
  if (dtype == DType::kFloat16) return CUDA_R_16F;
  return dtype == DType::kBfloat16 ? CUDA_R_16BF : CUDA_R_32F;
}

struct Call {
  /// w, x and y.
  std::array<Matrix, 3> matrices;
  Dim parts;
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
  int suggestion = 0;

  bool fits(const SymbolValues& symbols) const {
    return std::ranges::all_of(matrices, [&](const Matrix& matrix) {
      const std::int64_t inner = matrix.inner.evaluate(symbols);
      return inner > 0 && matrix.outer.evaluate(symbols) > 0 &&
             matrix.pitch.evaluate(symbols) >= inner && matrix.part_stride.evaluate(symbols) >= 0;
    });
  }

  void describe(const Matrix& matrix, const Frame& frame,
                cublasLtMatrixLayoutOpaque_t& layout) const {
    const auto count = static_cast<std::int32_t>(parts.evaluate(frame.symbols));
    const std::int64_t stride = matrix.part_stride.evaluate(frame.symbols);
    CUBLAS(cublasLtMatrixLayoutInit_internal, &layout, sizeof layout,
           data_type(matrix.operand.dtype), matrix.inner.evaluate(frame.symbols),
           matrix.outer.evaluate(frame.symbols), matrix.pitch.evaluate(frame.symbols));
    CUBLAS(cublasLtMatrixLayoutSetAttribute, &layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count,
           sizeof count);
    CUBLAS(cublasLtMatrixLayoutSetAttribute, &layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
           &stride, sizeof stride);
  }

  /// Buffers are aligned to 16 bytes or more, so the choice does not depend on where they are.
  cublasLtMatmulPreferenceOpaque_t preference(const Frame& frame) const {
    cublasLtMatmulPreferenceOpaque_t wishes;
    CUBLAS(cublasLtMatmulPreferenceInit_internal, &wishes, sizeof wishes);
    const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      CUBLAS(cublasLtMatmulPreferenceSetAttribute, &wishes, attribute, &value, sizeof value);
    };
    const auto alignment = [&](const Matrix& matrix) {
      const std::uint64_t bits =
          16 | frame.address(matrix.operand) |
          matrix.part_stride.evaluate(frame.symbols) * size_of(matrix.operand.dtype);
      return static_cast<std::uint32_t>(bits & -bits);
    };
    set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{kScratchBytes});
    // Partial sums stay in float32, and combine in a fixed order.
    set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
        std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(matrices[0]));
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(matrices[1]));
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(matrices[2]));
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(matrices[2]));
    return wishes;
  }

  void operator()(const Frame& frame) const {
    cublasLtMatmulDescOpaque_t operation;
    CUBLAS(cublasLtMatmulDescInit_internal, &operation, sizeof operation, compute, CUDA_R_32F);
    for (const int side : {0, 1}) {
      const std::int32_t flip = matrices[side].flipped ? CUBLAS_OP_T : CUBLAS_OP_N;
      CUBLAS(cublasLtMatmulDescSetAttribute, &operation,
             side == 0 ? CUBLASLT_MATMUL_DESC_TRANSA : CUBLASLT_MATMUL_DESC_TRANSB, &flip,
             sizeof flip);
    }
    std::array<cublasLtMatrixLayoutOpaque_t, 3> layouts{};
    for (int i = 0; i < 3; ++i) describe(matrices[i], frame, layouts[i]);
    auto& [w, x, y] = layouts;
    cublasLtMatmulPreferenceOpaque_t wishes = preference(frame);
    std::array<cublasLtMatmulHeuristicResult_t, kSuggestions> found{};
    int count = 0;
    CUBLAS(cublasLtMatmulAlgoGetHeuristic, handle_of(frame.handles), &operation, &w, &x, &y, &y,
           &wishes, suggestion + 1, found.data(), &count);
    if (count == 0) check_cublas(CUBLAS_STATUS_NOT_SUPPORTED, "cublasLtMatmulAlgoGetHeuristic");

    const auto at = [&](int i) { return pointer_to(frame.address(matrices[i].operand)); };
    const float one = 1;
    const float zero = 0;
    CUBLAS(cublasLtMatmul, handle_of(frame.handles), &operation, &one, at(0), &w, at(1), &x, &zero,
           at(2), &y, at(2), &y, &found[count - 1].algo, pointer_to(frame.workspace), kScratchBytes,
           frame.stream);
  }
};

}  // namespace

void add_cublas(const Problem& problem, Candidates& candidates) {
  const std::optional<Product> product = product_of(problem.step);
  if (!product || product->is_convolution) return;
  const DType dtype = problem.input(0).dtype;
  const std::optional<Matrix> x = matrix_of(problem.input(0), product->part_axes);
  const std::optional<Matrix> w = matrix_of(problem.input(1), product->part_axes);
  if (!x || !w || !is_library_float(dtype) || problem.input(1).dtype != dtype) return;

  // The classes of sizes share one packed copy of the weights, which the library cannot read.
  if (!product->m.is_constant() && suits_hopper_product(problem)) return;

  const bool tf32 = dtype == DType::kFloat32 && problem.precision == Precision::kTf32;
  for (int suggestion = 0; suggestion < (problem.is_usual ? kSuggestions : 1); ++suggestion) {
    const auto make = [=, &problem] {
      Tactic tactic;
      const plan::Operand y = finish_after_library(problem, kScratchBytes, tactic);
      const Call call{{*w, *x, *matrix_of(y, product->part_axes)},
                      product->parts,
                      tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                      suggestion};
      tactic.library_call = call;
      tactic.fits = [call](const SymbolValues& symbols) {
        return cublas().found() && call.fits(symbols);
      };
      return tactic;
    };
    candidates.push_back({{"cublaslt", {suggestion}}, make});
  }
}

}  // namespace ingot::cuda
