#pragma once

#include <optional>
#include <string>

#include "core/hash.h"

// Machine code kept between processes, in `PLAIT_CACHE_DIR` or else under the XDG cache folder. The cache is only ever
// a saving: an entry that cannot be read, trusted or written is a miss.

namespace plait::cpu {

std::optional<std::string> read_cached(const Hash& key);
void write_cached(const Hash& key, const std::string& object);

}  // namespace plait::cpu
