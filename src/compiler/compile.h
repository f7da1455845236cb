#pragma once

#include "compiler/machine.h"
#include "compiler/plan.h"
#include "ir/graph.h"

namespace plait::compiler {

/// The plan for `graph`, which `fit` then finishes. Its ports are the parameters, which have `strides`, and then the
/// results, which are row-major unless they have `result_strides`. Symbolic sizes need an open `GuardScope`, and the
/// plan is tuned to their values there.
Plan compile(const ir::Graph& graph, const std::vector<Shape>& strides, const Options& options,
             const std::vector<Ints>& result_strides = {});

/// `graph` in the primitives that `lower` takes, with its regions formed if it is to be specialized.
ir::Graph ready_to_lower(const ir::Graph& graph, const Options& options);

/// About how long one core takes for `graph` when it is not specialized.
double unfused_cycles(const ir::Graph& graph, const Machine& machine);

/// The fitted plan that overwrites port 1, which is laid out as `target`, with port 0, laid out as `source`.
Plan compile_copy(const Array& target, const Array& source, const Options& options);

}  // namespace plait::compiler
