#include "primitives/builder.h"
#include "primitives/linalg.h"
#include "rewrite/passes.h"
#include "rewrite/patterns.h"
#include "rewrite/small_spectra.h"
#include "rewrite/vector_signs.h"

// Over a large batch of small matrices, each entry becomes a value of its own with the batch's shape, and a library
// call becomes elementwise code. A back end can then give each SIMD lane one matrix.

namespace plait::rewrite {
namespace {

using namespace ir;
using small::Matrix;
using small::Row;

/// The code grows with the cube of the extent, and at about this one it outgrows the instruction cache.
constexpr int64_t kLargestExtent = 12;

/// With fewer matrices, the code would take longer to compile than it could save.
int64_t smallest_batch(int64_t extent) { return std::max<int64_t>(64, extent * extent * extent / 2); }

bool is_spectral(const Node& node) { return is_any(node, {&kEigh, &kSvd}); }

bool is_worth_unrolling(const Node& node, int64_t steps) {
  // Pivots from elsewhere may name a row above their own.
  if (node.is(kPivotOrder)) return node.input(0).is(kLu) && is_worth_unrolling(node.input(0).node(), steps);
  if (!is_spectral(node) && !is_any(node, {&kLu, &kQr, &kCholesky, &kTriangularSolve, &kSolve, &kCofactorDerivative}))
    return false;
  const Value& a = node.input(0);
  int64_t rows = row_count(a).known().value_or(0);
  int64_t columns = column_count(a).known().value_or(0);
  int64_t extent = std::max(rows, columns);
  if (is_spectral(node) &&
      (std::min(rows, columns) > small::kLargestSpectrum || (node[attr::basis] == Basis::full && rows != columns)))
    return false;
  return is_floating(a.dtype()) && std::min(rows, columns) > 0 && extent <= kLargestExtent &&
         estimate(numel(batch_shape(a))) * steps >= smallest_batch(extent);
}

class Unroller {
 public:
  /// The values that stand for `node`'s results.
  Values unroll(const Node& node, const Values& inputs) {
    const Type& type = node.types()[0];
    if (node.is(kPivotOrder)) {
      return {stacked(small::pivot_order(entries_of(inputs[0], 1), node[attr::size].value()), type)};
    }
    if (node.is(kTriangularSolve) || node.is(kSolve)) return {solve(node, inputs)};

    Matrix a = split(inputs[0]);
    if (is_spectral(node)) {
      const auto [values, left, right] = node.is(kEigh) ? small::eigenvalues(a) : small::singular_values(a);
      const std::array results = {values, small::flattened(small::transposed(left)), small::flattened(right)};
      Values outputs;
      for (const Type& each : node.types()) outputs.push_back(stacked(results[outputs.size()], each));
      return outputs;
    }
    if (node.is(kQr)) {
      Matrix q = small::factor_qr(a);
      a.resize(type.shape.end()[-2].value());
      q.resize(a.size());
      Values outputs = {stacked(small::flattened(a), type)};
      if (node.types().size() > 1) outputs.push_back(stacked(small::flattened(small::transposed(q)), node.types()[1]));
      return outputs;
    }
    if (node.is(kLu)) {
      Row pivots = small::factor_lu(a);
      return {stacked(small::flattened(a), type), stacked(pivots, node.types()[1])};
    }
    if (node.is(kCholesky)) {
      small::factor_cholesky(a);
    } else {
      std::vector<Matrix> directions;
      for (size_t i = 1; i < inputs.size(); ++i) directions.push_back(split(inputs[i]));
      a = small::cofactor_derivative(std::move(a), std::move(directions));
    }
    return {stacked(small::flattened(a), type)};
  }

 private:
  /// The rows of the right-hand side stay whole, so that they may have any length.
  Value solve(const Node& node, const Values& inputs) {
    const Value& b = inputs.back();
    int64_t axis = b.rank() - 2;
    Shape row_shape = omit(b.shape(), {axis});
    auto along_rows = [&](Row entries) {
      for (Value& entry : entries) entry = broadcast(entry, row_shape, range(axis));
      return entries;
    };
    Matrix a = split(inputs[node.is(kSolve) ? 1 : 0]);
    Matrix x;
    for (int64_t i = 0; i < std::ssize(a); ++i) {
      a[i] = along_rows(a[i]);
      x.push_back({reshape(slice_axis(b, axis, i, 1), row_shape)});
    }
    if (node.is(kSolve)) {
      small::solve_factored(a, along_rows(entries_of(inputs[2], 1)), node[attr::transposed], x);
    } else {
      small::substitute(a, node[attr::triangle], node[attr::transposed], x);
    }
    Row rows = small::flattened(x);
    for (Value& row : rows) row = as_row(row);
    return concat(rows, axis);
  }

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
    for (auto first = entries.begin(); first != entries.end(); first += columns) {
      rows.emplace_back(first, first + columns);
    }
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

  /// So that one step reads another's entries directly.
  ValueMap<Row> entries_;
};

}  // namespace

std::optional<Graph> unroll_factorizations(const Graph& graph, int64_t steps) {
  // Vectors that a user can see keep LAPACK's signs, whatever the batch and whether or not the graph is optimized.
  auto wanted = [&](const Node* node) {
    return is_worth_unrolling(*node, steps) && (!is_spectral(*node) || ignores_vector_signs(graph, *node));
  };
  if (std::none_of(graph.nodes().begin(), graph.nodes().end(), wanted)) return std::nullopt;
  Unroller unroller;
  return rebuild(graph, [&](const Node& node, Values inputs) {
    return wanted(&node) ? unroller.unroll(node, inputs) : reapply(node, std::move(inputs));
  });
}

}  // namespace plait::rewrite
