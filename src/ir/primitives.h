// The primitives. Each comment gives the node's inputs, in order, and what it computes. Output
// types and shapes are those of the node's output values.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/lazy_tensor.h"
#include "shape/dim.h"

namespace ingot::ir {

class Graph;

// Sources and shape bookkeeping.

struct Constant {
  std::shared_ptr<const LazyTensor> source;
};

/// A small integer or bool tensor whose elements are dimension expressions.
struct Sizes {
  std::vector<Dim> values;
};

/// (integers): binds each of the node's `defines` to one element. No outputs.
struct ReadSizes {};

/// Fails the run where `condition` is zero. Each "{}" of `message` shows one of `shown`.
struct Require {
  Dim condition;
  std::string message;
  std::vector<Dim> shown;
};

/// (operands...): the node's program, at every position of the output. A loaded operand has the
/// output's rank, and each of its axes is the constant 1 or as long as the output's.
struct Map {};

// Views, each of one input. The planner turns them into strides.

struct Reshape {};

/// Output axis i is input axis `permutation[i]`.
struct Transpose {
  std::vector<int> permutation;
};

/// Along each axis, output position i is input position `starts + i * steps`.
struct Slice {
  std::vector<Dim> starts;
  std::vector<Dim> steps;
};

/// Keeps the rank. An axis that is 1 when the model runs is repeated.
struct Broadcast {};

// Data movement.

struct Concat {
  int axis = 0;
};

/// (data, scalar fill). Amounts are not negative.
struct Pad {
  std::vector<Dim> before;
  std::vector<Dim> after;
};

/// (data, indices), as in ONNX: negative indices count from the end, and others outside fail.
struct Gather {
  int axis = 0;
};

enum class Combine : std::uint8_t { kReplace, kSum, kProduct, kMin, kMax };

/// (data, updates, one int64 position per axis of data, each shaped like updates). Updates apply
/// in row-major order. Positions outside fail.
struct Scatter {
  Combine combine = Combine::kReplace;
};

// Reductions. Sums of narrow floats run in float32.

/// (x): the sorted `axes` become 1. kArgMin and kArgMax take one axis and give int64.
struct Reduce {
  enum class Kind : std::uint8_t { kSum, kMean, kProduct, kMin, kMax, kArgMin, kArgMax };
  Kind kind = Kind::kSum;
  std::vector<int> axes;
  bool prefer_last = false;
};

/// (x): inclusive running sums along the last axis.
struct CumSum {};

/// (x) -> values, int64 indices: the best along the last axis, best first, ties by lower index.
struct TopK {
  bool largest = true;
};

/// (x): along the last axis.
struct Softmax {
  bool log = false;
};

// The next five have an epilogue: the node's program, whose operands follow the inputs named here
// and broadcast as a Map's do.

/// (x): (x - mean) / sqrt(variance + epsilon) along the last axis, or without `center`,
/// x / sqrt(mean(x * x) + epsilon). Gain and bias are in the epilogue.
struct Normalize {
  float epsilon = 0;
  bool center = true;
};

/// (a [..., M, K], b). b is [K, N], or [..., K, N] of a's rank, the leading axes of both being 1 or
/// the output's. Narrow floats sum in float32, and 8-bit integers in int32.
struct MatMul {};

/// (float32 a [..., M, K], 4- or 8-bit integers q [N, K], float32 scales and zeros, both
/// [N, ceil(K / block_size)]): a w', where w[n, k] = (q[n, k] - zero) * scale of k's block.
struct QuantizedMatMul {
  std::int64_t block_size = 1;
};

/// A sliding window, with an entry per spatial axis.
struct Window {
  std::vector<std::int64_t> size;
  std::vector<std::int64_t> strides;
  std::vector<std::int64_t> dilations;
  std::vector<Dim> pad_before;
  std::vector<Dim> pad_after;
};

/// (x [N, spatial..., C], w [O, window..., C / groups]) -> [N, spatial..., O]. Channels come last.
struct Conv {
  Window window;
  std::int64_t groups = 1;
};

/// Operands as for Conv. Input position i adds to output position
/// `i * stride + tap * dilation - pad_before`.
struct ConvTranspose {
  Window window;
  std::int64_t groups = 1;
};

/// (x [N, spatial..., C]). The last window may hang past the padding; that part never counts.
struct Pool {
  enum class Kind : std::uint8_t { kMax, kMean, kMeanWithPadding };
  Kind kind = Kind::kMax;
  Window window;
};

/// (q [B, H, S, D], k [B, G, T, D], v [B, G, T, E], optional bias [B|1, H|1, S|1, T|1])
/// -> [B, S, H, E]: softmax(scale * q k' + bias) v. Head h uses group h / (H / G).
struct Attention {
  float scale = 1;
  /// A row whose scores are all minus infinity gives zeros, not NaN.
  bool zero_masked_rows = false;
  /// Query s sees only the keys up to s + `causal_offset`.
  bool causal = false;
  Dim causal_offset = 0;
};

/// One of ONNX's functions for the gates of a recurrent layer, with ONNX's alpha and beta.
struct Activation {
  enum class Kind : std::uint8_t {
    kSigmoid,
    kTanh,
    kRelu,
    kSoftsign,
    kSoftplus,
    kLeakyRelu,
    kThresholdedRelu,
    kElu,
    kAffine,
    kScaledTanh,
    kHardSigmoid,
  };
  Kind kind = Kind::kSigmoid;
  float alpha = 0;
  float beta = 0;
  /// The argument is first clamped to this magnitude.
  float clip = std::numeric_limits<float>::infinity();

