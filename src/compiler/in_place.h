#pragma once

#include "compiler/plan.h"

namespace plait::compiler {

/// Readies a fitted plan for its port `result` to be memory that the caller can see, at which the port `argument` may
/// begin too. Gives the number of the first step that changes that memory; no step from there on can fail.
/// Gives nothing, and leaves the plan as it is, if a step would read what has been overwritten, or fail after a write.
std::optional<size_t> compute_in_place(Plan& plan, int64_t result, std::optional<int64_t> argument);

}  // namespace plait::compiler
