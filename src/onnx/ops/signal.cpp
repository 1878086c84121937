// Fourier transforms and windows. A complex number is a last axis of 2.
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>

#include "base/elements.h"
#include "onnx/operators.h"

namespace ingot::onnx {
namespace {

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;

constexpr double kTurn = 2 * std::numbers::pi;
constexpr DType kWide = DType::kFloat64;
/// Up to this length, a transform is a product with a constant matrix.
constexpr std::int64_t kLongestProduct = 2048;

/// The point `part / whole` of the way round the unit circle. Its half turn is not rounded to
/// exactly -1, since vocoders divide one part of the highest bin by the other.
Complex root_of_unity(std::int64_t part, std::int64_t whole) {
  return std::polar(1.0, kTurn * static_cast<double>(part % whole) / static_cast<double>(whole));
}

/// Forwards, for a length that is a power of two.
void radix2(Signal& x) {
  const std::int64_t count = std::ssize(x);
  Signal next(count);
  for (std::int64_t done = 1; done < count; done *= 2, x.swap(next)) {
    const std::int64_t rest = count / (2 * done);
    for (std::int64_t k = 0; k < done; ++k) {
      const Complex root = root_of_unity(-k, 2 * done);
      for (std::int64_t j = 0; j < rest; ++j) {
        const Complex even = x[2 * k * rest + j];
        const Complex odd = x[(2 * k + 1) * rest + j] * root;
        next[k * rest + j] = even + odd;
        next[(k + done) * rest + j] = even - odd;
      }
    }
  }
}

/// Forwards. Other lengths than powers of two go through Bluestein's convolution.
void fft(Signal& x) {
  const std::size_t count = x.size();
  if (std::has_single_bit(count)) return radix2(x);
  const std::size_t padded = std::bit_ceil(2 * count);
  Signal chirp(count);
  Signal filter(padded);
  for (std::size_t n = 0; n < count; ++n) {
    chirp[n] = root_of_unity(-static_cast<std::int64_t>(n * n % (2 * count)), 2 * std::ssize(x));
    x[n] *= chirp[n];
    filter[n] = filter[(padded - n) % padded] = std::conj(chirp[n]);
  }
  x.resize(padded);
  radix2(x);
  radix2(filter);
  for (std::size_t n = 0; n < padded; ++n) x[n] = std::conj(x[n] * filter[n]);
  radix2(x);
  x.resize(count);
  for (std::size_t n = 0; n < count; ++n) {
    x[n] = std::conj(x[n]) * chirp[n] / static_cast<double>(padded);
  }
}

struct Transform {
  /// From half of a spectrum to a real signal.
  bool gives_reals() const { return inverse && onesided; }
  Dim inputs() const { return gives_reals() ? floor_div(length, 2) + 1 : length; }
  Dim outputs() const { return onesided && !inverse ? floor_div(length, 2) + 1 : length; }
  std::int64_t output_parts() const { return gives_reals() ? 1 : 2; }

  /// The factor of an input. The missing half of a spectrum doubles what its mirror image gives.
  double gain(std::int64_t input, std::int64_t count) const {
    const bool is_mirrored = gives_reals() && input != 0 && 2 * input != count;
    return (is_mirrored ? 2 : 1) / static_cast<double>(inverse ? count : 1);
  }

