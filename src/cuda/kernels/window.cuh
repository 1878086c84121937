// Where the taps of a sliding window fall. Every window has three axes here, the unused ones of 1.
#pragma once

struct Position {
  int image, z, y, x;
};

constexpr int kTaps = kSizeZ * kSizeY * kSizeX;

INLINE Position output_position(const Args& a, u32 row) {
  const u32 line = row / u32(a.out_x), plane = line / u32(a.out_y);
  return {int(plane / u32(a.out_z)), int(plane % u32(a.out_z)), int(line % u32(a.out_y)),
          int(row % u32(a.out_x))};
}

/// Negative, or past the end, where the tap meets no input.
INLINE int input_coordinate(int output, int tap, int stride, int dilation, int padding) {
  if constexpr (kTransposed) {
    const int spread = output + padding - tap * dilation;
    return spread >= 0 && spread % stride == 0 ? spread / stride : -1;
  }
  return output * stride + tap * dilation - padding;
}

INLINE Position input_position(const Args& a, Position output, int tap) {
  return {output.image,
          input_coordinate(output.z, tap / (kSizeY * kSizeX), kStrideZ, kDilationZ, a.before_z),
          input_coordinate(output.y, tap / kSizeX % kSizeY, kStrideY, kDilationY, a.before_y),
          input_coordinate(output.x, tap % kSizeX, kStrideX, kDilationX, a.before_x)};
}

INLINE bool is_inside(const Args& a, Position at) {
  return u32(at.z) < u32(a.in_z) && u32(at.y) < u32(a.in_y) && u32(at.x) < u32(a.in_x);
}

INLINE int pixel_index(const Args& a, Position at) {
  return ((at.image * a.in_z + at.z) * a.in_y + at.y) * a.in_x + at.x;
}
