// Hopper's copy engine, from global to shared memory.
#include <cstring>

#include "allocations.h"
#include "machine.h"
#include "tensor_map.h"

namespace simulator {
namespace {

using Position = std::array<int, 5>;

/// Appends the box's row at a position, with zeros for what lies outside the tensor.
void read_row(Warp& warp, int lane, const TensorMap& map, const Position& at,
              std::vector<u8>& data) {
  const std::size_t start = data.size();
  const auto element = static_cast<i64>(map.strides[0]);
  data.resize(start + map.box[0] * element);
  u64 address = map.address;
  for (int axis = 1; axis < map.rank; ++axis) {
    if (static_cast<u32>(at[axis]) >= map.sizes[axis]) return;
    address += at[axis] * map.strides[axis];
  }
  require(at[0] * element % 16 == 0, "a box starts at a misaligned column");
  const i64 first = std::max(at[0], 0);
  const i64 bytes = (std::min<i64>(at[0] + map.box[0], map.sizes[0]) - first) * element;
  if (bytes <= 0) return;
  std::memcpy(&data[start + (first - at[0]) * element],
              warp.reach(lane, address + first * element, bytes, 16, false), bytes);
}

std::vector<u8> read_tile(Warp& warp, int lane, const TensorMap& map, const Position& corner) {
  std::vector<u8> data;
  for (Position at = corner;;) {
    read_row(warp, lane, map, at, data);
    int axis = 1;
    for (; axis < map.rank && (at[axis] += map.steps[axis]) >= corner[axis] + map.box[axis];
         ++axis) {
      at[axis] = corner[axis];
    }
    if (axis == map.rank) return data;
  }
}

std::vector<u8> read_windows(Warp& warp, int lane, const TensorMap& map, Position at,
                             const Operand& taps) {
  const auto is_in_box = [&](int axis) {
    return at[axis] >= map.lower[axis - 1] && at[axis] < i64{map.sizes[axis]} + map.upper[axis - 1];
  };
  const auto tap = [&](int axis) {
    return static_cast<std::uint16_t>(warp[taps.registers[axis]][lane]);
  };
  require(is_in_box(1) && is_in_box(2), "the first window lies outside the box");
  std::vector<u8> data;
  for (int pixel = 0; pixel < map.box[1]; ++pixel) {
    read_row(warp, lane, map, {at[0], at[1] + tap(0), at[2] + tap(1), at[3]}, data);
    int axis = 1;
    for (; axis < 3 && (at[axis] += map.steps[axis], !is_in_box(axis)); ++axis) {
      at[axis] = map.lower[axis - 1];
    }
    if (axis == 3) ++at[3];
  }
  return data;
}

std::vector<u8> read_tensor(const Instruction& instruction, Warp& warp, int lane, u32 target) {
  const Operand& source = instruction.operands[1];
  TensorMap map;
  std::memcpy(&map, warp.reach(lane, warp.address(source, lane), sizeof map, 64, false),
              sizeof map);
  require(map.rank + 1 == source.registers.size(), "the coordinates do not fit the tensor map");
  require(target % 128 == 0, "a tile is misaligned");
  Position at{};
  for (int axis = 0; axis < map.rank; ++axis)
    at[axis] = static_cast<int>(warp[source.registers[axis + 1]][lane]);
  std::vector<u8> data = instruction.has("im2col")
                             ? read_windows(warp, lane, map, at, instruction.operands[3])
                             : read_tile(warp, lane, map, at);
  for (std::size_t i = 0; map.rounds_to_tf32 && i < data.size(); i += 4) {
    u32 bits = 0;
    std::memcpy(&bits, &data[i], 4);
    if ((~bits & 0x7f800000) != 0) bits = (bits + 0x1000) & ~0x1fffU;
    std::memcpy(&data[i], &bits, 4);
  }
  std::vector<u8> arranged(data.size());
  for (u32 i = 0; i < data.size(); i += 16) {
    std::memcpy(&arranged.at(swizzled(target + i, map.swizzle) - target), &data[i], 16);
  }
  return arranged;
}

std::vector<u8> read_bytes(Warp& warp, int lane, const Operand& source, u32 bytes) {
  require(bytes % 16 == 0, "a bulk copy's size is no multiple of 16");
  const u8* start = warp.reach(lane, warp.address(source, lane), bytes, 16, false);
  return {start, start + bytes};
}

}  // namespace

Handler bind_bulk_copy(const Instruction& instruction) {
  const std::vector<Operand>& operands = instruction.operands;
  if (!instruction.has("bulk")) return nullptr;
  if (instruction.has("prefetch")) {
    return per_lane([&](Warp& warp, int lane) {
      allocation_at(warp.address(operands[0], lane),
                    static_cast<u32>(warp[instruction.reg(1)][lane]));
    });
  }
  if (!instruction.has("mbarrier::complete_tx::bytes")) return nullptr;
  return per_lane([&](Warp& warp, int lane) {
    const bool is_tensor = instruction.has("tensor");
    const u32 target = warp.address(operands[0], lane);
    const u32 barrier = warp.address(operands[is_tensor ? 2 : 3], lane);
    std::vector<u8> data =
        is_tensor ? read_tensor(instruction, warp, lane, target)
                  : read_bytes(warp, lane, operands[1], warp[instruction.reg(2)][lane]);
    if (!instruction.has("multicast::cluster"))
      return warp.cluster.transfer(target, std::move(data), barrier);
    each_lane(warp.address(operands.back(), lane) & 0xffff, [&](int rank) {
      const u32 shift = static_cast<u32>(rank - warp.block.rank) << Block::kRankShift;
      warp.cluster.transfer(target + shift, data, barrier + shift);
    });
  });
}

}  // namespace simulator
