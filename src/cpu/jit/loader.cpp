#include "cpu/jit/loader.h"

#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ExecutorProcessControl.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>

#include "core/fork_safe_mutex.h"
#include "core/require.h"
#include "cpu/jit/symbols.h"

namespace plait::cpu {
namespace {

namespace orc = llvm::orc;

void check(llvm::Error error) {
  if (error) fail<Error>("cannot load generated code: {}", llvm::toString(std::move(error)));
}

template <typename T>
T checked(llvm::Expected<T> result) {
  check(result.takeError());
  return std::move(*result);
}

struct HostSymbols : orc::DefinitionGenerator {
  llvm::Error tryToGenerate(orc::LookupState& /*state*/, orc::LookupKind /*kind*/, orc::JITDylib& library,
                            orc::JITDylibLookupFlags /*flags*/, const orc::SymbolLookupSet& wanted) override {
    orc::SymbolMap found;
    for (const auto& [name, flags] : wanted) {
      if (void* address = find_symbol((*name).str()))
        found[name] = {orc::ExecutorAddr::fromPtr(address), llvm::JITSymbolFlags::Exported};
    }
    return found.empty() ? llvm::Error::success() : library.define(orc::absoluteSymbols(std::move(found)));
  }
};

/// It starts no threads, so that a forked child can go on using it.
struct Loader {
  orc::ExecutionSession session{
      checked(orc::SelfExecutorProcessControl::Create(nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()))};
  orc::ObjectLinkingLayer linker{session};
  int64_t loaded = 0;

  static Loader& instance() {
    static auto* const loader = new Loader;  // Kernels may outlive static objects.
    return *loader;
  }
};

void unload(orc::JITDylib* library) {
  const std::lock_guard lock(fork_safe_mutex<Loader>());
  llvm::consumeError(Loader::instance().session.removeJITDylib(*library));
}

}  // namespace

std::vector<Kernel> load_kernels(const std::string& object, const std::vector<std::string>& names) {
  std::shared_ptr<orc::JITDylib> library;  // Declared first, since unloading it takes the lock.
  const std::lock_guard lock(fork_safe_mutex<Loader>());
  Loader& loader = Loader::instance();
  library.reset(&loader.session.createBareJITDylib(std::to_string(loader.loaded++)), unload);
  library->addGenerator(std::make_unique<HostSymbols>());
  check(loader.linker.add(*library, llvm::MemoryBuffer::getMemBufferCopy(object)));

  std::vector<Kernel> kernels;
  kernels.reserve(names.size());
  for (const std::string& name : names) {
    kernels.push_back(
        {checked(loader.session.lookup({library.get()}, name)).getAddress().toPtr<decltype(Kernel::entry)>(), library});
  }
  return kernels;
}

}  // namespace plait::cpu
