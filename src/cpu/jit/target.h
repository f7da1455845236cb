#pragma once

#include <string>

#include "compiler/machine.h"

namespace plait::cpu {

/// The processor that code is generated for.
struct Target {
  /// In LLVM's terms.
  std::string triple, cpu, features;
  /// Names the instruction set in SLEEF's functions.
  std::string sleef_suffix;
  compiler::Machine machine;
};

/// The host. `PLAIT_DISABLE_FEATURES`, such as "avx512f,fma", takes features away from it.
const Target& target();

}  // namespace plait::cpu
