#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "daemon_threads.h"
#include "frontend.h"
#include "plait/func/flat.h"

namespace plait::python {

/// Marks a bound function as running without the GIL.
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// Calls `function` from code that may not hold the GIL.
template <typename Result, typename... Args>
Result call_back(nb::handle function, Args... args) {
  const WithGil gil;
  return nb::cast<Result>(function(std::move(args)...));
}

/// `function`, which has to outlive the result, for the engine to call.
inline flat::Function flat_function(nb::handle function) {
  return [function](const Tensors& inputs) { return call_back<Tensors>(function, inputs); };
}

/// The engine's function, for Python to call.
struct FlatFunction {
  flat::Function call;
};

}  // namespace plait::python
