#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "plait/io/files.h"

// The JSON at the start of a safetensors file.

namespace plait::io {

struct SafetensorsHeader {
  struct Entry {
    std::string name;
    DType dtype;
    Ints shape;
    /// Where the elements lie, in bytes after the header.
    int64_t begin, end;
  };

  std::vector<Entry> entries;
  Metadata metadata;
};

/// Checks each entry alone. Time and memory are linear in the text, however it is nested.
SafetensorsHeader parse_safetensors_header(std::string_view json);
std::string to_json(const SafetensorsHeader& header);

}  // namespace plait::io
