// Builds branches and loops, whose graphs are regions.
#pragma once

#include <functional>
#include <vector>

#include "onnx/scope.h"

namespace ingot::onnx {

/// Lowers one side, in the scope given.
using LowerBranch = std::function<Values(Scope&, bool condition)>;

/// The results of the side that a bool scalar picks. A side that is invalid at these shapes fails
/// only the runs that take it. Throws `Fork` if the sides' results differ in rank or in kind.
Values build_branch(Scope& scope, ir::Value* condition, const LowerBranch& lower);

/// Maps (trip, go, carried...) to (go, carried..., to be stacked...).
using LowerBody = std::function<Values(Scope&, const Values&)>;

/// The last carried values, then the stacks. `limit` and `go` are scalars; all are tensors.
Values build_loop(Scope& scope, Expr limit, Expr go, const Values& carried, const LowerBody& lower);

/// Maps (trip, carried...) to (carried..., to be stacked...). `inner` brings in an outer value.
using Exprs = std::vector<Expr>;
using LowerStep =
    std::function<Exprs(Expr trip, Exprs carried, const std::function<Expr(Expr)>& inner)>;

/// A loop of exactly `trips`.
Exprs repeat(Scope& scope, const Dim& trips, const Exprs& carried, const LowerStep& step);

/// The same, for a body that needs its scope.
Exprs repeat_in_scope(Scope& scope, const Dim& trips, const Exprs& carried,
                      const std::function<Values(Scope& body, Expr trip, Exprs carried)>& step);

Exprs wrap_all(ir::Builder& builder, const Values& values);

}  // namespace ingot::onnx
