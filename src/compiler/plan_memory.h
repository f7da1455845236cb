#pragma once

#include "compiler/plan.h"

namespace plait::compiler {

/// Places the temporaries in one workspace, where those that are never live together share memory.
void plan_memory(Plan& plan);

}  // namespace plait::compiler
