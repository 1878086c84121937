#include "cuda/tactics/tensor_maps.h"

#include <algorithm>
#include <array>

namespace ingot::cuda {
namespace {

/// The corners of the box that the windows' first taps fill, relative to the image's, x first.
std::array<Dim, 4> corners_of(const ir::Window& window) {
  const auto upper = [&](int axis) {
    return window.pad_after[axis] - (window.size[axis] - 1) * window.dilations[axis];
  };
  return {-window.pad_before[1], -window.pad_before[0], upper(1), upper(0)};
}

CUtensorMapDataType map_type(DType dtype) {
  if (dtype == DType::kFloat32) return CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  if (size_of(dtype) == 4) return CU_TENSOR_MAP_DATA_TYPE_UINT32;
  return size_of(dtype) == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT8;
}

}  // namespace

CUtensorMap encode_rows(const plan::Operand& x, int box_rows, const Frame& frame) {
  const std::size_t rank = x.layout.shape.size();
  std::array<cuuint64_t, 5> sizes{};
  std::array<cuuint64_t, 5> strides{};
  for (std::size_t i = 0; i < rank; ++i) {
    sizes[i] = x.layout.shape[rank - 1 - i].evaluate(frame.symbols);
    strides[i] = x.layout.strides[rank - 1 - i].evaluate(frame.symbols) * size_of(x.dtype);
    // An axis of one has no stride of its own.
    if (strides[i] == 0) strides[i] = sizes[0] * size_of(x.dtype);
  }
  const std::array<cuuint32_t, 5> box = {static_cast<cuuint32_t>(kSliceBytes / size_of(x.dtype)),
                                         static_cast<cuuint32_t>(box_rows), 1, 1, 1};
  const std::array<cuuint32_t, 5> steps = {1, 1, 1, 1, 1};
  CUtensorMap map;
  CU(cuTensorMapEncodeTiled, &map, map_type(x.dtype), rank, pointer_to(frame.address(x)),
     sizes.data(), &strides[1], box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
     CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
     CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return map;
}

bool copy_engine_handles(const ir::Window& window) {
  const auto small = [](const Dim& corner) {
    return corner.bounds().least >= -128 && corner.bounds().most <= 127;
  };
  return std::ranges::all_of(corners_of(window), small) && std::ranges::max(window.strides) <= 8 &&
         (std::ranges::max(window.size) - 1) * std::ranges::max(window.dilations) <= 255;
}

CUtensorMap encode_windows(const plan::Operand& x, const Geometry& geometry, int box_rows,
                           const Frame& frame) {
  const auto size = [&](const Dim& dim) {
    return static_cast<cuuint64_t>(dim.evaluate(frame.symbols));
  };
  const std::array sizes = {size(x.layout.shape.back()), size(geometry.input[1]),
                            size(geometry.input[0]), size(x.layout.shape[0])};
  const cuuint64_t pixel = sizes[0] * size_of(x.dtype);
  const std::array strides = {pixel, pixel * sizes[1], pixel * sizes[1] * sizes[2]};
  std::array<int, 4> corners{};
  std::ranges::transform(corners_of(geometry.window), corners.begin(), [&](const Dim& corner) {
    return static_cast<int>(corner.evaluate(frame.symbols));
  });
  const std::array<cuuint32_t, 4> steps = {1, static_cast<cuuint32_t>(geometry.window.strides[1]),
                                           static_cast<cuuint32_t>(geometry.window.strides[0]), 1};
  CUtensorMap map;
  CU(cuTensorMapEncodeIm2col, &map, map_type(x.dtype), 4, pointer_to(frame.address(x)),
     sizes.data(), strides.data(), corners.data(), &corners[2], kSliceBytes / size_of(x.dtype),
     box_rows, steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
     CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return map;
}

}  // namespace ingot::cuda
