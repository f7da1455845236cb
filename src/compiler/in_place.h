#pragma once

#include "compiler/plan.h"

namespace plait::compiler {

/// Readies a fitted plan for its port `result` to be memory that the caller can see, at which the port `argument` may
/// begin too. Whatever may fail, or needs the old elements, is moved before the first write to it.
/// False, with the plan as it was, if that cannot be done.
bool compute_in_place(Plan& plan, int64_t result, std::optional<int64_t> argument);

/// Moves the last steps, which cannot fail and do not run for long, to a plan of their own. They include every write
/// that `compute_in_place` has allowed.
Plan split_off_last_loops(Plan& plan);

}  // namespace plait::compiler
