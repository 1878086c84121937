// The tensor cores, and the loads that feed them.
#include <cstdio>
#include <cstring>

#include "machine.h"
#include "numbers.h"
#include "tensor_map.h"

namespace simulator {
namespace {

/// At most: bytes fill the 32 that each row gives one instruction.
constexpr int kMostDepth = 32;
constexpr int kMostColumns = 256;

/// One warp's share of a product: 16 rows.
class Product {
 public:
  explicit Product(const Instruction& instruction)
      : left_(instruction.types()[1]),
        right_(instruction.types()[2]),
        is_integer_(!instruction.types()[0].is_float()) {
    for (const std::string& word : instruction.words) {
      std::sscanf(word.c_str(), "m%*dn%dk%d", &columns_, &depth_);
    }
  }

  void left_from_registers(const Warp& warp, const Operand& fragment) {
    each_element(warp, fragment, left_, [&](int lane, int part, int k, float value) {
      a_[lane / 4 + part % 2 * 8][k + part / 2 * depth_ / 2] = value;
    });
  }

  void right_from_registers(const Warp& warp, const Operand& fragment) {
    each_element(warp, fragment, right_, [&](int lane, int part, int k, float value) {
      b_[k + part * depth_ / 2][lane / 4] = value;
    });
  }

  void left_from_shared(Warp& warp, u64 descriptor) {
    each_stored(warp, descriptor, warp.index % 4 * 16, 16, false, left_,
                [&](int row, int k, float value) { a_[row][k] = value; });
  }

  void right_from_shared(Warp& warp, u64 descriptor, bool transposed) {
    each_stored(warp, descriptor, 0, columns_, transposed, right_,
                [&](int column, int k, float value) { b_[k][column] = value; });
  }

  /// A null `addend` is zero.
  void finish(Warp& warp, const Operand& result, const Operand* addend) const {
    for (int row = 0; row < 16; ++row) {
      std::array<float, kMostColumns> sums;
      std::fill_n(sums.begin(), columns_, 0.0F);
      for (int k = 0; k < depth_; ++k) {
        for (int column = 0; column < columns_; ++column)
          sums[column] += a_[row][k] * b_[k][column];
      }
      for (int column = 0; column < columns_; ++column) {
        const int lane = row % 8 * 4 + column % 8 / 2;
        const int part = column / 8 * 4 + row / 8 * 2 + column % 2;
        const u32 old = addend != nullptr ? warp[addend->registers[part]][lane] : 0;
        warp.target(result.registers[part])[lane] =
            is_integer_ ? old + static_cast<int>(sums[column])
                        : std::bit_cast<u32>(std::bit_cast<float>(old) + sums[column]);
      }
    }
  }

 private:
  template <class Visit>
  static void each_element(const Warp& warp, const Operand& fragment, const Format& format,
                           Visit visit) {
    const int packed = 4 / format.bytes();
    for (int part = 0; part < fragment.registers.size(); ++part) {
      for (int lane = 0; lane < kWarpSize; ++lane) {
        for (int i = 0; i < packed; ++i) {
          visit(lane, part, lane % 4 * packed + i,
                format.decode(warp[fragment.registers[part]][lane] >> 8 * format.bytes() * i));
        }
      }
    }
  }

