// Which steps of a block with branches and loops a run can reach.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ingot/error.h"
#include "plan/plan.h"

namespace ingot::plan {

/// The boundary that ends the branch or body which follows `index`. With a `direction` of -1, the
/// one that starts what precedes it.
int partner_of(std::span<const Control> steps, int index, int direction);

/// What a kRefusal raises at these sizes, if its region does not hold for them.
std::optional<Error> refusal_at(const Step& step, const SymbolValues& symbols);

struct ReachedStep {
  int index = 0;
  /// A kRefusal takes the part of the boundary that ends its region.
  Control control = Control::kNone;
};

/// The steps to execute at these sizes. The sizes of the others may mean nothing.
std::vector<ReachedStep> reached_steps(const Plan& plan, const SymbolValues& symbols);

}  // namespace ingot::plan
