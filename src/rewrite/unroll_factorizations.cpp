#include "primitives/builder.h"
#include "primitives/linalg.h"
#include "rewrite/passes.h"

// Over a large batch of small matrices, each entry becomes a value of its own with the batch's shape, and the
// textbook algorithms become straight-line elementwise code. A back end can then give each SIMD lane one matrix.

namespace plait::rewrite {
namespace {

using namespace ir;

/// Below this many matrices the code would take longer to compile than it could save.
constexpr int64_t kSmallestBatch = 64;
/// The code grows with the cube of the extents, and a library catches up at about this one.
constexpr int64_t kLargestExtent = 8;

using Row = Values;
using Matrix = std::vector<Row>;

/// Whether `x` is a large batch of small real matrices.
bool is_worth_unrolling(const Value& x, int64_t steps) {
  auto is_small = [](Size extent) { return extent.known() > 0 && extent.known() <= kLargestExtent; };
  return is_floating(x.dtype()) && is_small(row_count(x)) && is_small(column_count(x)) &&
         estimate(numel(batch_shape(x))) * steps >= kSmallestBatch;
}

Row flattened(const Matrix& rows) {
  Row entries;
  for (const Row& row : rows) entries.insert(entries.end(), row.begin(), row.end());
  return entries;
}

/// Exchanges row `k` with row `other`, which differs by matrix and is not above it.
void swap_rows(Matrix& a, size_t k, const Value& other) {
  const Row original = a[k];
  for (size_t i = k + 1; i < a.size(); ++i) {
    Value chosen = equal(other, i);
    for (size_t j = 0; j < original.size(); ++j) {
      a[k][j] = select(chosen, a[i][j], a[k][j]);
      a[i][j] = select(chosen, original[j], a[i][j]);
    }
  }
}

/// Overwrites `a` with its packed factors, and gives the pivots. They keep `a`'s dtype, and so its vector width.
Row factor_lu(Matrix& a) {
  Row pivots;
  for (size_t k = 0; k < std::min(a.size(), a[0].size()); ++k) {
    Value best = full_like(a[k][k], k);
    Value largest = abs(a[k][k]);
    for (size_t i = k + 1; i < a.size(); ++i) {
      Value size = abs(a[i][k]);
      Value is_larger = size > largest;
      best = select(is_larger, i, best);
      largest = select(is_larger, size, largest);
    }
    pivots.push_back(best);
    swap_rows(a, k, best);
    // A true quotient, because equal rows have to cancel exactly for a singular matrix to show.
    Value pivot = select(equal(a[k][k], 0), 1, a[k][k]);
    for (size_t i = k + 1; i < a.size(); ++i) {
      a[i][k] = a[i][k] / pivot;
      for (size_t j = k + 1; j < a[i].size(); ++j) a[i][j] = a[i][j] - a[i][k] * a[k][j];
    }
  }
  return pivots;
}

Row order_after(const Row& pivots, int64_t size) {
  Matrix rows;
  for (int64_t i = 0; i < size; ++i) rows.push_back({full_like(pivots[0], i)});
  for (size_t k = 0; k < pivots.size(); ++k) swap_rows(rows, k, pivots[k]);
  return flattened(rows);
}

void factor_cholesky(Matrix& a) {
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j <= i; ++j) {
      Value rest = a[i][j];
      for (size_t k = 0; k < j; ++k) rest = rest - a[i][k] * a[j][k];
      a[i][j] = j == i ? sqrt(rest) : rest / a[j][j];
    }
    for (size_t j = i + 1; j < a.size(); ++j) a[i][j] = full_like(a[i][j], 0);
  }
}

/// Overwrites `x` with T⁻¹ x or T⁻ᵀ x. As in BLAS, several columns share the reciprocal of a pivot.
void substitute(const Matrix& a, Triangle triangle, bool transposed, Matrix& x) {
  Ints order = range(std::ssize(a));
  if (is_lower(triangle) == transposed) std::reverse(order.begin(), order.end());
  for (size_t step = 0; step < order.size(); ++step) {
    int64_t i = order[step];
    for (size_t earlier = 0; earlier < step; ++earlier) {
      int64_t j = order[earlier];
      for (size_t k = 0; k < x[i].size(); ++k) x[i][k] = x[i][k] - (transposed ? a[j][i] : a[i][j]) * x[j][k];
    }
    if (is_unit(triangle)) continue;
    Value reciprocal = 1 / a[i][i];
    for (Value& entry : x[i]) entry = x[i].size() > 1 ? entry * reciprocal : entry / a[i][i];
  }
}

