#include "core/call_site.h"

#include <charconv>
#include <filesystem>
#include <optional>
#include <vector>

#include <dlfcn.h>
#include <link.h>
#include <llvm/DebugInfo/DWARF/DWARFContext.h>
#include <llvm/Object/ObjectFile.h>
#include <unwind.h>

#include "core/fork_safe_mutex.h"
#include "core/require.h"

namespace plait {
namespace {

constexpr std::string_view kOffsetMark = "+0x";
constexpr size_t kMostFrames = 64;

/// The program or shared library that holds `address`, or null. Unlike `dl_iterate_phdr`, this takes no lock.
const link_map* image_at(uintptr_t address) {
  dl_find_object found{};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the unwinder gives addresses as integers.
  return _dl_find_object(reinterpret_cast<void*>(address), &found) == 0 ? found.dlfo_link_map : nullptr;
}

/// Addresses inside the call instructions that are outside the library, from the innermost on.
std::vector<uintptr_t> foreign_calls(size_t most) {
  struct Search {
    size_t most;
    std::vector<uintptr_t> found;
  } search{most};
  const auto visit = [](_Unwind_Context* frame, void* state) {
    static const link_map* const library = image_at(reinterpret_cast<uintptr_t>(&image_at));
    auto& [wanted, found] = *static_cast<Search*>(state);
    const uintptr_t return_address = _Unwind_GetIP(frame);
    if (return_address != 0 && image_at(return_address) != library) found.push_back(return_address - 1);
    return found.size() < wanted ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(visit, &search);
  return search.found;
}

std::string site_of(uintptr_t address) {
  static const std::string main_program = [] {
    std::error_code unknown;
    return std::filesystem::read_symlink("/proc/self/exe", unknown).string();
  }();
  const link_map* image = image_at(address);
  if (image == nullptr) return {};
  const std::string_view path = image->l_name;
  return text("{}{}{:x}", path.empty() ? main_program : path, kOffsetMark, address - image->l_addr);
}

/// The line of `site`, then those of the calls that it was inlined into. None without debug information.
std::vector<std::string> lines_of(const std::string& site) {
  const size_t mark = site.rfind(kOffsetMark);
  if (mark == std::string::npos) return {};
  const char* const end = site.data() + site.size();
  uint64_t offset = 0;
  if (std::from_chars(site.data() + mark + kOffsetMark.size(), end, offset, 16).ptr != end) return {};

  const ForkDelay llvm_has_locks;
  auto file = llvm::expectedToOptional(llvm::object::ObjectFile::createObjectFile(site.substr(0, mark)));
  if (!file) return {};
  const auto dwarf = llvm::DWARFContext::create(*file->getBinary(), llvm::DWARFContext::ProcessDebugRelocations::Ignore,
                                                nullptr, "", llvm::consumeError, llvm::consumeError);
  const llvm::DIInliningInfo frames =
      dwarf->getInliningInfoForAddress({offset}, {llvm::DILineInfoSpecifier::FileLineInfoKind::AbsoluteFilePath});
  std::vector<std::string> lines;
  for (uint32_t i = 0; i < frames.getNumberOfFrames(); ++i) {
    const llvm::DILineInfo& frame = frames.getFrame(i);
    if (frame.Line != 0) lines.push_back(text("{}:{}", frame.FileName, frame.Line));
  }
  return lines;
}

/// The first that is neither in plait's headers nor in the standard library's.
std::optional<std::string> users_line(const std::vector<std::string>& lines) {
  for (const std::string& line : lines) {
    if (line.find("include/plait/") == line.npos && line.find("include/c++/") == line.npos) return line;
  }
  return std::nullopt;
}

}  // namespace

std::string native_call_site() {
  const std::vector<uintptr_t> calls = foreign_calls(1);
  return calls.empty() ? std::string() : site_of(calls[0]);
}

std::string readable_location(const std::string& location) {
  const std::vector<std::string> lines = lines_of(location);
  if (lines.empty()) return location;
  if (std::optional<std::string> line = users_line(lines)) return *line;
  // A header called the operator, as in vmap(linalg::inv). The nearest line of the user's is that of the running call.
  for (const uintptr_t call : foreign_calls(kMostFrames)) {
    if (std::optional<std::string> line = users_line(lines_of(site_of(call)))) return *line;
  }
  return location;
}

}  // namespace plait
