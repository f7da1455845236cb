#pragma once

#include <string>
#include <vector>

#include "cpu/jit/jit.h"

namespace plait::cpu {

/// Links an object file into the process, and gives its functions called `names`. It is unmapped when the last goes.
std::vector<Kernel> load_kernels(const std::string& object, const std::vector<std::string>& names);

}  // namespace plait::cpu
