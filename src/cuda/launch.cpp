#include "cuda/launch.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "base/fail.h"
#include "base/phase.h"
#include "cuda/runtime/compiler.h"
#include "cuda/runtime/parallel.h"

namespace ingot::cuda {
namespace {

/// A kernel's one argument.
class Arguments {
 public:
  Arguments(const Kernel& kernel, const Frame& frame) {
    constexpr std::size_t kMapFields = sizeof(CUtensorMap) / sizeof(std::uint64_t);
    for (const auto& encode : kernel.tensor_maps) {
      const CUtensorMap map = encode(frame);
      fields_.insert(fields_.end(), map.opaque, map.opaque + kMapFields);
    }
    fields_.push_back(frame.fault);
    fields_.push_back(frame.fault_code);
    for (const plan::Operand& operand : kernel.pointers) fields_.push_back(frame.address(operand));
    for (const Dim& size : kernel.sizes) fields_.push_back(size.evaluate(frame.symbols));
    // The struct may end in padding, which the driver copies too.
    fields_.resize(fields_.size() + kMapFields);
    first_ = fields_.data();
  }

  void** list() { return &first_; }

 private:
  std::vector<std::uint64_t> fields_;
  void* first_ = nullptr;
};

unsigned blocks_of(const Kernel& kernel, const Frame& frame) {
  return static_cast<unsigned>(kernel.blocks.evaluate(frame.symbols));
}

std::shared_ptr<const Function> load(const Gpu& gpu, const Kernel& kernel,
                                     const std::vector<std::byte>& code) {
  CUmodule module = nullptr;
  CU(cuModuleLoadData, &module, code.data());
  auto function = std::make_shared<Function>(Function{{module, {&gpu}}});
  CU(cuModuleGetFunction, &function->handle, module, kernel.name.c_str());
  CU(cuFuncSetAttribute, function->handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
     kernel.shared_bytes);
  if (gpu.target.is_hopper()) {
    CU(cuFuncSetAttribute, function->handle, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
       1);
  }
  // Kernels that divide a multiprocessor's memory differently cannot overlap on it.
  CU(cuFuncSetAttribute, function->handle, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
     CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
  return function;
}

}  // namespace

void load_kernels(const Gpu& gpu, std::span<Tactic* const> tactics) {
  std::map<std::string_view, std::vector<Kernel*>> by_source;
  for (Tactic* tactic : tactics) {
    if (!tactic->kernel || tactic->kernel->function) continue;
    by_source[tactic->kernel->source].push_back(&*tactic->kernel);
  }
  std::vector<const std::vector<Kernel*>*> groups;
  groups.reserve(by_source.size());
  for (const auto& [source, kernels] : by_source) groups.push_back(&kernels);
  const Phase phase("compiling kernels", groups.size());
  in_parallel(groups.size(), [&](std::size_t i) {
    phase.advance();
    const Kernel& first = *groups[i]->front();
    const std::vector<std::byte> code = compile(first.source, gpu.target);
    const GpuScope scope(gpu);
    const std::shared_ptr<const Function> function = load(gpu, first, code);
    for (Kernel* kernel : *groups[i]) kernel->function = function;
  });
}

void launch(const Tactic& tactic, const Frame& frame, bool overlap) {
  if (tactic.library_call) tactic.library_call(frame);
  if (!tactic.kernel) return;
  const Kernel& kernel = *tactic.kernel;
  CUlaunchAttribute early{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  early.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{blocks_of(kernel, frame),
                              1,
                              1,
                              static_cast<unsigned>(kernel.threads),
                              1,
                              1,
                              static_cast<unsigned>(kernel.shared_bytes),
                              frame.stream,
                              &early,
                              overlap && kernel.can_overlap && !tactic.library_call ? 1U : 0U};
  Arguments arguments(kernel, frame);
  CU(cuLaunchKernelEx, &config, kernel.function->handle, arguments.list(), nullptr);
}

Owned<CUgraph> capture(const Gpu& gpu, CUstream stream, const std::function<void()>& work) {
  const auto lock = capture_lock();
  CUgraph graph = nullptr;
  CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED);
  try {
    work();
  } catch (...) {
    CU_TRY(cuStreamEndCapture, stream, &graph);
    const Owned<CUgraph> discarded(graph, {&gpu});
    throw;
  }
  CU(cuStreamEndCapture, stream, &graph);
  return {graph, {&gpu}};
}

CUgraphNode last_node(CUstream stream) {
  CUstreamCaptureStatus status{};
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  std::size_t count = 0;
  CU(cuStreamGetCaptureInfo, stream, &status, nullptr, nullptr, &nodes, &edges, &count);
  if (count != 1) fail(ErrorCode::kInternalError, "a captured kernel left {} open ends", count);
  return nodes[0];
}

Owned<CUgraphExec> instantiate(const Gpu& gpu, CUgraph graph) {
  CUgraphExec executable = nullptr;
  CU(cuGraphInstantiate, &executable, graph, 0);
  return {executable, {&gpu}};
}

void readdress(CUgraphExec graph, CUgraphNode node, const Kernel& kernel, const Frame& frame) {
  Arguments arguments(kernel, frame);
  const CUDA_KERNEL_NODE_PARAMS parameters{kernel.function->handle,
                                           blocks_of(kernel, frame),
                                           1,
                                           1,
                                           static_cast<unsigned>(kernel.threads),
                                           1,
                                           1,
                                           static_cast<unsigned>(kernel.shared_bytes),
                                           arguments.list()};
  CU(cuGraphExecKernelNodeSetParams, graph, node, &parameters);
}

double milliseconds_of(const Gpu& gpu, const Tactic& tactic, const Frame& frame) {
  constexpr double kSampleMilliseconds = 0.4;
  constexpr int kSamples = 3;
  const Owned<CUevent> start = make_event(gpu, true);
  const Owned<CUevent> end = make_event(gpu, true);
  const auto time = [&](const auto& work) {
    float milliseconds = 0;
    CU(cuEventRecord, start.get(), frame.stream);
    work();
    CU(cuEventRecord, end.get(), frame.stream);
    CU(cuEventSynchronize, end.get());
    CU(cuEventElapsedTime, &milliseconds, start.get(), end.get());
    return static_cast<double>(milliseconds);
  };
  const auto once = [&] { launch(tactic, frame, false); };
  once();
  double best = time(once);
  if (best > 4 * kSampleMilliseconds) return best;

  const int repeats = std::clamp(static_cast<int>(kSampleMilliseconds / best), 2, 32);
  const Owned<CUgraph> graph = capture(gpu, frame.stream, [&] {
    for (int i = 0; i < repeats; ++i) launch(tactic, frame, i > 0 && !tactic.library_call);
  });
  const Owned<CUgraphExec> executable = instantiate(gpu, graph.get());
  const auto replay = [&] { CU(cuGraphLaunch, executable.get(), frame.stream); };
  for (int i = 0; i < kSamples; ++i) {
    // The first replay keeps the GPU busy while the timed one is submitted.
    replay();
    best = std::min(best, time(replay) / repeats);
  }
  return best;
}

}  // namespace ingot::cuda
