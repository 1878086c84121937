// A function for each kind of step. The step must outlive its kernel.
#pragma once

#include <optional>

#include "cpu/compiler.h"

namespace ingot::cpu {

bool supports(const ir::Node& node);
bool accepts(const ir::Node& node, int input, const plan::Layout& layout);
Kernel compile_step(const plan::Step& step, Compiler& compiler);

/// Nothing unless the steps from `first` are a convolution and a depthwise one that can be fused.
std::optional<FusedKernel> compile_separable(const plan::Plan& plan, std::size_t first,
                                             Compiler& compiler);

// These move elements of any type.
Kernel compile_map(const plan::Step& step);
Kernel compile_sizes(const plan::Step& step);
Kernel compile_concat(const plan::Step& step);
Kernel compile_pad(const plan::Step& step);
Kernel compile_gather(const plan::Step& step);

// These compute on float32, int32 and int64.
Kernel compile_scatter(const plan::Step& step);
Kernel compile_cumsum(const plan::Step& step);

// These compute on float32.
Kernel compile_reduce(const plan::Step& step);
Kernel compile_top_k(const plan::Step& step);
Kernel compile_softmax(const plan::Step& step);
Kernel compile_normalize(const plan::Step& step);
Kernel compile_pool(const plan::Step& step);
Kernel compile_attention(const plan::Step& step);
Kernel compile_matmul(const plan::Step& step, Compiler& compiler);
Kernel compile_quantized_matmul(const plan::Step& step, Compiler& compiler);
Kernel compile_conv(const plan::Step& step, Compiler& compiler);
Kernel compile_depthwise(const plan::Step& step, Compiler& compiler);
/// Nothing where it does not apply, or would not pay.
std::optional<Kernel> compile_winograd(const plan::Step& step, Compiler& compiler);
Kernel compile_conv_transpose(const plan::Step& step, Compiler& compiler);
Kernel compile_recurrent(const plan::Step& step, Compiler& compiler);

/// Runs one of those on narrower floats, through float32 copies in scratch.
Kernel compile_widened(const plan::Step& step, Compiler& compiler,
                       Kernel (*compile)(const plan::Step&, Compiler&));

}  // namespace ingot::cpu
