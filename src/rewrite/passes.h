#pragma once

#include "rewrite/optimize.h"

// Each pass keeps a graph's parameters, results and effects. It expects a simplified graph, and leaves one that is
// worth simplifying again. It gives nothing if it changes nothing.

namespace plait::rewrite {

/// Evaluates the small parts that depend on no parameter.
std::optional<ir::Graph> fold_constants(const ir::Graph& graph, const Folder& fold);

/// Writes out the factorizations, solves and spectra of a large batch of small real matrices as elementwise operations.
/// The `steps` of a scan around the graph count toward the batch.
std::optional<ir::Graph> unroll_factorizations(const ir::Graph& graph, int64_t steps = 1);

/// Takes a matrix's eigenvalues or singular values from the decomposition that gives its vectors, where both are made.
std::optional<ir::Graph> share_spectra(const ir::Graph& graph);

/// Turns small whole and half powers into products and a square root, where the last bit cannot matter.
std::optional<ir::Graph> expand_powers(const ir::Graph& graph);
bool is_simple_exponent(Scalar exponent);

/// Multiplies by the reciprocal of a repeated divisor, where the last bit cannot matter.
std::optional<ir::Graph> use_reciprocals(const ir::Graph& graph);

/// Computes a result with its axes in its own order, where that saves a transposed copy. It comes last: the simplifier
/// would undo it.
ir::Graph orient_results(const ir::Graph& graph);

}  // namespace plait::rewrite
