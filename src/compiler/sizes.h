#pragma once

#include <algorithm>
#include <cstdint>

#include "core/symbols.h"
#include "primitives/rules.h"

// The sizes in a plan may be symbolic. Comparing two with an operator, or taking a `value()`, records a guard, so a
// plan is right wherever its guards hold. To keep those few, a choice that affects only speed looks at `estimate`, and
// a shortcut is taken only where it is provable.

namespace plait::compiler {

inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }
inline Size round_up(Size a, int64_t multiple) { return ceil_div(a, Size(multiple)) * multiple; }

inline bool is_zero(Size size) { return size.known() == 0; }
using ir::is_one;
inline bool is_symbolic(const Shape& sizes) { return std::ranges::any_of(sizes, &Size::is_symbolic); }
/// Records guards.
inline bool is_empty(const Shape& shape) {
  return std::ranges::any_of(shape, [](Size size) { return size == 0; });
}

/// For costs.
inline double amount(Size size) { return static_cast<double>(estimate(size)); }
inline Ints estimates(const Shape& sizes) {
  Ints values(sizes.size());
  std::ranges::transform(sizes, values.begin(), [](Size size) { return estimate(size); });
  return values;
}

}  // namespace plait::compiler
