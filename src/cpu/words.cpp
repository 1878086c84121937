#include "cpu/words.h"

#include <algorithm>

#include "base/elements.h"
#include "cpu/simd/integers.h"

namespace ingot::cpu {
namespace {

constexpr std::int64_t kWordBytes = 4;

bool is_made_of_words(const View& a, std::int64_t groups) {
  const auto whole = [](std::int64_t bytes) { return bytes % kWordBytes == 0; };
  return a.strides.back() == 1 && whole(a.shape.back() / groups) && whole(a.offset) &&
         std::all_of(a.strides.begin(), a.strides.end() - 1, whole);
}

bool is_dense(const View& view) {
  const Extents dense = dense_strides(view.shape);
  for (std::size_t axis = 0; axis < dense.size(); ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] != dense[axis]) return false;
  }
  return true;
}

/// Splits the last axis into the groups, `group_stride` apart, and the `size` elements of each.
View in_groups(View view, std::int64_t groups, std::int64_t size, std::int64_t group_stride) {
  view.shape.back() = groups;
  view.shape.push_back(size);
  view.strides.insert(view.strides.end() - 1, group_stride);
  return view;
}

View recounted(View view, std::int64_t element_bytes) {
  const auto recount = [&](std::int64_t& n) { n = n * view.element_bytes / element_bytes; };
  std::for_each(view.strides.begin(), view.strides.end() - 1, recount);
  recount(view.offset);
  recount(view.shape.back());
  view.element_bytes = element_bytes;
  return view;
}

void add_128(const TileOperands& run) {
  auto* words = static_cast<std::uint32_t*>(run.out);
  for (std::int64_t i = 0; i < run.columns / kWordBytes; ++i) words[i] ^= 0x80808080;
}

}  // namespace

const GemmKernel& WordFormat::kernel(Target target) const {
  if (!is_integer()) return is_narrow ? narrow_gemm_kernel(target) : gemm_kernel(target);
  const IntegerGemmKernels& kernels = integer_gemm_kernels(target);
  if (is_surveyed) return kernels.surveyed_quads;
  return elements == 2 ? kernels.pairs : b_is_signed ? kernels.quads : kernels.unsigned_quads;
}

std::string tactic_of(WordFormat format, const std::string& name) {
  return name + (format.is_integer() ? ", int8" : "");
}

WordFormat format_of(const plan::Step& step, Target target) {
  const DType a = step.inputs[0].dtype;
  const DType b = step.inputs[1].dtype;
  if (is_float(a)) return {};
  const bool has_quads =
      target == Target::kAvx512Vnni || target == Target::kAvx2Vnni || target == Target::kPortable;
  if (has_quads || !is_signed(b)) return {4, is_signed(a), is_signed(b)};
  return target == Target::kAvx2 ? WordFormat{4, is_signed(a), true, true} : WordFormat{2};
}

/// What is left of a group's last word may hold anything, since B has zeros there.
WordRows::WordRows(Binder& binder, const View& a, WordFormat format, std::int64_t groups)
    : words_(a) {
  if (!format.is_integer()) return;
  const bool quads = format.elements == kWordBytes;
  if (quads && !format.shifts_a && is_made_of_words(a, groups)) {
    words_ = recounted(a, kWordBytes);
    return;
  }
  const std::int64_t size = a.shape.back() / groups;
  Extents shape = a.shape;
  shape.back() = groups * format.words_for(size);
  words_ = binder.shared(shape);
  const std::int64_t count = count_of(shape) * format.elements;
  if (count == 0) return;

  // Pairs are widened from bytes that have the same layout.
  const bool copies = quads || size % 2 != 0 || !is_dense(a);
  View bytes = copies ? recounted(words_, quads ? 1 : 2) : a;
  if (copies && !quads)
    bytes.offset = binder.shared({divide_up(count, kWordBytes)}).offset * kWordBytes;
  bytes.element_bytes = 1;
  const Copy copy(binder.target(), in_groups(a, groups, size, size * a.strides.back()),
                  in_groups(bytes, groups, size, format.words_for(size) * format.elements));
  const TileOp change = !quads ? integer_kernels(binder.target()).find_cast(a.dtype, DType::kInt16)
                        : format.shifts_a ? add_128
                                          : nullptr;
  convert_ = [=, words = words_](const Frame& frame) {
    if (copies) copy(frame);
    if (change == nullptr) return;
    constexpr std::int64_t kRun = 1024;
    frame.pool.run_ranges(divide_up(count, kRun), kRun / 4, [&](auto begin, auto end, int) {
      const TileSource from{frame.data<std::byte>(bytes) + begin * kRun};
      change({1,
              std::min(end * kRun, count) - begin * kRun,
              {from, from, from},
              frame.data(words) + begin * kRun / format.elements});
    });
  };
}

}  // namespace ingot::cpu
