// Conversion between element types, through the widest type of the source's family.
#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "base/elements.h"
#include "base/fail.h"
#include "base/narrow_float.h"

namespace ingot {
namespace {

using std::int64_t;
using std::uint16_t;
using std::uint32_t;

constexpr int64_t kTile = 512;

template <class From, class To, class Function>
void transform(const void* source, void* destination, int64_t count, Function function) {
  const auto* from = static_cast<const From*>(source);
  auto* to = static_cast<To*>(destination);
  for (int64_t i = 0; i < count; ++i) to[i] = static_cast<To>(function(from[i]));
}

// The processor's own float16 conversions. Each returns how many leading elements it converted.
#if defined(__x86_64__)
bool has_half_instructions() {
  return __builtin_cpu_supports("avx") && __builtin_cpu_supports("f16c");
}

[[gnu::target("avx,f16c")]] int64_t encode_halves(const float* from, uint16_t* to, int64_t count) {
  for (int64_t i = 0; i + 8 <= count; i += 8) {
    const __m128i halves = _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT);
    std::memcpy(to + i, &halves, sizeof halves);
  }
  return count / 8 * 8;
}

[[gnu::target("avx,f16c")]] int64_t decode_halves(const uint16_t* from, float* to, int64_t count) {
  for (int64_t i = 0; i + 8 <= count; i += 8) {
    __m128i halves;
    std::memcpy(&halves, from + i, sizeof halves);
    _mm256_storeu_ps(to + i, _mm256_cvtph_ps(halves));
  }
  return count / 8 * 8;
}
#elif defined(__aarch64__)
bool has_half_instructions() { return true; }

int64_t encode_halves(const float* from, uint16_t* to, int64_t count) {
  transform<float, uint16_t>(
      from, to, count, [](float x) { return std::bit_cast<uint16_t>(static_cast<__fp16>(x)); });
  return count;
}

int64_t decode_halves(const uint16_t* from, float* to, int64_t count) {
  transform<__fp16, float>(from, to, count, [](float x) { return x; });
  return count;
}
#else
bool has_half_instructions() { return false; }
int64_t encode_halves(const float*, uint16_t*, int64_t) { return 0; }
int64_t decode_halves(const uint16_t*, float*, int64_t) { return 0; }
#endif

void encode_floats(const float* from, DType type, void* destination, int64_t count) {
  const auto encode = [type](float x) { return encode_float(type, x); };
  if (type == DType::kBfloat16) {
    transform<float, uint16_t>(from, destination, count, [](float x) {
      const auto bits = std::bit_cast<uint32_t>(x);
      return (std::isnan(x) ? bits | 0x400000 : bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
    });
  } else if (type == DType::kFloat16) {
    auto* to = static_cast<uint16_t*>(destination);
    const int64_t done = has_half_instructions() ? encode_halves(from, to, count) : 0;
    transform<float, uint16_t>(from + done, to + done, count - done, encode);
  } else {
    transform<float, std::uint8_t>(from, destination, count, encode);
  }
}

void decode_floats(DType type, const void* source, float* to, int64_t count) {
  const auto decode = [type](uint16_t bits) { return decode_float(type, bits); };
  if (type == DType::kBfloat16) {
    transform<uint16_t, float>(source, to, count,
                               [](uint32_t bits) { return std::bit_cast<float>(bits << 16); });
  } else if (type == DType::kFloat16) {
    const auto* from = static_cast<const uint16_t*>(source);
    const int64_t done = has_half_instructions() ? decode_halves(from, to, count) : 0;
    transform<uint16_t, float>(from + done, to + done, count - done, decode);
  } else {
    transform<std::uint8_t, float>(source, to, count, decode);
  }
}

/// An inexact result has its last bit set, so that rounding it again to fewer bits is exact.
float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  auto bits = std::bit_cast<uint32_t>(nearest);
  if (nearest == value || std::isnan(value) || (bits & 1) != 0) return nearest;
  bits += std::fabs(nearest) > std::fabs(value) ? -1 : 1;
  return std::bit_cast<float>(bits);
}

template <class To, int kBits, class Wide>
To to_integer(Wide value) {
  constexpr int kSpare = 8 * sizeof(To) - kBits;
  if constexpr (std::is_floating_point_v<Wide>) {
    constexpr To kLeast = std::numeric_limits<To>::min() >> kSpare;
    constexpr To kMost = std::numeric_limits<To>::max() >> kSpare;
    if (value >= static_cast<Wide>(kMost)) return kMost;
    if (value <= static_cast<Wide>(kLeast)) return kLeast;
    return std::isnan(value) ? 0 : static_cast<To>(value);
  } else {
    return static_cast<To>(static_cast<std::uint64_t>(value) << kSpare) >> kSpare;
  }
}

template <class To, int kBits = 8 * sizeof(To), class Wide>
void store_integers(const Wide* from, void* to, int64_t count) {
  transform<Wide, To>(from, to, count, [](Wide x) { return to_integer<To, kBits>(x); });
}

/// At most a tile.
template <class Wide>
void store(const Wide* from, DType type, void* to, int64_t count) {
  const auto same = [](Wide x) { return x; };
  switch (type) {
    case DType::kFloat32:
      return transform<Wide, float>(from, to, count, same);
    case DType::kFloat64:
      return transform<Wide, double>(from, to, count, same);
    case DType::kBool:
      return transform<Wide, std::uint8_t>(from, to, count, [](Wide x) { return x != 0; });
    case DType::kInt2:
      return store_integers<std::int8_t, 2>(from, to, count);
    case DType::kInt4:
      return store_integers<std::int8_t, 4>(from, to, count);
    case DType::kInt8:
      return store_integers<std::int8_t>(from, to, count);
    case DType::kInt16:
      return store_integers<std::int16_t>(from, to, count);
    case DType::kInt32:
      return store_integers<std::int32_t>(from, to, count);
    case DType::kInt64:
      return store_integers<int64_t>(from, to, count);
    case DType::kUint2:
      return store_integers<std::uint8_t, 2>(from, to, count);
    case DType::kUint4:
      return store_integers<std::uint8_t, 4>(from, to, count);
    case DType::kUint8:
      return store_integers<std::uint8_t>(from, to, count);
    case DType::kUint16:
      return store_integers<uint16_t>(from, to, count);
    case DType::kUint32:
      return store_integers<uint32_t>(from, to, count);
    case DType::kUint64:
      return store_integers<std::uint64_t>(from, to, count);
    default: {
      std::array<float, kTile> floats;
      transform<Wide, float>(from, floats.data(), count,
                             [](Wide x) { return round_to_odd(static_cast<double>(x)); });
      encode_floats(floats.data(), type, to, count);
    }
  }
}

template <class From, class Wide>
void widen_and_store(const void* from, DType type, void* to, int64_t count) {
  std::array<Wide, kTile> wide;
  transform<From, Wide>(from, wide.data(), count, [](From x) { return x; });
  store(wide.data(), type, to, count);
}

void convert_tile(DType from, const void* source, DType type, void* to, int64_t count) {
  switch (from) {
    case DType::kFloat64:
      return store(static_cast<const double*>(source), type, to, count);
    case DType::kInt64:
      return store(static_cast<const int64_t*>(source), type, to, count);
    case DType::kUint64:
      return store(static_cast<const std::uint64_t*>(source), type, to, count);
    case DType::kFloat32:
      return widen_and_store<float, double>(source, type, to, count);
    case DType::kInt2:
    case DType::kInt4:
    case DType::kInt8:
      return widen_and_store<std::int8_t, int64_t>(source, type, to, count);
    case DType::kInt16:
      return widen_and_store<std::int16_t, int64_t>(source, type, to, count);
    case DType::kInt32:
      return widen_and_store<std::int32_t, int64_t>(source, type, to, count);
    case DType::kUint2:
    case DType::kUint4:
    case DType::kUint8:
      return widen_and_store<std::uint8_t, int64_t>(source, type, to, count);
    case DType::kUint16:
      return widen_and_store<uint16_t, int64_t>(source, type, to, count);
    case DType::kUint32:
      return widen_and_store<uint32_t, int64_t>(source, type, to, count);
    case DType::kBool: {
      std::array<int64_t, kTile> flags;
      transform<std::uint8_t, int64_t>(source, flags.data(), count, [](int x) { return x != 0; });
      return store(flags.data(), type, to, count);
    }
    default: {
      std::array<float, kTile> floats;
      decode_floats(from, source, floats.data(), count);
      convert_elements(DType::kFloat32, floats.data(), type, to, count);
    }
  }
}

void require_host(const Tensor& tensor) {
  if (tensor.device().kind != Device::Kind::kCpu) {
    fail(ErrorCode::kInvalidValue, "given a tensor on {}; expected one on the host",
         name_of(tensor.device()));
  }
}

Tensor tensor_of(DType from, const void* values, std::size_t count, DType dtype,
                 std::vector<int64_t> shape) {
  Tensor tensor = uninitialized(dtype, std::move(shape));
  if (static_cast<std::size_t>(tensor.element_count()) != count) {
    fail(ErrorCode::kInvalidValue, "given {} values for shape {}, which holds {}", count,
         to_text(tensor.shape()), tensor.element_count());
  }
  convert_elements(from, values, dtype, bytes_of(tensor), tensor.element_count());
  return tensor;
}

template <class T>
std::vector<T> values_of(const Tensor& tensor, DType type) {
  require_host(tensor);
  std::vector<T> values(tensor.element_count());
  convert_elements(tensor.dtype(), bytes_of(tensor), type, values.data(), tensor.element_count());
  return values;
}

}  // namespace

