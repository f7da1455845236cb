#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <system_error>

#include "plait/core/error.h"
#include "plait/tensor/tensor.h"

// Tensors in files. A malformed file throws `ValueError`, and a dtype that plait or the format lacks `TypeError`.
// Saving is atomic: whatever happens, the path holds either what it held before or the whole new file.

namespace plait {

/// The system refused to read or write a file.
struct FileError : Error {
  FileError(const std::string& message, std::error_code code) : Error(message), code(code) {}

  std::error_code code;
};

/// The array in a NumPy `.npy` file of any version, byte order and memory order.
Tensor load_npy(const std::filesystem::path& path);
/// Writes a NumPy `.npy` file. NumPy has no bfloat16, which is stored as two raw bytes, as JAX and MLX do.
void save_npy(const std::filesystem::path& path, const Tensor& tensor);

using NamedTensors = std::map<std::string, Tensor>;
using Metadata = std::map<std::string, std::string>;

/// The tensors in a safetensors file.
NamedTensors load_safetensors(const std::filesystem::path& path);
/// The free text in the header of a safetensors file. It reads no tensor.
Metadata load_safetensors_metadata(const std::filesystem::path& path);
/// Writes a safetensors file. Names and metadata are UTF-8. The format has no complex128.
void save_safetensors(const std::filesystem::path& path, const NamedTensors& tensors, const Metadata& metadata = {});

}  // namespace plait
