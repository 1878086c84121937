#include "cuda/control_flow.h"

#include <list>

#include "base/phase.h"
#include "plan/control.h"

namespace ingot::cuda {
namespace {

using plan::Control;

/// A conditional node, one of whose bodies is being captured on a stream of its own.
class Conditional {
 public:
  Conditional(const Gpu& gpu, CUstream outer)
      : gpu_(gpu), outer_(outer), stream_(make_stream(gpu)) {
    CUstreamCaptureStatus status{};
    CU(cuStreamGetCaptureInfo, outer, &status, nullptr, &graph_, nullptr, nullptr, nullptr);
    CU(cuGraphConditionalHandleCreate, &handle_, graph_, gpu.context, 0, 0);
  }
  Conditional(const Conditional&) = delete;
  Conditional& operator=(const Conditional&) = delete;
  ~Conditional() {
    CUgraph body = nullptr;
    if (is_capturing_) CU_TRY(cuStreamEndCapture, stream_.get(), &body);
  }

  CUgraphConditionalHandle handle() const { return handle_; }
  CUstream stream() const { return stream_.get(); }

  /// After the kernel that decides.
  void add_node(bool is_loop) {
    CUstreamCaptureStatus status{};
    const CUgraphNode* before = nullptr;
    const CUgraphEdgeData* edges = nullptr;
    std::size_t count = 0;
    CU(cuStreamGetCaptureInfo, outer_, &status, nullptr, nullptr, &before, &edges, &count);
    CUgraphNodeParams parameters{CU_GRAPH_NODE_TYPE_CONDITIONAL};
    parameters.conditional = {handle_, is_loop ? CU_GRAPH_COND_TYPE_WHILE : CU_GRAPH_COND_TYPE_IF,
                              is_loop ? 1U : 2U, nullptr, gpu_.context};
    CUgraphNode node = nullptr;
    CU(cuGraphAddNode, &node, graph_, before, nullptr, count, &parameters);
    CU(cuStreamUpdateCaptureDependencies, outer_, &node, nullptr, 1,
       CU_STREAM_SET_CAPTURE_DEPENDENCIES);
    bodies_ = parameters.conditional.phGraph_out;
  }

  void begin_body(int index) {
    CU(cuStreamBeginCaptureToGraph, stream(), bodies_[index], nullptr, nullptr, 0,
       CU_STREAM_CAPTURE_MODE_RELAXED);
    is_capturing_ = true;
  }

  void end_body() {
    CUgraph body = nullptr;
    is_capturing_ = false;
    CU(cuStreamEndCapture, stream(), &body);
  }

 private:
  const Gpu& gpu_;
  CUstream outer_;
  Owned<CUstream> stream_;
  CUgraph graph_ = nullptr;
  CUgraphConditionalHandle handle_ = 0;
  CUgraph* bodies_ = nullptr;
  bool is_capturing_ = false;
};

}  // namespace

void follow_steps(std::span<const Control> steps, CUstream stream,
                  const std::function<void(int)>& launch,
                  const std::function<CUdeviceptr(int)>& state_of) {
  const auto decision = [&](int index) {
    int go = 0;
    CU(cuMemcpyDtoHAsync, &go, state_of(index) + sizeof(std::int64_t), sizeof go, stream);
    CU(cuStreamSynchronize, stream);
    return go != 0;
  };
  for (int i = 0; i < std::ssize(steps); ++i) {
    check_cancelled();
    launch(i);
    const bool opens = opens_region(steps[i]);
    if (steps[i] == Control::kElse || (opens && !decision(i))) {
      i = partner_of(steps, i, 1);
    } else if (steps[i] == Control::kNextTrip && decision(i)) {
      i = partner_of(steps, i, -1);
    }
  }
}

void capture_steps(const Gpu& gpu, std::span<const Control> steps, CUstream stream,
                   const std::function<void(int, CUstream, CUgraphConditionalHandle)>& launch) {
  std::list<Conditional> open;
  for (int i = 0; i < std::ssize(steps); ++i) {
    CUstream current = open.empty() ? stream : open.back().stream();
    const bool opens = opens_region(steps[i]);
    if (opens) open.emplace_back(gpu, current);
    launch(i, current, open.empty() ? 0 : open.back().handle());
    if (opens) {
      open.back().add_node(steps[i] == Control::kLoop);
      open.back().begin_body(0);
    } else if (steps[i] != Control::kNone) {
      open.back().end_body();
      steps[i] == Control::kElse ? open.back().begin_body(1) : open.pop_back();
    }
  }
}

}  // namespace ingot::cuda