void solve_factored(const Matrix& packed, const Row& pivots, bool transposed, Matrix& x) {
  if (transposed) {
    substitute(packed, Triangle::upper, true, x);
    substitute(packed, Triangle::unit_lower, true, x);
    for (size_t k = x.size(); k-- > 0;) swap_rows(x, k, pivots[k]);
  } else {
    for (size_t k = 0; k < x.size(); ++k) swap_rows(x, k, pivots[k]);
    substitute(packed, Triangle::unit_lower, false, x);
    substitute(packed, Triangle::upper, false, x);
  }
}

class Unroller {
 public:
  /// The values that stand for `node`'s results.
  Values unroll(const Node& node, const Values& inputs) {
    if (node.is(kLu)) {
      Matrix a = split(inputs[0]);
      Row pivots = factor_lu(a);
      return {gathered(a), stacked(pivots, node.types()[1])};
    }
    if (node.is(kPivotOrder)) {
      Row order = order_after(entries_of(inputs[0], 1), node[attr::size].value());
      return {stacked(order, node.types()[0])};
    }
    if (node.is(kCholesky)) {
      Matrix a = split(inputs[0]);
      factor_cholesky(a);
      return {gathered(a)};
    }
    if (node.is(kTriangularSolve)) {
      Matrix x = split(inputs[1]);
      substitute(split(inputs[0]), node[attr::triangle], node[attr::transposed], x);
      return {gathered(x)};
    }
    Matrix x = split(inputs[3]);
    solve_factored(split(inputs[1]), entries_of(inputs[2], 1), node[attr::transposed], x);
    return {gathered(x)};
  }

 private:
  /// The elements along the last `item_rank` axes, in row-major order.
  Row entries_of(const Value& x, int64_t item_rank) {
    if (auto known = entries_.find(x.id()); known != entries_.end()) return known->second;
    int64_t batch_rank = x.rank() - item_rank;
    Shape batch(x.shape().begin(), x.shape().begin() + batch_rank);
    Ints item = to_ints(omit(x.shape(), range(batch_rank)));
    Ints strides = contiguous_strides(item);
    Row entries;
    for (int64_t position = 0; position < product(item); ++position) {
      Shape starts(batch_rank, 0);
      for (size_t axis = 0; axis < item.size(); ++axis) starts.emplace_back(position / strides[axis] % item[axis]);
      entries.push_back(reshape(slice(x, starts, join(batch, Shape(item_rank, 1)), Ints(x.rank(), 1)), batch));
    }
    return entries_[x.id()] = entries;
  }

  Matrix split(const Value& x) {
    Row entries = entries_of(x, 2);
    int64_t columns = column_count(x).value();
    Matrix rows;
    for (auto first = entries.begin(); first != entries.end(); first += columns)
      rows.emplace_back(first, first + columns);
    return rows;
  }

  /// The inverse of `entries_of`.
  Value stacked(const Row& entries, const Type& type) {
    Values columns;
    for (const Value& entry : entries) columns.push_back(as_column(convert(entry, type.dtype)));
    Value whole = reshape(concat(columns, entries[0].rank()), type.shape);
    entries_[whole.id()] = entries;
    return whole;
  }

  Value gathered(const Matrix& rows) {
    Row entries = flattened(rows);
    return stacked(entries, {entries[0].dtype(), join(entries[0].shape(), {std::ssize(rows), std::ssize(rows[0])})});
  }

  /// So that one step reads another's entries directly.
  ValueMap<Row> entries_;
};

bool is_candidate(const Node* node, int64_t steps) {
  // Pivots from elsewhere may name a row above their own.
  if (node->is(kPivotOrder)) return node->input(0).is(kLu) && is_candidate(&node->input(0).node(), steps);
  return (node->is(kLu) || node->is(kCholesky) || node->is(kTriangularSolve) || node->is(kSolve)) &&
         is_worth_unrolling(node->output(), steps);
}

}  // namespace

std::optional<Graph> unroll_factorizations(const Graph& graph, int64_t steps) {
  if (std::ranges::none_of(graph.nodes(), [&](const Node* node) { return is_candidate(node, steps); }))
    return std::nullopt;
  Unroller unroller;
  return rebuild(graph, [&](const Node& node, Values inputs) {
    return is_candidate(&node, steps) ? unroller.unroll(node, inputs) : reapply(node, std::move(inputs));
  });
}

}  // namespace plait::rewrite
