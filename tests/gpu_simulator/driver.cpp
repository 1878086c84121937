// The driver's functions for devices, memory, streams, events, kernels and graphs. Work runs as it
// is enqueued. Nothing runs while a timing event exists, and times are random, so that tuning is
// quick and picks varied tactics.
#include "driver.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <random>
#include <utility>

#include "allocations.h"
#include "machine.h"

using namespace simulator;  // the driver's names are global

struct CUctx_st {};
struct CUevent_st {
  bool is_timed = false;
};
struct CUfunc_st {
  std::shared_ptr<const Kernel> kernel;
  int most_shared_bytes = 48 << 10;
  int most_cluster_size = 8;
};
struct CUmod_st {
  CUfunc_st function;
};
struct CUgraphNode_st {
  std::size_t index = 0;
  bool overlaps = false;
  std::array<CUgraph, 2> bodies{};
};
struct CUgraphExec_st {
  std::vector<std::function<void()>> work;

  void run() const {
    for (const auto& step : work) step();
  }
};
struct CUgraph_st {
  CUgraphExec_st steps;
  std::deque<CUgraphNode_st> nodes;
  CUgraphNode last = nullptr;
  std::deque<std::shared_ptr<u32>> conditions;
};
struct CUstream_st {
  CUgraph capture = nullptr;
};

namespace {

std::mutex mutex;
std::atomic<bool> has_faulted = false;
CUctx_st primary;
thread_local int context_depth = 0;
thread_local int timing_events = 0;

int setting(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoi(text) : otherwise;
}
const int kArchitecture = setting("SIMULATED_ARCHITECTURE", 90);
const int kMultiprocessors = setting("SIMULATED_MULTIPROCESSORS", 132);
const int kSharedBytes = (kArchitecture == 90 ? 227 : kArchitecture == 80 ? 163 : 99) << 10;

CUgraph capture_of(CUstream stream) {
  return std::bit_cast<u64>(stream) > 2 ? stream->capture : nullptr;
}

void append(CUgraph graph, std::function<void()> work) {
  graph->last = &graph->nodes.emplace_back(CUgraphNode_st{graph->nodes.size()});
  graph->steps.work.push_back(std::move(work));
}

void enqueue(CUstream stream, std::function<void()> work) {
  CUgraph graph = capture_of(stream);
  graph != nullptr ? append(graph, std::move(work)) : work();
}

std::function<void()> unless_timing(std::function<void()> work) {
  return [work = std::move(work)] {
    if (timing_events == 0) work();
  };
}

std::function<void()> launcher(CUfunction function, int blocks, int threads, int shared_bytes,
                               void** parameters, bool overlaps) {
  const Program& program = function->kernel->program;
  require(blocks > 0 && blocks % program.cluster_size == 0, "a grid is empty or cuts a cluster");
  require(threads > 0 && threads <= program.most_threads, "a block has too many threads");
  require(shared_bytes <= function->most_shared_bytes, "a block has too much shared memory");
  require(program.cluster_size <= function->most_cluster_size, "a cluster is too large");
  const auto* bytes = static_cast<const u8*>(parameters[0]);
  return [launch = Launch{function->kernel,
                          {bytes, bytes + program.parameter_bytes},
                          blocks,
                          threads,
                          shared_bytes,
                          overlaps}] { run(launch); };
}

CUresult wait_for(CUstream stream) {
  return guarded([&] { require(capture_of(stream) == nullptr, "waiting for a captured stream"); });
}

template <class Value>
CUresult give(Value* target, Value value) {
  if (target != nullptr) *target = value;
  return CUDA_SUCCESS;
}

}  // namespace

CUresult simulator::guarded(const std::function<void()>& call) {
  const std::lock_guard lock(mutex);
  try {
    require(context_depth > 0, "no context is current");
    if (!has_faulted) call();
  } catch (const std::exception& fault) {
    std::fprintf(stderr, "GPU simulator: %s\n", fault.what());
    has_faulted = true;
  }
  return has_faulted ? CUDA_ERROR_LAUNCH_FAILED : CUDA_SUCCESS;
}

