#include "cpu/jit/target.h"

#include <cstdlib>

#include <llvm/ADT/StringExtras.h>
#include <llvm/TargetParser/SubtargetFeature.h>
#include <llvm/TargetParser/Triple.h>
#include <unistd.h>

#include "cpu/parallel.h"

namespace plait::cpu {
namespace {

constexpr int64_t kTypicalCacheBytes = int64_t{1} << 20;

}  // namespace

Target describe_target(std::string triple, std::string cpu, std::map<std::string, bool> has) {
  llvm::SubtargetFeatures features;
  for (const auto& [name, is_present] : has) features.AddFeature(name, is_present);
  if (const char* disabled = std::getenv("PLAIT_DISABLE_FEATURES")) {
    for (const llvm::StringRef name : llvm::split(disabled, ',')) {
      features.AddFeature(name, false);  // The last mention wins, and takes with it the features that build on it.
      has[name.str()] = false;
    }
  }

  const int64_t cache_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  Target described{std::move(triple), std::move(cpu), features.getString()};
  auto use = [&](const char* suffix, int64_t vector_bytes, int64_t registers) {
    described.sleef_suffix = suffix;
    described.machine = {vector_bytes, registers, cache_bytes > 0 ? cache_bytes : kTypicalCacheBytes,
                         processor_count()};
  };
  if (llvm::Triple(described.triple).isAArch64()) {
    use("advsimd", 16, 32);
  } else if (!has["avx2"] || !has["fma"]) {
    use("sse2", 16, 16);
    described.has_fma = has["fma"];
  } else if (!has["avx512f"]) {
    use("avx2", 32, 16);
  } else {
    use("avx512f", 64, 32);
    // Intel's processors have the instruction too, but at a lower rate.
    described.machine.multiplies_pairs = has["avx512bf16"] && described.cpu.starts_with("znver");
  }
  return described;
}

}  // namespace plait::cpu
