#include "io/file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <random>
#include <span>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/interrupt.h"
#include "core/require.h"
#include "cpu/parallel.h"
#include "plait/io/files.h"
#include "tensor/layout.h"
#include "tensor/overlap.h"

namespace plait::io {
namespace {

namespace fs = std::filesystem;

/// An interrupt is noticed between transfers.
constexpr int64_t kLargestTransfer = int64_t{64} << 20;
/// A file that the system has cached is read at the speed of one thread's copying, so several share the work.
constexpr int64_t kReadPiece = int64_t{1} << 20;

[[noreturn]] void fail_to(std::string_view action, std::error_code code) {
  throw FileError(ErrorContext::describe(text("cannot {}: {}", action, code.message())), code);
}

/// The result of a system call, unless it failed.
template <typename Result>
Result checked(Result result, std::string_view action) {
  if (result < 0) fail_to(action, {errno, std::generic_category()});
  return result;
}

/// The system would take the path to end there.
fs::path without_null(const fs::path& path) {
  require<ValueError>(path.native().find('\0') == std::string::npos, "the path holds a null character");
  return path;
}

void require_regular(mode_t mode, std::string_view action) {
  if (S_ISDIR(mode)) fail_to(action, std::make_error_code(std::errc::is_a_directory));
  require<ValueError>(S_ISREG(mode), "expected a regular file, but the path names a pipe, a socket or a device");
}

/// The file that a write to `path` replaces: that which a symbolic link points to, and never a device.
fs::path file_to_replace(const fs::path& path) {
  if (struct stat status{}; stat(path.c_str(), &status) == 0) require_regular(status.st_mode, "write the file");
  std::error_code code;
  // A link to a file that does not exist yet is still followed. One that leads to itself fails to resolve.
  if (fs::is_symlink(path, code) && fs::status(path, code).type() == fs::file_type::not_found) {
    return file_to_replace(path.parent_path() / fs::read_symlink(path, code));
  }
  fs::path resolved = fs::weakly_canonical(path, code);
  if (code) fail_to("write the file", code);
  return resolved;
}

fs::path unused_name_beside(const fs::path& path) {
  std::random_device random;
  return path.parent_path() / text(".plait-{:08x}{:08x}.tmp", random(), random());
}

}  // namespace

std::string describe_call(std::string_view function, const fs::path& path) {
  std::string shown = path.native();
  std::ranges::replace(shown, '\0', '?');
  return text("{}: '{}'", function, shown);
}

std::string excerpt(std::string_view raw) {
  constexpr size_t kLongest = 200;
  std::string shown(raw.substr(0, kLongest));
  std::ranges::replace_if(shown, [](unsigned char byte) { return byte < ' '; }, '?');
  return raw.size() > kLongest ? shown + "..." : shown;
}

Descriptor::~Descriptor() { close(number_); }

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(const fs::path& path)
    : descriptor_(checked(open(without_null(path).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), "open the file")) {
  struct stat status{};
  checked(fstat(descriptor_.get(), &status), "read the file");
  require_regular(status.st_mode, "read the file");
  size_ = status.st_size;
  require<ValueError>(size_ > 0, "the file is empty");
}

void InputFile::require_remaining(uint64_t bytes, std::string_view part) const {
  require<ValueError>(bytes <= static_cast<uint64_t>(remaining()),
                      "the file is truncated: expected {} bytes for {}, but only {} remain", bytes, part, remaining());
}

void InputFile::read(void* target, int64_t bytes) {
  const auto read_range = [&, call = ErrorContext::name()](int64_t done, int64_t end) {
    const ErrorContext context(call);
    while (done < end) {
      const int64_t count = checked(
          TEMP_FAILURE_RETRY(pread(descriptor_.get(), static_cast<char*>(target) + done, end - done, position_ + done)),
          "read the file");
      require<ValueError>(count > 0, "the file was truncated while it was being read");
      done += count;
    }
  };
  for (int64_t start = 0; start < bytes; start += kLargestTransfer) {
    poll_interrupt();
    const int64_t end = std::min(bytes, start + kLargestTransfer);
    cpu::parallel_for((end - start + kReadPiece - 1) / kReadPiece, [&](int64_t piece) {
      read_range(start + piece * kReadPiece, std::min(end, start + (piece + 1) * kReadPiece));
    });
  }
  position_ += bytes;
}

std::string InputFile::read_text(uint64_t bytes, std::string_view part) {
  require_remaining(bytes, part);
  std::string contents(bytes, '\0');
  read(contents.data(), std::ssize(contents));
  return contents;
}

uint64_t InputFile::read_integer(int bytes, std::string_view part) {
  require_remaining(bytes, part);
  uint64_t value = 0;
  read(&value, bytes);
  return value;
}

Array InputFile::read_array(DType dtype, const Ints& shape, std::string_view part) {
  const int64_t bytes = checked_byte_count(dtype, shape);
  require_remaining(bytes, part);
  Array array = Array::allocate(dtype, shape);
  read(array.data.get(), bytes);
  // NumPy and PyTorch take any byte but 0 as true, and kernels expect 1.
  if (dtype == bool_) {
    for (uint8_t& byte : std::span(array.as<uint8_t>(), bytes)) byte = byte != 0 ? 1 : 0;
  }
  return array;
}

void InputFile::fail_as_not(std::string_view format) {
  struct Lookalike {
    size_t offset;
    std::string_view magic, description;
  };
  static constexpr std::array<Lookalike, 6> kLookalikes{{
      {0, "PK\3\4", "a zip archive, as torch.save and numpy.savez write. Save the tensors as safetensors instead"},
      {0, "version https://git-lfs", "a Git LFS pointer. Fetch the real file with git lfs pull"},
      {0, "\x1f\x8b\x08", "compressed with gzip. Unpack it first"},
      {0, "GGUF", "a GGUF file"},
      {0, "\x93NUMPY", "a .npy file. Use load_npy"},
      {8, "{\"", "a safetensors file. Use load_safetensors"},
  }};
  position_ = 0;
  const std::string start = read_text(std::min<int64_t>(size_, 32), "the start");
  for (const auto& [offset, magic, description] : kLookalikes) {
    require<ValueError>(start.find(magic, offset) != offset, "expected a {} file, but it is {}", format, description);
  }
  fail<ValueError>("expected a {} file, but it does not begin as one", format);
}

OutputFile::OutputFile(const fs::path& path)
    : destination_(file_to_replace(without_null(path))),
      temporary_(unused_name_beside(destination_)),
      descriptor_(checked(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666), "create the file")) {
  // A private file stays private. Some file systems have no permissions to set.
  if (struct stat old{}; stat(destination_.c_str(), &old) == 0) fchmod(descriptor_.get(), old.st_mode & ACCESSPERMS);
}

OutputFile::~OutputFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    poll_interrupt();
    const int64_t count = std::min(std::ssize(bytes), kLargestTransfer);
    bytes.remove_prefix(checked(TEMP_FAILURE_RETRY(::write(descriptor_.get(), bytes.data(), count)), "write the file"));
  }
}

void OutputFile::write_integer(uint64_t value, int bytes) {
  write({reinterpret_cast<const char*>(&value), static_cast<size_t>(bytes)});
}

void OutputFile::write_array(const Array& array) {
  const Array dense = array.is_contiguous() ? array : contiguous_copy(array);
  write({dense.as<const char>(), static_cast<size_t>(dense.numel() * itemsize(dense.dtype))});
}

void OutputFile::commit() {
  // Otherwise a power cut could leave the new name on a file whose contents never reached the disk.
  checked(fsync(descriptor_.get()), "write the file");
  checked(rename(temporary_.c_str(), destination_.c_str()), "replace the file");
  temporary_.clear();
}

}  // namespace plait::io
