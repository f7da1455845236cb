#include "core/call_site.h"

#include <charconv>
#include <filesystem>
#include <optional>
#include <span>

#include <link.h>
#include <llvm/DebugInfo/DWARF/DWARFContext.h>
#include <llvm/Object/ObjectFile.h>
#include <unwind.h>

#include "core/require.h"

namespace plait {
namespace {

constexpr std::string_view kOffsetMark = "+0x";

/// A loaded range of a program or of a shared library.
struct Segment {
  /// Empty for the main program.
  std::string_view path;
  uintptr_t load_address, begin, end;

  bool holds(uintptr_t address) const { return begin <= address && address < end; }
};

std::optional<Segment> segment_at(uintptr_t address) {
  struct Search {
    uintptr_t address;
    std::optional<Segment> found;
  } search{address};
  const auto visit = [](dl_phdr_info* image, size_t /*size*/, void* state) {
    auto& [wanted, found] = *static_cast<Search*>(state);
    for (const auto& header : std::span(image->dlpi_phdr, image->dlpi_phnum)) {
      const uintptr_t begin = image->dlpi_addr + header.p_vaddr;
      const Segment segment{image->dlpi_name, image->dlpi_addr, begin, begin + header.p_memsz};
      if (header.p_type == PT_LOAD && segment.holds(wanted)) found = segment;
    }
    return static_cast<int>(found.has_value());
  };
  dl_iterate_phdr(visit, &search);
  return search.found;
}

/// An address inside the call instruction, or 0.
uintptr_t innermost_foreign_call() {
  const auto visit = [](_Unwind_Context* frame, void* found) {
    static const Segment library = *segment_at(reinterpret_cast<uintptr_t>(&segment_at));
    const uintptr_t return_address = _Unwind_GetIP(frame);
    if (return_address == 0 || library.holds(return_address)) return _URC_NO_REASON;
    *static_cast<uintptr_t*>(found) = return_address - 1;
    return _URC_END_OF_STACK;
  };
  uintptr_t address = 0;
  _Unwind_Backtrace(visit, &address);
  return address;
}

/// The innermost line at `offset` that was not inlined from plait's headers.
std::optional<std::string> line_at(const std::string& path, uint64_t offset) {
  auto file = llvm::expectedToOptional(llvm::object::ObjectFile::createObjectFile(path));
  if (!file) return std::nullopt;
  const auto dwarf = llvm::DWARFContext::create(*file->getBinary(), llvm::DWARFContext::ProcessDebugRelocations::Ignore,
                                                nullptr, "", llvm::consumeError, llvm::consumeError);
  const llvm::DIInliningInfo frames =
      dwarf->getInliningInfoForAddress({offset}, {llvm::DILineInfoSpecifier::FileLineInfoKind::AbsoluteFilePath});
  for (uint32_t i = 0; i < frames.getNumberOfFrames(); ++i) {
    const llvm::DILineInfo& frame = frames.getFrame(i);
    if (frame.Line != 0 && frame.FileName.find("include/plait/") == std::string::npos) {
      return text("{}:{}", frame.FileName, frame.Line);
    }
  }
  return std::nullopt;
}

}  // namespace

std::string native_call_site() {
  static const std::string main_program = [] {
    std::error_code unknown;
    return std::filesystem::read_symlink("/proc/self/exe", unknown).string();
  }();
  const uintptr_t address = innermost_foreign_call();
  const std::optional<Segment> segment = segment_at(address);
  if (!segment) return {};
  return text("{}{}{:x}", segment->path.empty() ? main_program : segment->path, kOffsetMark,
              address - segment->load_address);
}

std::string readable_location(const std::string& location) {
  const size_t mark = location.rfind(kOffsetMark);
  if (mark == std::string::npos) return location;
  const char* const end = location.data() + location.size();
  uint64_t offset = 0;
  if (std::from_chars(location.data() + mark + kOffsetMark.size(), end, offset, 16).ptr != end) return location;
  return line_at(location.substr(0, mark), offset).value_or(location);
}

}  // namespace plait