void convert_elements(DType from, const void* source, DType to, void* destination, int64_t count) {
  if (count == 0) return;
  if (from == DType::kString && to == DType::kString) {
    std::copy_n(static_cast<const std::string*>(source), count,
                static_cast<std::string*>(destination));
  } else if (from == DType::kString || to == DType::kString) {
    fail(ErrorCode::kUnsupportedNodeDatatype, "cannot convert {} to {}", name_of(from),
         name_of(to));
  } else if (from == to) {
    std::memcpy(destination, source, count * size_of(from));
  } else if (from == DType::kFloat32 && is_narrow_float(to)) {
    encode_floats(static_cast<const float*>(source), to, destination, count);
  } else if (to == DType::kFloat32 && is_narrow_float(from)) {
    decode_floats(from, source, static_cast<float*>(destination), count);
  } else {
    for (int64_t done = 0; done < count; done += kTile) {
      convert_tile(from, static_cast<const std::byte*>(source) + done * size_of(from), to,
                   static_cast<std::byte*>(destination) + done * size_of(to),
                   std::min(kTile, count - done));
    }
  }
}

Tensor convert(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  require_host(tensor);
  return tensor_of(tensor.dtype(), bytes_of(tensor), tensor.element_count(), dtype, tensor.shape());
}

Tensor tensor_of_doubles(DType dtype, std::vector<int64_t> shape, std::span<const double> values) {
  return tensor_of(DType::kFloat64, values.data(), values.size(), dtype, std::move(shape));
}

Tensor tensor_of_integers(DType dtype, std::vector<int64_t> shape,
                          std::span<const int64_t> values) {
  return tensor_of(DType::kInt64, values.data(), values.size(), dtype, std::move(shape));
}

std::vector<double> to_doubles(const Tensor& tensor) {
  return values_of<double>(tensor, DType::kFloat64);
}

std::vector<int64_t> to_integers(const Tensor& tensor) {
  return values_of<int64_t>(tensor, DType::kInt64);
}

}  // namespace ingot
