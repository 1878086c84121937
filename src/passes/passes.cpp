#include "passes/passes.h"

namespace ingot::passes {

void optimize(ir::Graph& graph, const Options& /*options*/) { ir::verify(graph); }

}  // namespace ingot::passes
