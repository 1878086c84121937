// What the operators with a sliding window share. Input 0 is [batch, channels, spatial...].
#pragma once

#include "onnx/call.h"

namespace ingot::onnx {

Expr channels_last(Expr x);
Expr channels_first(Expr x);

/// An attribute with `count` entries, which default to the least allowed.
Call::Integers per_axis(const Call& call, std::string_view name, std::size_t count,
                        std::int64_t least);
Dim extent(const ir::Window& window, std::size_t axis);
std::string auto_pad(const Call& call);
void share_padding(const Call& call, ir::Window& window, std::size_t axis, const Dim& total);

/// With the pads that are spelled out.
ir::Window stated_window(const Call& call, Call::Integers size);
/// With `auto_pad` resolved too.
ir::Window sliding_window(const Call& call, Call::Integers size);
Call::Integers kernel_shape(const Call& call, Expr weights);
ir::Window pool_window(const Call& call);

Expr pool(Expr x, ir::Pool::Kind kind, const ir::Window& window, bool ceil_mode);
/// The node's AveragePool of `x`.
Expr average_pool_of(const Call& call, Expr x);

}  // namespace ingot::onnx
