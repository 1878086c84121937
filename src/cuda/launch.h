// Loads, launches, captures and times tactics. All of it needs the GPU current.
#pragma once

#include <functional>
#include <span>

#include "cuda/tactic.h"

namespace ingot::cuda {

/// Compiles the tactics' kernels in parallel, each distinct one once, and loads them.
void load_kernels(const Gpu& gpu, std::span<Tactic* const> tactics);

/// With `overlap`, a kernel may start before the previous one in the stream, which must be Ingot's
/// own, has ended.
void launch(const Tactic& tactic, const Frame& frame, bool overlap);

/// Records what `work` launches on `stream`.
Owned<CUgraph> capture(const Gpu& gpu, CUstream stream, const std::function<void()>& work);
/// During a capture, the node last added.
CUgraphNode last_node(CUstream stream);
Owned<CUgraphExec> instantiate(const Gpu& gpu, CUgraph graph);
/// Gives a captured kernel the frame's addresses, for the graph's later launches.
void readdress(CUgraphExec graph, CUgraphNode node, const Kernel& kernel, const Frame& frame);

/// Of one among many launches in a row.
double milliseconds_of(const Gpu& gpu, const Tactic& tactic, const Frame& frame);

}  // namespace ingot::cuda
