#pragma once

#include "rewrite/optimize.h"

// Each pass keeps a graph's parameters, results and effects. All but `simplify` expect a simplified graph, and leave
// one that is worth simplifying again. They give nothing if they change nothing.

namespace plait::rewrite {

/// Puts `graph` into the normal form of `Simplifier`.
ir::Graph simplify(const ir::Graph& graph);

/// Evaluates the small parts that depend on no parameter.
std::optional<ir::Graph> fold_constants(const ir::Graph& graph, const Folder& fold);

/// Writes out the factorizations and solves of a large batch of small real matrices as elementwise operations.
std::optional<ir::Graph> unroll_factorizations(const ir::Graph& graph);

/// Multiplies by the reciprocal of a repeated divisor, where the last bit cannot matter.
std::optional<ir::Graph> use_reciprocals(const ir::Graph& graph);

}  // namespace plait::rewrite