  /// Only swizzled layouts. The memory counts as being read until the warp waits for the product.
  template <class Visit>
  void each_stored(Warp& warp, u64 descriptor, int first, int count, bool transposed,
                   const Format& format, Visit visit) const {
    const auto field = [&](int at) { return static_cast<u32>(descriptor >> at & 0x3fff) << 4; };
    require(descriptor >> 62 != 0, "the simulator lacks unswizzled matrices");
    const int width = 256 >> (descriptor >> 62);
    const int packed = 16 / format.bytes();
    const int across = width / format.bytes();
    std::vector<u32> lines;
    for (int i = 0; i < count; i += transposed ? packed : 1) {
      for (int k = 0; k < depth_; k += transposed ? 1 : packed) {
        const int line = transposed ? k : first + i;
        const int column = transposed ? first + i : k;
        const u32 address =
            swizzled(field(0) + line / 8 * field(32) + line % 8 * width +
                         column / across * field(16) + column % across * format.bytes(),
                     width);
        const u8* chunk =
            warp.cluster.shared(warp.block.rank << Block::kRankShift | address, 16, 16);
        std::array<u64, 2> halves{};
        std::memcpy(halves.data(), chunk, 16);
        for (int j = 0, bit = 0; j < packed; ++j, bit += 8 * format.bytes()) {
          const u64 bits = halves[bit / 64] >> bit % 64;
          visit(i + (transposed ? j : 0), k + (transposed ? 0 : j), format.decode(bits));
        }
        ++warp.block.readers[lines.emplace_back(address / 128)];
      }
    }
    warp.products.add([&block = warp.block, lines = std::move(lines)] {
      for (const u32 line : lines) --block.readers[line];
    });
  }

  Format left_, right_;
  bool is_integer_;
  int columns_ = 0;
  int depth_ = 0;
  // Shared, since one instruction runs at a time.
  static inline std::array<std::array<float, kMostDepth>, 16> a_;
  static inline std::array<std::array<float, kMostColumns>, kMostDepth> b_;
};

template <class Act>
Handler whole_warp(Act act) {
  return [=](Warp& warp, Mask mask) mutable {
    if (mask != ~Mask{0}) return Outcome::kBlocked;
    act(warp);
    return Outcome::kNext;
  };
}

Handler bind_group_product(const Instruction& instruction) {
  if (instruction.has("fence")) return whole_warp([](Warp&) {});
  if (instruction.has("commit_group"))
    return whole_warp([](Warp& warp) { warp.products.commit(); });
  if (instruction.has("wait_group")) {
    return whole_warp([&](Warp& warp) { warp.products.wait(warp[instruction.reg(0)][0]); });
  }
  const bool can_transpose = instruction.types()[1].bits == 16;
  return whole_warp([&, can_transpose, product = Product(instruction)](Warp& warp) mutable {
    const std::vector<Operand>& operands = instruction.operands;
    const auto value = [&](std::size_t i) { return warp[instruction.reg(i)][0]; };
    if (operands[1].registers.size() > 1) {
      product.left_from_registers(warp, operands[1]);
    } else {
      product.left_from_shared(warp, value(1));
    }
    product.right_from_shared(warp, value(2), can_transpose && value(operands.size() - 1) != 0);
    product.finish(warp, operands[0], (value(3) & 1) != 0 ? operands.data() : nullptr);
  });
}

Handler bind_matrix_load(const Instruction& instruction) {
  return whole_warp([&, transposed = instruction.has("trans")](Warp& warp) {
    const std::vector<int>& parts = instruction.operands[0].registers;
    std::array<std::array<std::uint16_t, 8>, kWarpSize> rows{};
    for (int row = 0; row < 8 * parts.size(); ++row) {
      std::memcpy(&rows[row],
                  warp.cluster.shared(warp.address(instruction.operands[1], row), 16, 16), 16);
    }
    for (std::size_t part = 0; part < parts.size(); ++part) {
      const auto at = [&](int i, int j) -> u64 {
        return transposed ? rows[8 * part + j][i] : rows[8 * part + i][j];
      };
      for (int lane = 0; lane < kWarpSize; ++lane) {
        warp.target(parts[part])[lane] = at(lane / 4, lane % 4 * 2) | at(lane / 4, lane % 4 * 2 + 1)
                                                                          << 16;
      }
    }
  });
}

}  // namespace

Handler bind_matrix(const Instruction& instruction) {
  const std::string& name = instruction.words[0];
  if (name == "wgmma") return bind_group_product(instruction);
  if (name == "ldmatrix") return bind_matrix_load(instruction);
  if (name != "mma") return nullptr;
  return whole_warp([&, product = Product(instruction)](Warp& warp) mutable {
    product.left_from_registers(warp, instruction.operands[1]);
    product.right_from_registers(warp, instruction.operands[2]);
    product.finish(warp, instruction.operands[0], &instruction.operands[3]);
  });
}

}  // namespace simulator
