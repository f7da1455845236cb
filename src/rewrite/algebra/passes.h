#pragma once

#include "rewrite/algebra/editor.h"

// Each pass offers edits to an `Editor`, which takes those that pay. All of them keep derivatives, and take time that
// is linear in the graph.

namespace plait::rewrite {

/// Computes only the diagonal of what is used only there.
void narrow_to_diagonals(Editor& editor);
/// Computes only the slices that are used.
void narrow_to_slices(Editor& editor);
/// Sums before the linear operations of which only a sum is used.
void sum_early(Editor& editor);

/// Turns <a, L(x)> into <Lᵀ(a), x> where the graph computes Lᵀ(a) anyway. So the trace of a Hessian needs the forward
/// tangents alone, and not those of the backward pass.
void transpose_inner_products(Editor& editor);

/// Sums, contracts and slices a concatenation part by part.
void split_concatenations(Editor& editor);

/// Sums and contracts a product through its factors, in the cheapest order, instead of expanding it first.
void keep_factored(Editor& editor);

/// Makes one contraction of several that are added: those that share an operand, and those of one shape.
void merge_products(Editor& editor);

/// Multiplies the small factors that scale a large value before applying them, as the slopes that scale a batch of
/// tangents.
void collect_factors(Editor& editor);

}  // namespace plait::rewrite
