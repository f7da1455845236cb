#include "plait/io/files.h"

#include <nanobind/stl/map.h>

#include "callback.h"

namespace plait::python {

namespace {

/// Binds `function` with the bytes of its path, which need be in no encoding, and without the GIL.
template <typename Result, typename... Args>
void define(nb::module_& module, const char* name, Result (*function)(const std::filesystem::path&, Args...)) {
  module.def(name, [function](const nb::bytes& path, Args... args) {
    const std::string file(path.c_str(), path.size());
    const nb::gil_scoped_release release;
    return function(file, args...);
  });
}

}  // namespace

void bind_files(nb::module_& module) {
  define(module, "load_npy", &load_npy);
  define(module, "save_npy", &save_npy);
  define(module, "load_safetensors", &load_safetensors);
  define(module, "load_safetensors_metadata", &load_safetensors_metadata);
  define(module, "save_safetensors", &save_safetensors);
}

}  // namespace plait::python
