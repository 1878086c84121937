// cuBLASLt's product and cuDNN's convolution, as plain loops over what their manuals define.
#include <cublasLt.h>
#include <cudnn.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "allocations.h"
#include "driver.h"
#include "numbers.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

using namespace simulator;  // the libraries' names are global

struct cudnnContext {
  CUstream stream = nullptr;
};
/// Channels last.
struct cudnnTensorStruct {
  cudnnDataType_t type;
  i64 count, channels, height, width;
};
struct cudnnFilterStruct : cudnnTensorStruct {};
struct cudnnConvolutionStruct {
  int pad_y, pad_x, stride_y, stride_x, dilation_y, dilation_x, groups;
};

namespace {

/// Column-major.
struct Matrix {
  cudaDataType type;
  int parts;
  i64 rows, columns, pitch, part_stride;
};
Matrix& matrix_of(cublasLtMatrixLayout_t layout) { return *reinterpret_cast<Matrix*>(layout); }

class Array {
 public:
  Array(const void* memory, i64 count, bool is_half, bool is_float)
      : format_(is_float ? Type{"f32", 32} : Type{is_half ? "f16" : "bf16", 16}),
        start_(checked_pointer(std::bit_cast<u64>(memory), count * format_.bytes())) {}
  Array(const void* memory, const Matrix& m)
      : Array(memory, (m.parts - 1) * m.part_stride + (m.columns - 1) * m.pitch + m.rows,
              m.type == CUDA_R_16F, m.type == CUDA_R_32F) {
    require(m.pitch >= m.rows, "a matrix's columns overlap");
  }
  Array(const void* memory, const cudnnTensorStruct& t)
      : Array(memory, t.count * t.channels * t.height * t.width, t.type == CUDNN_DATA_HALF,
              t.type == CUDNN_DATA_FLOAT) {}

  double operator[](i64 index) const { return format_.load(start_ + index * format_.bytes()); }
  void set(i64 index, double value) const {
    format_.store(start_ + index * format_.bytes(), value);
  }

 private:
  Format format_;
  u8* start_;
};

void multiply(const Array& left, const Matrix& a, bool flip_a, const Array& right, const Matrix& b,
              bool flip_b, const Array& result, const Matrix& d) {
  const i64 depth = flip_a ? a.rows : a.columns;
  require((flip_a ? a.columns : a.rows) == d.rows && (flip_b ? b.rows : b.columns) == d.columns &&
              (flip_b ? b.columns : b.rows) == depth,
          "a product's sizes do not agree");
  for (i64 part = 0; part < d.parts; ++part) {
    const auto line = [&](const Array& array, const Matrix& m, bool is_column, i64 index) {
      std::vector<double> values(depth);
      for (i64 k = 0; k < depth; ++k) {
        values[k] =
            array[part * m.part_stride + (is_column ? index * m.pitch + k : k * m.pitch + index)];
      }
      return values;
    };
    std::vector<std::vector<double>> rows;
    for (i64 i = 0; i < d.rows; ++i) rows.push_back(line(left, a, flip_a, i));
    for (i64 j = 0; j < d.columns; ++j) {
      const std::vector<double> column = line(right, b, !flip_b, j);
      for (i64 i = 0; i < d.rows; ++i) {
        result.set(part * d.part_stride + j * d.pitch + i,
                   std::transform_reduce(column.begin(), column.end(), rows[i].begin(), 0.0));
      }
    }
  }
}

void convolve(const Array& input, const cudnnTensorStruct& x, const Array& filter,
              const cudnnTensorStruct& w, const cudnnConvolutionStruct& c, const Array& output,
              const cudnnTensorStruct& y) {
  require(
      y.height == 1 + (x.height + 2 * c.pad_y - (w.height - 1) * c.dilation_y - 1) / c.stride_y &&
          y.width == 1 + (x.width + 2 * c.pad_x - (w.width - 1) * c.dilation_x - 1) / c.stride_x &&
          x.channels == w.channels * c.groups && y.channels == w.count,
      "a convolution's sizes do not agree");
  std::vector<double> weights(w.count * w.height * w.width * w.channels);
  for (std::size_t i = 0; i < weights.size(); ++i) weights[i] = filter[i];
  std::vector<double> window(w.height * w.width * w.channels);
  for (i64 at = 0; at < y.count * y.height * y.width * y.channels; ++at) {
    const i64 pixel = at / y.channels;
    const i64 channel = at % y.channels;
    const i64 per_group = y.channels / c.groups;
    for (i64 i = 0; channel % per_group == 0 && i < window.size(); ++i) {
      const i64 tap = i / w.channels;
      const i64 row =
          pixel / y.width % y.height * c.stride_y + tap / w.width * c.dilation_y - c.pad_y;
      const i64 column = pixel % y.width * c.stride_x + tap % w.width * c.dilation_x - c.pad_x;
      const i64 source = (pixel / y.width / y.height * x.height + row) * x.width + column;
      const bool inside = row >= 0 && row < x.height && column >= 0 && column < x.width;
      window[i] =
          inside ? input[source * x.channels + channel / per_group * w.channels + i % w.channels]
                 : 0;
    }
    output.set(at, std::transform_reduce(window.begin(), window.end(),
                                         &weights[channel * window.size()], 0.0));
  }
}

constexpr cublasStatus_t kBlasDone = CUBLAS_STATUS_SUCCESS;
constexpr cudnnStatus_t kDnnDone = CUDNN_STATUS_SUCCESS;

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t) { return "a simulated fault"; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t*) { return kBlasDone; }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t) { return kBlasDone; }
cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t, std::size_t) {
  return kBlasDone;
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t,
                                                    cublasLtMatmulPreferenceAttributes_t,
                                                    const void*, std::size_t) {
  return kBlasDone;
}
cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t, std::size_t,
                                               cublasComputeType_t, cudaDataType_t) {
  return kBlasDone;
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t which,
                                              const void* value, std::size_t) {
  operation->data[which - CUBLASLT_MATMUL_DESC_TRANSA] = *static_cast<const int*>(value);
  return kBlasDone;
}
cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, std::size_t,
                                                 cudaDataType type, u64 rows, u64 columns,
                                                 i64 pitch) {
  matrix_of(layout) = {type, 1, static_cast<i64>(rows), static_cast<i64>(columns), pitch, 0};
  return kBlasDone;
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t which,
                                                const void* value, std::size_t size) {
  Matrix& matrix = matrix_of(layout);
  which == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT ? std::memcpy(&matrix.parts, value, size)
                                              : std::memcpy(&matrix.part_stride, value, size);
  return kBlasDone;
}
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t, int,
                                              cublasLtMatmulHeuristicResult_t*, int* count) {
  *count = 1;
  return kBlasDone;
}
cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void*,
                              const void* left, cublasLtMatrixLayout_t a, const void* right,
                              cublasLtMatrixLayout_t b, const void*, const void*,
                              cublasLtMatrixLayout_t, void* result, cublasLtMatrixLayout_t d,
                              const cublasLtMatmulAlgo_t*, void* workspace, std::size_t bytes,
                              cudaStream_t stream) {
  const auto work = [=, flips = *operation, a = matrix_of(a), b = matrix_of(b), d = matrix_of(d)] {
    allocation_at(std::bit_cast<u64>(workspace), bytes);
    multiply({left, a}, a, flips.data[0] == CUBLAS_OP_T, {right, b}, b,
             flips.data[1] == CUBLAS_OP_T, {result, d}, d);
  };
  return guarded([&] { compute(stream, work); }) == CUDA_SUCCESS ? kBlasDone
                                                                 : CUBLAS_STATUS_EXECUTION_FAILED;
}

