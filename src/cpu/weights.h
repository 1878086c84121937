// A block's weights: packed for the kernels that asked, and as they are for the other steps.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "cpu/memory.h"
#include "cpu/thread_pool.h"
#include "plan/backend.h"

namespace ingot::cpu {

class BlockWeights {
 public:
  /// Fills `packed` from the weight, whose first element is at `source`.
  using Pack = std::function<void(const void* source, float* packed)>;

  BlockWeights(const plan::Plan& plan, ThreadPool& pool);

  /// Memory that `load` fills from a constant operand, which is then not read again. `pack` is
  /// given the elements as `type`.
  const float* pack(const plan::Operand& operand, DType type, std::int64_t floats, Pack pack);
  /// Computes each weight once, in parallel.
  void load();
  plan::Commit stage(std::span<const int> stale);
  /// For compiling the same steps again: `pack` then gives the same memory, in the same order.
  void rewind() { repeated_ = 0; }

  /// Null for a buffer that is not a weight, or that is only read in packed form.
  std::byte* data(std::size_t buffer) const { return bytes_of(buffers_[buffer].unpacked); }

 private:
  struct Packed {
    std::int64_t source_offset;
    DType type;
    Pack pack;
    std::int64_t floats;
    float* data;
  };

  /// The forms in which steps read one buffer.
  struct Forms {
    std::vector<Packed> packed;
    Tensor unpacked;
  };

  void compute(std::size_t buffer, Forms& forms) const;

  const plan::Plan& plan_;
  ThreadPool& pool_;
  WeightStore store_;
  std::vector<Forms> buffers_;
  /// By buffer; zero unless it is a weight.
  std::vector<std::size_t> uses_;
  std::vector<std::size_t> buffer_of_weight_;
  std::vector<const float*> given_;
  std::optional<std::size_t> repeated_;
};

}  // namespace ingot::cpu
