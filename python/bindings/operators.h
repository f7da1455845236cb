#pragma once

#include "frontend.h"

namespace plait::python {

/// A registry operator, as a Python callable.
struct Operator {
  const registry::Operator* definition;
  /// Makes a named tuple of a plain one, where the operator's results have names.
  nb::object result_type = nb::none();

  /// Where the result is its first argument or `out`, that very object is returned.
  nb::object call(const Frontend& frontend, const nb::tuple& args, const nb::dict& kwargs) const;
};

}  // namespace plait::python