#define LIFETIME(name, Struct)                   \
  cudnnStatus_t cudnnCreate##name(Struct** it) { \
    *it = new Struct;                            \
    return kDnnDone;                             \
  }                                              \
  cudnnStatus_t cudnnDestroy##name(Struct* it) { \
    delete it;                                   \
    return kDnnDone;                             \
  }
LIFETIME(, cudnnContext)
LIFETIME(TensorDescriptor, cudnnTensorStruct)
LIFETIME(FilterDescriptor, cudnnFilterStruct)
LIFETIME(ConvolutionDescriptor, cudnnConvolutionStruct)

const char* cudnnGetErrorString(cudnnStatus_t) { return "a simulated fault"; }
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return kDnnDone;
}
cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
  *tensor = {type, n, c, h, w};
  return format == CUDNN_TENSOR_NHWC && std::min({n, c, h, w}) > 0 ? kDnnDone
                                                                   : CUDNN_STATUS_BAD_PARAM;
}
cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return cudnnSetTensor4dDescriptor(filter, format, type, k, c, h, w);
}
cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t convolution, int pad_y,
                                              int pad_x, int stride_y, int stride_x, int dilation_y,
                                              int dilation_x, cudnnConvolutionMode_t,
                                              cudnnDataType_t) {
  *convolution = {pad_y, pad_x, stride_y, stride_x, dilation_y, dilation_x, 1};
  return std::min(pad_y, pad_x) >= 0 ? kDnnDone : CUDNN_STATUS_BAD_PARAM;
}
cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t convolution, int groups) {
  convolution->groups = groups;
  return kDnnDone;
}
cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t, cudnnMathType_t) {
  return kDnnDone;
}
cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void*, cudnnTensorDescriptor_t x,
                                      const void* input, cudnnFilterDescriptor_t w,
                                      const void* filter, cudnnConvolutionDescriptor_t convolution,
                                      cudnnConvolutionFwdAlgo_t, void* workspace, std::size_t bytes,
                                      const void*, cudnnTensorDescriptor_t y, void* output) {
  const auto work = [=, x = *x, w = *w, c = *convolution, y = *y] {
    allocation_at(std::bit_cast<u64>(workspace), bytes);
    convolve({input, x}, x, {filter, w}, w, c, {output, y}, y);
  };
  return guarded([&] { compute(handle->stream, work); }) == CUDA_SUCCESS
             ? kDnnDone
             : CUDNN_STATUS_EXECUTION_FAILED;
}
