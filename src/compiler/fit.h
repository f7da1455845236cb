#pragma once

#include "compiler/plan.h"

namespace plait::compiler {

/// `plan` for the sizes in `bindings`, under which its guards hold: with every size known and its memory laid out.
/// This makes no choice that needs a search, and no other kernels, except narrower ones for a loop shorter than a
/// vector.
Plan fit(Plan plan, const Bindings& bindings);

}  // namespace plait::compiler
