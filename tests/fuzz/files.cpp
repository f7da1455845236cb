// A libFuzzer target for the file readers. Any input has to give tensors no larger than itself, or a plait::Error.

#include "plait/io/files.h"

#include <cstdlib>
#include <string_view>

#include <sys/mman.h>
#include <unistd.h>

namespace {

using plait::NamedTensors;

template <typename Load>
void try_loading(std::string_view contents, const Load& load) {
  static const int file = memfd_create("input", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, contents.data(), contents.size(), 0) != std::ssize(contents))
    std::abort();
  try {
    int64_t bytes = 0;
    for (const auto& [name, tensor] : load("/proc/self/fd/" + std::to_string(file))) {
      bytes += tensor.numel().value() * itemsize(tensor.dtype());
    }
    if (bytes > std::ssize(contents)) std::abort();
  } catch (const plait::MemoryError&) {
    std::abort();
  } catch (const plait::Error&) {
    return;
  }
}

NamedTensors load_npy(const std::string& path) { return {{"", plait::load_npy(path)}}; }

std::string little_endian(uint64_t number, size_t bytes) { return {reinterpret_cast<const char*>(&number), bytes}; }

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string input(data, data + size);
  try_loading(input, load_npy);
  try_loading(input, plait::load_safetensors);

  // Few mutations keep a header's length right, so the first line also serves as a header, after its true length.
  const size_t length = input.find('\n') + 1;
  try_loading(std::string("\x93NUMPY\2") + '\0' + little_endian(length, 4) + input, load_npy);
  try_loading(little_endian(length, 8) + input, plait::load_safetensors);
  return 0;
}
