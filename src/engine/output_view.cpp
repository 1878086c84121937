// Checks a descriptor, and applies it to a buffer.
#include <algorithm>
#include <cmath>

#include "base/checked.h"
#include "base/elements.h"
#include "engine/guarded.h"
#include "engine/output_fields.h"
#include "onnx/model.h"

namespace ingot {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidValue;

DType checked_dtype(const LogicalOutputDesc& desc) {
  DType dtype = DType::kString;
  try {
    dtype = parse_dtype(desc.dtype);
  } catch (const Error&) {
    dtype = DType::kString;
  }
  if (dtype == DType::kString) {
    fail(kInvalid, "the descriptor's dtype is '{}'; expected a number type, such as float32",
         desc.dtype);
  }
  return dtype;
}

void check_axes(const LogicalOutputDesc& desc, DType dtype) {
  const std::size_t rank = desc.shape.size();
  if (rank > onnx::kMaxRank || std::ranges::any_of(desc.shape, [](auto n) { return n < 0; })) {
    fail(kInvalid, "the descriptor's shape is {:.200}; expected at most {} sizes, none negative",
         to_text(desc.shape), onnx::kMaxRank);
  }
  const auto element = static_cast<std::int64_t>(size_of(dtype));
  if (desc.stride_bytes.size() != rank ||
      std::ranges::any_of(desc.stride_bytes, [&](auto stride) { return stride % element != 0; })) {
    fail(kInvalid,
         "the descriptor's stride_bytes is {:.200}; expected a multiple of {} for each axis of "
         "shape {}",
         to_text(desc.stride_bytes), element, to_text(desc.shape));
  }
  if (!desc.layout.empty() && desc.layout.size() != rank) {
    fail(kInvalid,
         "the descriptor's layout is '{}'; expected none, or a letter per axis of shape {}",
         desc.layout, to_text(desc.shape));
  }
}

void check_quantization(const LogicalOutputDesc& desc) {
  if (!desc.has_quant) return;
  const bool per_axis = desc.quant_granularity == 1;
  if (!per_axis && desc.quant_granularity != 0) {
    fail(kInvalid, "the descriptor's quant_granularity is {}; expected 0 or 1",
         desc.quant_granularity);
  }
  if (per_axis ? desc.quant_axis < 0 || desc.quant_axis >= std::ssize(desc.shape)
               : desc.quant_axis != -1) {
    fail(kInvalid, "the descriptor's quant_axis is {}; with quant_granularity {}, expected {}",
         desc.quant_axis, desc.quant_granularity,
         per_axis ? "an axis of shape " + to_text(desc.shape) : "-1");
  }
  const std::int64_t count = per_axis ? desc.shape[desc.quant_axis] : 1;
  if (std::ssize(desc.quant_scales) != count) {
    fail(kInvalid, "the descriptor has {} quant_scales; for quant_axis {}, expected {}",
         desc.quant_scales.size(), desc.quant_axis, count);
  }
  if (!std::ranges::all_of(desc.quant_scales, [](double x) { return std::isfinite(x); })) {
    fail(kInvalid, "the descriptor's quant_scales hold NaN or infinity; expected finite numbers");
  }
  if (!desc.quant_zero_points.empty() && std::ssize(desc.quant_zero_points) != count) {
    fail(kInvalid, "the descriptor has {} quant_zero_points; expected none or {}",
         desc.quant_zero_points.size(), count);
  }
}

/// Of a dense tensor, without holding all of it as doubles.
Tensor to_real(const LogicalOutputDesc& desc, const Tensor& stored) {
  constexpr std::int64_t kChunk = 1024;
  const Tensor result = uninitialized(DType::kFloat32, desc.shape);
  const std::span<float> real = elements<float>(result);
  const std::int64_t run =
      desc.quant_axis < 0 ? std::ssize(real) : dense_strides(desc.shape)[desc.quant_axis];
  std::vector<double> zeros(desc.quant_zero_points.begin(), desc.quant_zero_points.end());
  zeros.resize(desc.quant_scales.size());
  std::vector<double> levels(kChunk);
  std::size_t channel = 0;
  std::int64_t left = run;
  for (std::int64_t first = 0; first < std::ssize(real); first += kChunk) {
    const std::int64_t count = std::min(kChunk, std::ssize(real) - first);
    convert_elements(stored.dtype(), bytes_of(stored) + first * size_of(stored.dtype()),
                     DType::kFloat64, levels.data(), count);
    for (std::int64_t i = 0; i < count; ++i) {
      real[first + i] =
          static_cast<float>((levels[i] - zeros[channel]) * desc.quant_scales[channel]);
      if (--left > 0) continue;
      left = run;
      if (++channel == zeros.size()) channel = 0;
    }
  }
  return result;
}

}  // namespace

