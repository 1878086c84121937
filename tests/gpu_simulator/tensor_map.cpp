// The driver's encoders of tensor maps, with the limits that `cuda.h` states.
#include "tensor_map.h"

#include <bit>
#include <cstring>

#include "driver.h"

namespace simulator {
namespace {

TensorMap common_fields(CUtensorMapDataType type, u32 rank, void* address, const cuuint64_t* sizes,
                        const cuuint64_t* strides, const cuuint32_t* steps, u32 row,
                        CUtensorMapSwizzle swizzle) {
  TensorMap map{.address = std::bit_cast<u64>(address),
                .rank = static_cast<u8>(rank),
                .swizzle = static_cast<u8>(16 << swizzle),
                .rounds_to_tf32 = type == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32};
  map.strides[0] = type == CU_TENSOR_MAP_DATA_TYPE_UINT8    ? 1
                   : type == CU_TENSOR_MAP_DATA_TYPE_UINT16 ? 2
                                                            : 4;
  map.box[0] = row;
  require(map.address % 16 == 0, "a tensor map's address is misaligned");
  require(row <= 256 && row * map.strides[0] % 16 == 0, "a box's rows have a bad size");
  require(map.swizzle == 16 || row * map.strides[0] == map.swizzle,
          "a box's rows do not fit its swizzle");
  for (u32 axis = 0; axis < rank; ++axis) {
    require(sizes[axis] > 0 && sizes[axis] >> 32 == 0, "a tensor map has a bad size");
    require(steps[axis] > 0 && steps[axis] <= 8, "a tensor map has a bad step");
    require(axis == 0 || strides[axis - 1] % 16 == 0, "a tensor map has a misaligned stride");
    map.sizes[axis] = sizes[axis];
    map.steps[axis] = steps[axis];
    if (axis > 0) map.strides[axis] = strides[axis - 1];
  }
  return map;
}

void store(CUtensorMap* target, const TensorMap& map) {
  static_assert(sizeof map <= sizeof *target);
  require(std::bit_cast<u64>(target) % 64 == 0, "a tensor map is misaligned");
  std::memcpy(target, &map, sizeof map);
}

}  // namespace
}  // namespace simulator

using simulator::require;

CUresult cuTensorMapEncodeTiled(CUtensorMap* target, CUtensorMapDataType type, cuuint32_t rank,
                                void* address, const cuuint64_t* sizes, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* steps,
                                CUtensorMapInterleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  return simulator::guarded([&] {
    auto map =
        simulator::common_fields(type, rank, address, sizes, strides, steps, box[0], swizzle);
    for (cuuint32_t axis = 0; axis < rank; ++axis) {
      require(box[axis] > 0 && box[axis] <= 256, "a box has a bad size");
      map.box[axis] = box[axis];
    }
    simulator::store(target, map);
  });
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* target, CUtensorMapDataType type, cuuint32_t rank,
                                 void* address, const cuuint64_t* sizes, const cuuint64_t* strides,
                                 const int* lower, const int* upper, cuuint32_t channels,
                                 cuuint32_t pixels, const cuuint32_t* steps, CUtensorMapInterleave,
                                 CUtensorMapSwizzle swizzle, CUtensorMapL2promotion,
                                 CUtensorMapFloatOOBfill) {
  return simulator::guarded([&] {
    require(rank == 4 && pixels > 0 && pixels <= 1024, "windows have a bad rank or count");
    auto map =
        simulator::common_fields(type, rank, address, sizes, strides, steps, channels, swizzle);
    map.box[1] = pixels;
    for (const int axis : {0, 1}) {
      require(std::min(lower[axis], upper[axis]) >= -128 &&
                  std::max(lower[axis], upper[axis]) < 128 &&
                  static_cast<int>(sizes[axis + 1]) + upper[axis] > lower[axis],
              "windows have a bad box");
      map.lower[axis] = static_cast<std::int16_t>(lower[axis]);
      map.upper[axis] = static_cast<std::int16_t>(upper[axis]);
    }
    simulator::store(target, map);
  });
}