  Dim length;
  bool inverse;
  bool onesided;
};

/// [inputs * parts, outputs * their parts].
Tensor matrix_of(const Transform& transform, std::int64_t parts, DType dtype) {
  const std::int64_t count = transform.length.value();
  const std::int64_t rows = transform.inputs().value() * parts;
  const std::int64_t outputs = transform.outputs().value();
  Signal roots(count);
  for (std::int64_t n = 0; n < count; ++n)
    roots[n] = root_of_unity(transform.inverse ? n : -n, count);
  std::vector<double> values;
  for (std::int64_t row = 0; row < rows; ++row) {
    const Complex unit =
        (row % parts == 0 ? Complex(1, 0) : Complex(0, 1)) * transform.gain(row / parts, count);
    for (std::int64_t k = 0; k < outputs; ++k) {
      const Complex weight = unit * roots[row / parts * k % count];
      values.push_back(weight.real());
      if (!transform.gives_reals()) values.push_back(weight.imag());
    }
  }
  return tensor_of_doubles(dtype, {rows, outputs * transform.output_parts()}, values);
}

/// Of [rows, inputs, parts].
Tensor transform_on_host(const Transform& transform, const Tensor& x, const SymbolValues& symbols) {
  const std::int64_t count = transform.length.evaluate(symbols);
  const std::int64_t outputs = transform.outputs().evaluate(symbols);
  // Backwards is forwards between two conjugations.
  const double sign = transform.inverse ? -1 : 1;
  const std::vector<double> given = to_doubles(x);
  std::vector<double> values;
  auto next = given.begin();
  for (std::int64_t row = 0; row < x.dim(0); ++row) {
    Signal signal(count);
    for (std::int64_t n = 0; n < x.dim(1); ++n, next += x.dim(2)) {
      signal[n] = Complex(next[0], x.dim(2) == 2 ? sign * next[1] : 0) * transform.gain(n, count);
    }
    fft(signal);
    for (std::int64_t k = 0; k < outputs; ++k) {
      values.push_back(signal[k].real());
      if (!transform.gives_reals()) values.push_back(sign * signal[k].imag());
    }
  }
  return tensor_of_doubles(x.dtype(), {x.dim(0), outputs, transform.output_parts()}, values);
}

/// Along the axis before the last, which is first cut or padded to length.
Expr fourier(const Call& call, Expr given, const Transform& transform) {
  const int axis = given.rank() - 2;
  const Dim& parts = given.shape().back();
  call.builder().require(equal(parts, 1) + equal(parts, 2),
                         "the last axis has size {}, expected 1 or 2", {parts});
  call.builder().require(less(0, transform.length), "the length is {}, expected at least 1",
                         {transform.length});
  Expr x = flatten(widened(given), 0, axis);
  const Dim inputs = max(transform.inputs(), 0);
  if (const Dim missing = max(inputs - x.dim(1), 0); missing != 0) {
    x = concat({x, call.zeros(x.dtype(), {x.dim(0), missing, parts})}, 1);
  }
  x = slice(x, 1, 0, inputs);
  const Shape result = {max(transform.outputs(), 0), transform.output_parts()};
  if (is_constant({transform.length, parts}) && transform.length.value() <= kLongestProduct) {
    const DType dtype = x.dtype();
    const auto matrix = std::make_shared<LazyTensor>(
        LazyTensor{"", dtype, evaluate({inputs * parts, element_count(result)}, {}),
                   [=, count = parts.value()] { return matrix_of(transform, count, dtype); }});
    x = matmul(flatten(x, 1, 3), call.wrap(call.builder().constant(matrix)));
  } else {
    const auto compute = [transform](std::span<const Tensor> in, const SymbolValues& symbols) {
      return std::vector{transform_on_host(transform, in[0], symbols)};
    };
    x = call.on_host({"DFT", compute}, {x}, {{x.dtype(), join({{x.dim(0)}, result})}})[0];
  }
  return cast(reshape(x, join({given.dims(0, axis), result})), given.dtype());
}

Outputs dft(Call& call) {
  const Expr x = call.floats(0, 2);
  Dim axis = call.has_input(2) ? call.size(call.indices(2), "axis")
                               : call.integer("axis", call.opset() < 20 ? 1 : -2);
  axis = select(less(axis, 0), axis + x.rank(), axis);
  const Shape outer = x.dims(0, x.rank() - 1);
  const Shape around = around_axis(call, outer, axis);
  Transform transform{around[1], call.flag("inverse"), call.flag("onesided")};
  if (transform.gives_reals()) transform.length = 2 * (around[1] - 1);
  if (call.has_input(1)) transform.length = call.size(call.indices(1), "dft_length");
  const Expr rows = move_axis(reshape(x, join({around, {x.shape().back()}})), 1, 2);
  const Expr y = move_axis(fourier(call, rows, transform), 2, 1);
  Shape shape = join({outer, {y.dim(3)}});
  for (const int i : axis_range(0, x.rank() - 1)) {
    shape[i] = select(equal(axis, i), y.dim(1), shape[i]);
  }
  return reshape(y, shape);
}

Outputs stft(Call& call) {
  // PyTorch leaves out the last axis of a real signal.
  const Expr x = call.floats(0, 2).rank() == 2 ? unsqueeze(call.floats(0), 2) : call.floats(0);
  check_length("the signal's shape", x.rank(), 3);
  const Dim step = call.size(call.indices(1), "frame_step");
  Dim length = call.has_input(3) ? call.size(call.indices(3), "frame_length") : x.dim(1);
  if (call.has_input(2)) {
    if (call.has_input(3)) require_shape(call.floats(2), {length}, "the window");
    length = call.floats(2, 1).dim(0);
  }
  call.builder().require(less(0, step) * less(length, x.dim(1) + 1),
                         "frames of {} in steps of {} do not fit a signal of {}",
                         {length, step, x.dim(1)});
  const Dim count = max(floor_div(x.dim(1) - length, max(step, 1)) + 1, 0);
  Expr frames =
      widened(gather(x, call.iota(count, 0, 2) * step + call.iota(max(length, 0), 1, 2), 1));
  if (call.has_input(2)) frames = frames * along_axis(widened(call.floats(2)), 2, 4);
  return cast(fourier(call, frames, {length, false, call.flag("onesided", true)}), x.dtype());
}

Expr cosine_window(const Call& call, double constant, double first, double second) {
  const Dim size = call.not_negative(call.size(call.indices(0), "size"), "size");
  const Expr angle = cast(call.iota(size), kWide) * kTurn / (size - !call.flag("periodic", true));
  return cast(constant - first * apply(Op::kCos, angle) + second * apply(Op::kCos, 2 * angle),
              call.dtype("output_datatype", DType::kFloat32));
}

Outputs blackman_window(Call& call) { return cosine_window(call, 0.42, 0.5, 0.08); }

Outputs hann_window(Call& call) { return cosine_window(call, 0.5, 0.5, 0); }

Outputs hamming_window(Call& call) {
  if (call.opset() < 29) return cosine_window(call, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(call, call.real("alpha", 0.54F), call.real("beta", 0.46F), 0);
}

Outputs mel_weight_matrix(Call& call) {
  const auto number = [&](int index) {
    return cast(as_scalar(call.input(index), "each input"), kWide);
  };
  const Dim bands = call.not_negative(call.size(call.indices(0), "num_mel_bins"), "num_mel_bins");
  const Dim length = call.not_negative(call.size(call.indices(1), "dft_length"), "dft_length");
  // The mel scale's own factor cancels.
  const Expr lowest = apply(Op::kLog1p, number(3) / 700);
  const Expr step = (apply(Op::kLog1p, number(4) / 700) - lowest) / (bands + 2);
  const auto edge = [&](int offset) {
    const Expr mel = (cast(call.iota(bands, 1, 2), kWide) + offset) * step + lowest;
    return apply(Op::kFloor, apply(Op::kExpm1, mel) * 700 * (length + 1) / number(2));
  };
  const Expr bin = cast(call.iota(floor_div(length, 2) + 1, 0, 2), kWide);
  const Expr rising = (bin - edge(0)) / maximum(edge(1) - edge(0), 1);
  const Expr falling = (edge(2) - bin) / maximum(edge(2) - edge(1), 1);
  return cast(where(equals(bin, edge(1)), 1, maximum(where(bin < edge(1), rising, falling), 0)),
              call.dtype("output_datatype", DType::kFloat32));
}

constexpr std::string_view kLongOnHost = "On the host if the length is dynamic or over 2048.";

constexpr Operator kOperators[] = {
    {"BlackmanWindow", 17, 1, "output_datatype periodic", blackman_window},
    {"DFT", 17, 3, "axis inverse onesided", dft, kLongOnHost},
    {"HammingWindow", 17, 1, "alpha beta output_datatype periodic", hamming_window},
    {"HannWindow", 17, 1, "output_datatype periodic", hann_window},
    {"MelWeightMatrix", 17, 5, "output_datatype", mel_weight_matrix},
    {"STFT", 17, 4, "onesided", stft, kLongOnHost},
};

}  // namespace

Family signal_operators() { return {"Signals", kOperators}; }

}  // namespace ingot::onnx