engine::ByteSpan engine::span_of(const LogicalOutputDesc& desc, DType dtype) try {
  ByteSpan span{0, static_cast<std::int64_t>(size_of(dtype))};
  if (checked_mul(checked_count(desc.shape), span.end) == 0) return {};
  for (std::size_t axis = 0; axis < desc.shape.size(); ++axis) {
    const std::int64_t reach = checked_mul(desc.shape[axis] - 1, desc.stride_bytes[axis]);
    std::int64_t& side = reach < 0 ? span.begin : span.end;
    side = checked_add(side, reach);
  }
  checked_sub(span.end, span.begin);
  return span;
} catch (const Error&) {
  fail(kInvalid, "the descriptor's shape {} and stride_bytes {} overflow 64 bits",
       to_text(desc.shape), to_text(desc.stride_bytes));
}

void check_view(const LogicalOutputDesc& desc, std::size_t buffer_bytes) {
  const DType dtype = checked_dtype(desc);
  check_axes(desc, dtype);
  const auto [begin, end] = engine::span_of(desc, dtype);
  const auto size = static_cast<std::int64_t>(std::min<std::size_t>(buffer_bytes, INT64_MAX));
  if (desc.byte_offset < -begin || desc.byte_offset > size - end) {
    fail(kInvalid,
         "the descriptor's view lies outside its buffer of {} bytes: byte_offset is {}, and shape "
         "{} with stride_bytes {} makes size_bytes {}",
         size, desc.byte_offset, to_text(desc.shape), to_text(desc.stride_bytes), end - begin);
  }
  if (desc.size_bytes != 0 && desc.size_bytes != end - begin) {
    fail(kInvalid, "the descriptor's size_bytes is {}, but shape {} with stride_bytes {} spans {}",
         desc.size_bytes, to_text(desc.shape), to_text(desc.stride_bytes), end - begin);
  }
  check_quantization(desc);
}

NamedTensor view(const LogicalOutputDesc& desc, const Tensor& buffer) {
  if (!buffer.defined() || buffer.dtype() == DType::kString) {
    fail(kInvalid, "the buffer for '{}' holds no bytes", desc.logical_name);
  }
  check_view(desc, buffer.byte_size());
  const DType dtype = parse_dtype(desc.dtype);
  std::vector<std::int64_t> strides = desc.stride_bytes;
  for (std::int64_t& stride : strides) stride /= static_cast<std::int64_t>(size_of(dtype));
  const std::shared_ptr<void> first(buffer.memory(), bytes_of(buffer) + desc.byte_offset);
  return {desc.logical_name, Tensor(dtype, desc.shape, first, buffer.device()), std::move(strides)};
}

Tensor dequantize(const LogicalOutputDesc& desc, const Tensor& buffer) {
  return engine::guarded([&] {
    const NamedTensor given = view(desc, to_host(buffer));
    StridedTensor source = strided(given.tensor);
    source.strides = given.strides;
    const Tensor stored = densify(source);
    return desc.has_quant ? to_real(desc, stored) : stored;
  });
}

}  // namespace ingot
