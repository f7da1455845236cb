#pragma once

#include "compiler/plan.h"

namespace plait::compiler {

/// Those that the step reads or writes.
std::vector<int> buffers_of(const Step& step);

/// Places the temporaries in one workspace, where those that are never live together share memory.
void plan_memory(Plan& plan);

}  // namespace plait::compiler
