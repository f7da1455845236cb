#include "cpu/jit/target.h"

#include <cstdlib>

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/SubtargetFeature.h>
#include <llvm/TargetParser/Triple.h>
#include <unistd.h>

#include "cpu/parallel.h"

namespace plait::cpu {
namespace {

constexpr int64_t kTypicalCacheBytes = int64_t{1} << 20;

Target detect() {
  llvm::StringMap<bool> has = llvm::sys::getHostCPUFeatures();
  llvm::SubtargetFeatures features;
  for (const auto& feature : has) features.AddFeature(feature.getKey(), feature.getValue());
  if (const char* disabled = std::getenv("PLAIT_DISABLE_FEATURES")) {
    for (const llvm::StringRef name : llvm::split(disabled, ',')) {
      features.AddFeature(name, false);  // The last mention wins, and takes with it the features that build on it.
      has[name] = false;
    }
  }

  const int64_t cache_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  Target host{llvm::sys::getProcessTriple(), llvm::sys::getHostCPUName().str(), features.getString()};
  auto use = [&](const char* suffix, int64_t vector_bytes, int64_t registers) {
    host.sleef_suffix = suffix;
    host.machine = {vector_bytes, registers, cache_bytes > 0 ? cache_bytes : kTypicalCacheBytes, processor_count()};
  };
  if (llvm::Triple(host.triple).isAArch64()) {
    use("advsimd", 16, 32);
  } else if (!has["avx2"] || !has["fma"]) {
    use("sse2", 16, 16);
  } else if (!has["avx512f"]) {
    use("avx2", 32, 16);
  } else {
    use("avx512f", 64, 32);
  }
  return host;
}

}  // namespace

const Target& target() {
  static const Target host = detect();
  return host;
}

}  // namespace plait::cpu
