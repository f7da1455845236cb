#pragma once

#include <string>

#include "plait/core/size.h"

namespace plait {

/// A named size that may vary between `min` and `max`, both included. A name alone stands for any size.
/// A dimension that follows from it is written `2 * symbol + 1`.
struct Symbol {
  /// What `export_onnx` may make of it, if the function asks for that: nothing, another symbol, or also a fixed size.
  enum class Leeway : uint8_t { none, merge, merge_or_fix };

  Symbol(std::string name, int64_t min = 0, int64_t max = std::numeric_limits<int64_t>::max())
      : name(std::move(name)), min(min), max(max) {}
  Symbol(const char* name) : Symbol(std::string(name)) {}

  /// The dimension's size.
  Size size() const;

  friend Symbol operator*(Symbol symbol, int64_t factor) { return symbol.mapped(factor, 0); }
  friend Symbol operator*(int64_t factor, Symbol symbol) { return symbol.mapped(factor, 0); }
  friend Symbol operator+(Symbol symbol, int64_t term) { return symbol.mapped(1, term); }
  friend Symbol operator+(int64_t term, Symbol symbol) { return symbol.mapped(1, term); }
  friend Symbol operator-(Symbol symbol, int64_t term) { return symbol.mapped(1, -Size(term)); }

  std::string name;
  int64_t min;
  int64_t max;
  /// The dimension is `scale` times the named size, plus `offset`.
  int64_t scale = 1;
  int64_t offset = 0;
  Leeway leeway = Leeway::none;

 private:
  Symbol& mapped(Size factor, Size term);
};

}  // namespace plait