void simulator::compute(CUstream stream, std::function<void()> work) {
  enqueue(stream, unless_timing(std::move(work)));
}

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return give(version, CUDA_VERSION); }
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "a simulated fault"); }
CUresult cuDeviceGetCount(int* count) { return give(count, 1); }
CUresult cuDeviceGet(CUdevice* device, int index) { return give(device, index); }
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  std::snprintf(name, size, "Simulated sm_%d", kArchitecture);
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
  const std::map<CUdevice_attribute, int> known = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, kArchitecture / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, kArchitecture % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, kMultiprocessors},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, kSharedBytes}};
  return known.contains(which) ? give(value, known.at(which)) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { return give(context, &primary); }
CUresult cuCtxGetCurrent(CUcontext* context) {
  return give(context, context_depth > 0 ? &primary : nullptr);
}
CUresult cuCtxPushCurrent(CUcontext) { return give(&context_depth, context_depth + 1); }
CUresult cuCtxPopCurrent(CUcontext*) {
  return guarded([] { --context_depth; });
}
CUresult cuCtxSynchronize() { return wait_for(nullptr); }

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  const CUresult result = guarded([&] { *address = allocate(kGlobal, bytes); });
  return result == CUDA_SUCCESS && *address == 0 ? CUDA_ERROR_OUT_OF_MEMORY : result;
}
CUresult cuMemFree(CUdeviceptr address) {
  return guarded([&] { release(address); });
}
CUresult cuMemHostAlloc(void** memory, std::size_t bytes, unsigned) {
  return guarded([&] { *memory = host_pointer(allocate(kHost, bytes)); });
}
CUresult cuMemFreeHost(void* memory) { return cuMemFree(std::bit_cast<u64>(memory)); }
CUresult cuPointerGetAttributes(unsigned, CUpointer_attribute*, void**, CUdeviceptr) {
  return CUDA_SUCCESS;
}
CUresult cuMemGetInfo(std::size_t* free, std::size_t* total) {
  return guarded([&] { *free = (*total = kCapacity) - allocated_bytes(); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t bytes, CUstream stream) {
  return guarded(
      [&] { enqueue(stream, [=] { std::memcpy(checked_pointer(to, bytes), from, bytes); }); });
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return guarded(
      [&] { enqueue(stream, [=] { std::memcpy(to, checked_pointer(from, bytes), bytes); }); });
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, std::size_t bytes) {
  return cuMemcpyDtoHAsync(to, from, bytes, nullptr);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return guarded([&] {
    if (bytes == 0) return;
    enqueue(stream,
            [=] { std::memcpy(checked_pointer(to, bytes), checked_pointer(from, bytes), bytes); });
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  return guarded([&] { *stream = new CUstream_st; });
}
CUresult cuStreamDestroy(CUstream stream) {
  return guarded([&] { delete stream; });
}
CUresult cuStreamSynchronize(CUstream stream) { return wait_for(stream); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent, unsigned) { return wait_for(stream); }

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return guarded([&] {
    *event = new CUevent_st{(flags & CU_EVENT_DISABLE_TIMING) == 0};
    timing_events += (*event)->is_timed ? 1 : 0;
  });
}
CUresult cuEventDestroy(CUevent event) {
  return guarded([&] {
    timing_events -= event->is_timed ? 1 : 0;
    delete event;
  });
}
CUresult cuEventRecord(CUevent, CUstream stream) { return wait_for(stream); }
CUresult cuEventQuery(CUevent) { return has_faulted ? CUDA_ERROR_LAUNCH_FAILED : CUDA_SUCCESS; }
CUresult cuEventSynchronize(CUevent event) { return cuEventQuery(event); }
CUresult cuEventElapsedTime(float* milliseconds, CUevent, CUevent) {
  static std::minstd_rand random;  // failures must repeat
  return guarded([&] { *milliseconds = std::uniform_real_distribution(0.1F, 0.2F)(random); });
}

CUresult cuModuleLoadData(CUmodule* module, const void* ptx) {
  const bool had_faulted = has_faulted;
  const CUresult result = guarded(
      [&] { *module = new CUmod_st{{std::make_shared<Kernel>(static_cast<const char*>(ptx))}}; });
  // A module that does not load leaves the GPU usable.
  if (result != CUDA_SUCCESS) has_faulted = had_faulted;
  return result;
}
CUresult cuModuleUnload(CUmodule module) {
  return guarded([&] { delete module; });
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return module->function.kernel->program.name == name ? give(function, &module->function)
                                                       : CUDA_ERROR_NOT_FOUND;
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  if (which == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED)
    function->most_cluster_size = 16;
  if (which != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_SUCCESS;
  const bool fits = value + function->kernel->program.static_shared_bytes <= kSharedBytes;
  return fits ? give(&function->most_shared_bytes, value) : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters,
                          void**) {
  return guarded([&] {
    const bool overlaps =
        std::any_of(config->attrs, config->attrs + config->numAttrs, [](const auto& it) {
          return it.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
        });
    compute(config->hStream, launcher(function, config->gridDimX, config->blockDimX,
                                      config->sharedMemBytes, parameters, overlaps));
    if (CUgraph graph = capture_of(config->hStream)) graph->last->overlaps = overlaps;
  });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  return guarded([&] { stream->capture = new CUgraph_st; });
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return give(graph, std::exchange(stream->capture, nullptr));
}
CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t*,
                                CUgraph* graph, const CUgraphNode** nodes, const CUgraphEdgeData**,
                                std::size_t* count) {
  give(graph, stream->capture);
  give<const CUgraphNode*>(nodes, &stream->capture->last);
  give<std::size_t>(count, stream->capture->last != nullptr ? 1 : 0);
  return give(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
}
CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode*,
                                     const CUgraphEdgeData*, std::size_t, CUstreamCaptureMode) {
  return give(&stream->capture, graph);
}
CUresult cuStreamUpdateCaptureDependencies(CUstream, CUgraphNode*, const CUgraphEdgeData*,
                                           std::size_t, unsigned) {
  return CUDA_SUCCESS;
}
/// A handle is the address of its value.
CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle* handle, CUgraph graph, CUcontext,
                                        unsigned, unsigned) {
  return give<CUgraphConditionalHandle>(
      handle, std::bit_cast<u64>(graph->conditions.emplace_back(std::make_shared<u32>()).get()));
}
CUresult cuGraphAddNode(CUgraphNode* node, CUgraph graph, const CUgraphNode*,
                        const CUgraphEdgeData*, std::size_t, CUgraphNodeParams* given) {
  const auto bodies = std::make_shared<std::array<CUgraph_st, 2>>();
  append(graph, [bodies, value = graph->conditions.back(),
                 loops = given->conditional.type == CU_GRAPH_COND_TYPE_WHILE] {
    while (loops && *value != 0) (*bodies)[0].steps.run();
    if (!loops) (*bodies)[*value != 0 ? 0 : 1].steps.run();
  });
  graph->last->bodies = {&(*bodies)[0], &(*bodies)[1]};
  given->conditional.phGraph_out = graph->last->bodies.data();
  return give(node, graph->last);
}
CUresult cuGraphDestroy(CUgraph graph) {
  return guarded([&] { delete graph; });
}
CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  return guarded([&] { *executable = new CUgraphExec_st(graph->steps); });
}
CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return guarded([&] { delete executable; });
}
CUresult cuGraphLaunch(CUgraphExec executable, CUstream) {
  return guarded([&] { executable->run(); });
}
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* given) {
  return guarded([&] {
    executable->work.at(node->index) =
        unless_timing(launcher(given->func, given->gridDimX, given->blockDimX,
                               given->sharedMemBytes, given->kernelParams, node->overlaps));
  });
}
