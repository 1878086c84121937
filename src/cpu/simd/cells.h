// The elementwise part of one time step of a recurrent layer.
#pragma once

#include <cstdint>

#include "cpu/machine.h"
#include "ir/primitives.h"

namespace ingot::cpu {

/// Some hidden units of one row of the batch. Pointers are at the first of them.
struct CellBlock {
  std::int64_t units = 0;
  /// The recurrent product and the input's, each with its stride between gates.
  const float* products = nullptr;
  std::int64_t product_stride = 0;
  const float* gates = nullptr;
  std::int64_t gate_stride = 0;
  /// The GRU's recurrent bias.
  const float* bias = nullptr;
  const float* previous = nullptr;
  /// The LSTM's cell state, or the update gate between the two halves of a GRU.
  float* memory = nullptr;
  /// Both get the new state.
  float* next = nullptr;
  float* out = nullptr;
  /// Only the general kernels read these. Peepholes may be null, and have the gates' stride.
  const ir::Activation* activations = nullptr;
  const float* peepholes = nullptr;
  bool couples_gates = false;
};

struct CellKernels {
  using Kernel = void (*)(const CellBlock& block);
  Kernel tanh;
  Kernel relu;
  Kernel lstm;
  Kernel gru;
  /// A GRU that resets the state before its product. The first half leaves that state in `next`.
  Kernel gru_reset;
  Kernel gru_update;
};

/// With each cell's usual activations, and an LSTM's usual gates.
const CellKernels& usual_cell_kernels(Target target);
const CellKernels& general_cell_kernels(Target target);

}  // namespace ingot::cpu
