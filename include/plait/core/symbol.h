#pragma once

#include <string>

#include "plait/core/size.h"

namespace plait {

/// A named size that may vary between `min` and `max`, both included. A name alone stands for any size.
struct Symbol {
  Symbol(std::string name, int64_t min = 0, int64_t max = std::numeric_limits<int64_t>::max())
      : name(std::move(name)), min(min), max(max) {}
  Symbol(const char* name) : Symbol(std::string(name)) {}

  std::string name;
  int64_t min;
  int64_t max;
};

}  // namespace plait
