#pragma once

#include <map>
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
  bool has_fma = true;
};

/// A processor that `has` features by LLVM's names. `PLAIT_DISABLE_FEATURES`, such as "avx512f,fma", takes some away.
Target describe_target(std::string triple, std::string cpu, std::map<std::string, bool> has);

/// The host.
const Target& target();

}  // namespace plait::cpu
