#include <cudnn.h>

#include <array>

#include "base/fail.h"
#include "cuda/codegen/window.h"
#include "cuda/runtime/libraries.h"
#include "cuda/tactics/families.h"

// The descriptor interface is marked deprecated, but every cuDNN 9 has it.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define CUDNN_TRY(name, ...) INGOT_IMPORT(cudnn(), name)(__VA_ARGS__)
#define CUDNN(name, ...) check_cudnn(CUDNN_TRY(name, __VA_ARGS__), #name)
/// Declares `variable`, a descriptor that lives to the end of the scope.
#define DESCRIPTOR(kind, variable)                                                            \
  cudnn##kind##Descriptor_t variable = nullptr;                                               \
  CUDNN(cudnnCreate##kind##Descriptor, &(variable));                                          \
  const std::shared_ptr<void> variable##_owner(variable, [](cudnn##kind##Descriptor_t used) { \
    CUDNN_TRY(cudnnDestroy##kind##Descriptor, used);                                          \
  })

namespace ingot::cuda {
namespace {

constexpr std::size_t kScratchBytes = 32 << 20;

void check_cudnn(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  fail(ErrorCode::kInternalError, "{} failed: {}", call, CUDNN_TRY(cudnnGetErrorString, status));
}

cudnnHandle_t handle_of(LibraryHandles& handles) {
  if (!handles.cudnn) {
    cudnnHandle_t handle = nullptr;
    CUDNN(cudnnCreate, &handle);
    handles.cudnn.reset(handle, [](cudnnHandle_t used) { CUDNN_TRY(cudnnDestroy, used); });
  }
  return static_cast<cudnnHandle_t>(handles.cudnn.get());
}

cudnnDataType_t data_type(DType dtype) {
  if (dtype == DType::kFloat16) return CUDNN_DATA_HALF;
  return dtype == DType::kBfloat16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
}

/// Only for the sizes that it was timed with, since the library takes milliseconds to plan others.
struct Call {
  plan::Operand x;
  plan::Operand w;
  plan::Operand y;
  Geometry geometry;
  int groups = 1;
  bool tensor_cores = false;
  cudnnConvolutionFwdAlgo_t algorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;

  void operator()(const Frame& frame) const {
    const auto size = [&](const Dim& dim) { return static_cast<int>(dim.evaluate(frame.symbols)); };
    const ir::Window& window = geometry.window;
    const auto describe = [&](cudnnTensorDescriptor_t tensor, const plan::Operand& operand,
                              const Shape& image) {
      CUDNN(cudnnSetTensor4dDescriptor, tensor, CUDNN_TENSOR_NHWC, data_type(x.dtype),
            size(operand.layout.shape[0]), size(operand.layout.shape.back()), size(image[0]),
            size(image[1]));
    };
    DESCRIPTOR(Tensor, input);
    DESCRIPTOR(Tensor, output);
    DESCRIPTOR(Filter, filter);
    DESCRIPTOR(Convolution, convolution);
    describe(input, x, geometry.input);
    describe(output, y, geometry.output);
    CUDNN(cudnnSetFilter4dDescriptor, filter, data_type(x.dtype), CUDNN_TENSOR_NHWC,
          size(w.layout.shape[0]), size(w.layout.shape.back()), size(window.size[0]),
          size(window.size[1]));
    CUDNN(cudnnSetConvolution2dDescriptor, convolution, size(window.pad_before[0]),
          size(window.pad_before[1]), size(window.strides[0]), size(window.strides[1]),
          size(window.dilations[0]), size(window.dilations[1]), CUDNN_CROSS_CORRELATION,
          CUDNN_DATA_FLOAT);
    CUDNN(cudnnSetConvolutionGroupCount, convolution, groups);
    CUDNN(cudnnSetConvolutionMathType, convolution,
          tensor_cores ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH);

    cudnnHandle_t handle = handle_of(frame.handles);
    const float one = 1;
    const float zero = 0;
    CUDNN(cudnnSetStream, handle, frame.stream);
    CUDNN(cudnnConvolutionForward, handle, &one, input, pointer_to(frame.address(x)), filter,
          pointer_to(frame.address(w)), convolution, algorithm, pointer_to(frame.workspace),
          kScratchBytes, &zero, output, pointer_to(frame.address(y)));
  }
};

}  // namespace

void add_cudnn(const Problem& problem, Candidates& candidates) {
  const auto* conv = std::get_if<ir::Conv>(&problem.step.primitive);
  if (conv == nullptr || conv->window.size.size() > 2) return;
  const plan::Operand& x = problem.input(0);
  const plan::Operand& w = problem.input(1);
  const ir::Window& window = conv->window;
  if (!problem.is_usual || !is_library_float(x.dtype) || w.dtype != x.dtype ||
      x.layout.offset != 0 || w.layout.offset != 0 ||
      evaluate(window.pad_before, problem.usual) != evaluate(window.pad_after, problem.usual)) {
    return;
  }
  // Other sizes would need a second copy of the weights for the tactic that serves them.
  if (!candidates.empty() && !is_constant(x.layout.shape)) return;

  // It takes seconds to start, and has not been seen to beat the fused kernel.
  if (problem.precision != Precision::kTf32 && suits_hopper_product(problem)) return;

  // Both are deterministic.
  for (const auto algorithm : {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                               CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM}) {
    const auto make = [=, &problem] {
      Tactic tactic;
      const plan::Operand y = finish_after_library(problem, kScratchBytes, tactic);
      tactic.library_call =
          Call{x,
               w,
               y,
               Geometry(problem.step, 2),
               static_cast<int>(conv->groups),
               x.dtype != DType::kFloat32 || problem.precision == Precision::kTf32,
               algorithm};
      tactic.fits = [shape = x.layout.shape,
                     usual = evaluate(x.layout.shape, problem.usual)](const SymbolValues& symbols) {
        return cudnn().found() && evaluate(shape, symbols) == usual;
      };
      return tactic;
    };
    candidates.push_back({{"cudnn", {algorithm}}, make});
  }
}

}  // namespace ingot::cuda
