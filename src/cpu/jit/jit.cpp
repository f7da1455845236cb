#include "cpu/jit/jit.h"

#include <atomic>
#include <span>

#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>

#include "core/fork_safe_mutex.h"
#include "core/require.h"
#include "cpu/jit/disk_cache.h"
#include "cpu/jit/loader.h"
#include "cpu/jit/target.h"
#include "cpu/lru_cache.h"
#include "cpu/parallel.h"

namespace plait::cpu {
namespace {

constexpr int64_t kMostCachedKernels = 4096;
/// A fused kernel is larger than a generic one, and is seldom wanted by another plan.
constexpr int64_t kFusedKernelWeight = 4;

std::atomic<int64_t> compiled_kernels = 0;

LruCache<const Kernel>& kernel_cache() {
  static auto* const cache = new LruCache<const Kernel>(kMostCachedKernels);  // Threads may outlive static objects.
  return *cache;
}

llvm::TargetMachine& target_machine() {
  static const llvm::Target* const backend = [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    std::string error;
    const llvm::Target* found = llvm::TargetRegistry::lookupTarget(target().triple, error);
    require<Error>(found != nullptr, "cannot generate code for this processor: {}", error);
    return found;
  }();
  thread_local const std::unique_ptr<llvm::TargetMachine> machine(
      backend->createTargetMachine(target().triple, target().cpu, target().features, {}, llvm::Reloc::PIC_,
                                   llvm::CodeModel::Small, llvm::CodeGenOptLevel::Default));
  return *machine;
}

/// The code itself is the key, so no change to the emitter can leave a stale entry behind.
Hash disk_key(const llvm::Module& module) {
  std::string bitcode;
  llvm::raw_string_ostream stream(bitcode);
  llvm::WriteBitcodeToFile(module, stream);
  HashBuilder key;
  for (const std::string_view part : {bitcode, target().cpu, target().features, std::string(LLVM_VERSION_STRING)})
    key.add(part);
  return key.finish();
}

/// The vectors are explicit already, so beyond removing repeats nothing runs but the code generator.
std::string object_code(llvm::Module& module) {
  llvm::SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager passes;
  passes.add(llvm::createTargetTransformInfoWrapperPass(target_machine().getTargetIRAnalysis()));
  passes.add(llvm::createEarlyCSEPass());
  target_machine().addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile);
  passes.run(module);
  return std::string(object);
}

std::string object_file(std::span<const KernelSource> sources, const std::vector<std::string>& names) {
  const ForkDelay llvm_has_locks;
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("plait", context);
  module.setTargetTriple(target().triple);
  module.setDataLayout(target_machine().createDataLayout());
  for (size_t i = 0; i < sources.size(); ++i) {
    Emitter emitter(module, names[i]);
    sources[i].emit(emitter);
  }

  const Hash key = disk_key(module);
  std::optional<std::string> object = read_cached(key);
  if (!object) {
    object = object_code(module);
    compiled_kernels += std::ssize(sources);
    write_cached(key, *object);
  }
  return std::move(*object);
}

std::vector<Kernel> compile_module(std::span<const KernelSource> sources) {
  std::vector<std::string> names;
  for (size_t i = 0; i < sources.size(); ++i) names.push_back(text("kernel{}", i));
  return load_kernels(object_file(sources, names), names);
}

}  // namespace

std::shared_ptr<const Kernel> KernelBatch::request(KernelSource source) {
  if (std::shared_ptr<const Kernel> cached = kernel_cache().find(source.key)) return cached;
  std::shared_ptr<Kernel>& kernel = pending_[source.key];
  if (!kernel) {
    kernel = std::make_shared<Kernel>();
    sources_.push_back(std::move(source));
  }
  return kernel;
}

void KernelBatch::compile(bool reusable) {
  constexpr int64_t kKernelsPerModule = 4;
  const int64_t each = reusable ? 1 : kKernelsPerModule;
  const int64_t count = std::ssize(sources_);
  parallel_for((count + each - 1) / each, [&](int64_t module) {
    const std::span sources = std::span(sources_).subspan(module * each, std::min(each, count - module * each));
    std::vector<Kernel> kernels = compile_module(sources);
    for (size_t i = 0; i < kernels.size(); ++i) {
      const std::shared_ptr<Kernel>& kernel = pending_.at(sources[i].key);
      *kernel = std::move(kernels[i]);
      kernel_cache().insert(sources[i].key, kernel, reusable ? 1 : kFusedKernelWeight);
    }
  });
}

int64_t compiled_kernel_count() { return compiled_kernels; }

}  // namespace plait::cpu
