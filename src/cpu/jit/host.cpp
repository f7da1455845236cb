#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>

#include "cpu/jit/target.h"

namespace plait::cpu {

const Target& target() {
  static const Target host = [] {
    std::map<std::string, bool> has;
    for (const auto& feature : llvm::sys::getHostCPUFeatures()) has.emplace(feature.getKey(), feature.getValue());
    return describe_target(llvm::sys::getProcessTriple(), llvm::sys::getHostCPUName().str(), std::move(has));
  }();
  return host;
}

}  // namespace plait::cpu