  bool operator==(const Activation&) const = default;
};

/// The part of a recurrent layer that cannot leave the loop, with ONNX's gate order (LSTM: i o f c;
/// GRU: z r h) and D directions. Inputs:
///   0 gates [T, B, D, G * H]: the input's product, with every bias that can be added ahead
///   1 recurrent weights [D, G * H, H]
///   2 first hidden state [D, B, H]
///   3 LSTM: first cell state [D, B, H]. GRU: recurrent bias of the h gate [D, H]. Others: unused
///   4 optional int32 lengths [B]; results past a row's length are zero
///   5 LSTM: optional peepholes [D, 3 * H], for i, o and f
/// Outputs: every state [T, B, D, H], the last [D, B, H] and, for LSTM, the last cell state.
struct Recurrent {
  enum class Cell : std::uint8_t { kTanh, kRelu, kLstm, kGru };
  Cell cell = Cell::kLstm;
  /// For one direction. Of two, the second always runs backwards.
  bool reverse = false;
  /// GRU: the reset gate scales the recurrent product, not the state that enters it.
  bool reset_after_product = true;
  /// LSTM: the forget gate is one minus the input gate.
  bool couples_gates = false;
  /// For each direction in turn, in place of `usual_activations`. Empty keeps those.
  std::vector<Activation> activations = {};
};

/// Of one direction. LSTM: for the gates, the candidate and the cell state. GRU: the first two.
std::vector<Activation> usual_activations(Recurrent::Cell cell);
std::vector<Activation> activations_of(const Recurrent& recurrent, std::int64_t direction);

// Control flow. A region is closed: whatever it captures is one of its inputs. A symbol in the
// shape of a region's input is bound each time that the region is entered, if the region lists it
// in `input_symbols`.

/// (one bool, captured...). Both regions take the captured values.
struct If {
  std::shared_ptr<Graph> if_true;
  std::shared_ptr<Graph> if_false;
};

/// (int64 trip limit, bool go, carried..., captured...) -> last carried..., stacked....
/// The body maps (int64 trip, go, carried..., captured...) to (go, carried..., to be stacked...).
/// Unless the node defines its length, a stack may have more rows than trips; those hold anything.
struct Loop {
  std::shared_ptr<Graph> body;
  int carried_count = 0;
};

/// A rare operator or a plugin, computed on the host by its own function.
struct Opaque {
  std::string name;
  std::function<std::vector<Tensor>(std::span<const Tensor>, const SymbolValues&)> compute;
  /// False for random operators, which are never folded or merged.
  bool repeatable = true;
};

using Primitive = std::variant<Constant, Sizes, ReadSizes, Require, Map, Reshape, Transpose, Slice,
                               Broadcast, Concat, Pad, Gather, Scatter, Reduce, CumSum, TopK,
                               Softmax, Normalize, MatMul, Conv, ConvTranspose, Pool, Attention,
                               Recurrent, If, Loop, Opaque, QuantizedMatMul>;

/// "MatMul".
std::string name_of(const Primitive& primitive);
bool is_view(const Primitive& primitive);
bool has_epilogue(const Primitive& primitive);
/// How many inputs come before the program's operands: 0 for Map, 1 for Normalize, 4 for
/// QuantizedMatMul and 2 for another product.
int own_input_count(const Primitive& primitive);
/// The attributes as one list, which two primitives of a kind share only if they compute the same.
/// It says nothing of a Constant's source, of regions, or of an Opaque's function.
std::vector<Dim> attributes_of(const Primitive& primitive);
/// The message, showing the sizes of one run or, given no symbols, their expressions.
std::string failure_text(const Require& require, const SymbolValues& symbols);

}  // namespace ingot::ir
