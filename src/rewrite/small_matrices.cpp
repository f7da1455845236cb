#include "rewrite/small_matrices.h"

#include <bit>
#include <map>

#include "primitives/builder.h"

namespace plait::rewrite::small {
namespace {

using namespace ir;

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

/// The first row from `k` on that has the largest entry in columns `k` up to `end`.
Value pivot_row(const Matrix& a, size_t k, size_t end) {
  auto largest_in = [&](const Row& row) {
    Value size = abs(row[k]);
    for (size_t j = k + 1; j < end; ++j) size = maximum(size, abs(row[j]));
    return size;
  };
  Value best = full_like(a[k][k], k);
  Value largest = largest_in(a[k]);
  for (size_t i = k + 1; i < a.size(); ++i) {
    Value size = largest_in(a[i]);
    Value is_larger = size > largest;
    best = select(is_larger, i, best);
    largest = select(is_larger, size, largest);
  }
  return best;
}

/// What divides the entries beside a pivot. Where that is zero, so are they.
Value divisor(const Value& pivot) { return select(equal(pivot, 0), 1, pivot); }

/// The multiples are true quotients, because equal rows have to cancel exactly for a singular matrix to show.
void eliminate_below(Matrix& a, size_t k) {
  Value pivot = divisor(a[k][k]);
  for (size_t i = k + 1; i < a.size(); ++i) {
    a[i][k] = a[i][k] / pivot;
    for (size_t j = k + 1; j < a[i].size(); ++j) a[i][j] = a[i][j] - a[i][k] * a[k][j];
  }
}

/// Laplace's expansion of the minors of A, differentiated along some directions. A null value is a structural zero.
class Minors {
 public:
  Minors(const Matrix& a, const std::vector<Matrix>& directions) : a_(a), directions_(directions) {}

  Matrix cofactor_derivative() {
    const Set all = (1U << a_.size()) - 1;
    Matrix result(a_.size());
    for (size_t i = 0; i < a_.size(); ++i) {
      for (size_t j = 0; j < a_.size(); ++j) {
        Value entry = minor(all ^ 1U << i, all ^ 1U << j, (1U << directions_.size()) - 1);
        result[i].push_back(!entry ? zeros(a_[0][0].type()) : (i + j) % 2 == 0 ? entry : -entry);
      }
    }
    return result;
  }

 private:
  /// One bit for each member.
  using Set = unsigned;

  Value minor(Set rows, Set columns, Set along) {
    if (std::popcount(along) > std::popcount(rows)) return {};
    if (rows == 0) return full_like(a_[0][0], 1);
    auto [known, is_new] = minors_.try_emplace({rows, columns, along});
    Value& total = known->second;
    if (!is_new) return total;

    const int i = std::countr_zero(rows);
    bool negative = false;
    for (Set left = columns; left != 0; left &= left - 1, negative = !negative) {
      const int j = std::countr_zero(left);
      auto add = [&](const Value& entry, Set remaining) {
        Value rest = entry ? minor(rows ^ 1U << i, columns ^ 1U << j, remaining) : Value();
        if (!rest) return;
        Value term = negative ? -(entry * rest) : entry * rest;
        total = total ? total + term : term;
      };
      add(a_[i][j], along);
      for (size_t k = 0; k < directions_.size(); ++k) {
        if ((along >> k & 1) != 0) add(directions_[k][i][j], along ^ 1U << k);
      }
    }
    return total;
  }

  const Matrix& a_;
  const std::vector<Matrix>& directions_;
  std::map<std::tuple<Set, Set, Set>, Value> minors_;
};

/// A = P L D U Q by complete pivoting, so that the unit triangles L and U are well conditioned whatever A's rank.
class CompleteFactors {
 public:
  explicit CompleteFactors(Matrix a) : packed_(std::move(a)), sign_(full_like(packed_[0][0], 1)) {
    const size_t n = packed_.size();
    for (size_t k = 0; k < n; ++k) {
      rows_.push_back(pivot_row(packed_, k, n));
      swap_rows(packed_, k, rows_[k]);
      Matrix columns = transposed(packed_);
      columns_.push_back(pivot_row(columns, k, k + 1));
      swap_rows(columns, k, columns_[k]);
      packed_ = transposed(columns);
      sign_ = select(equal(rows_[k], k) ^ equal(columns_[k], k), -sign_, sign_);
      eliminate_below(packed_, k);
      for (size_t j = k + 1; j < n; ++j) packed_[k][j] = packed_[k][j] / divisor(packed_[k][k]);
    }
  }

  Matrix diagonal() const {
    Matrix d(packed_.size(), Row(packed_.size()));
    for (size_t k = 0; k < d.size(); ++k) d[k][k] = packed_[k][k];
    return d;
  }

  /// The change of D that a change E of A amounts to: L⁻¹ Pᵀ E Qᵀ U⁻¹.
  Matrix push(Matrix e) const {
    for (size_t k = 0; k < e.size(); ++k) swap_rows(e, k, rows_[k]);
    substitute(packed_, Triangle::unit_lower, false, e);
    e = transposed(e);
    for (size_t k = 0; k < e.size(); ++k) swap_rows(e, k, columns_[k]);
    substitute(packed_, Triangle::unit_upper, true, e);
    return transposed(e);
  }

  /// The transpose of `push`, times the determinant of the permutations.
  Matrix pull(Matrix g) const {
    substitute(packed_, Triangle::unit_lower, true, g);
    for (size_t k = g.size(); k-- > 0;) swap_rows(g, k, rows_[k]);
    g = transposed(g);
    substitute(packed_, Triangle::unit_upper, false, g);
    for (size_t k = g.size(); k-- > 0;) swap_rows(g, k, columns_[k]);
    for (Row& row : g) {
      for (Value& entry : row) entry = entry * sign_;
    }
    return transposed(g);
  }

 private:
  Matrix packed_;
  Row rows_, columns_;
  Value sign_;
};

}  // namespace

Matrix identity(size_t size, const Value& model) {
  Matrix rows(size, Row(size, full_like(model, 0)));
  for (size_t i = 0; i < size; ++i) rows[i][i] = full_like(model, 1);
  return rows;
}

Value dot(const Row& x, const Row& y) {
  Value total = x[0] * y[0];
  for (size_t i = 1; i < x.size(); ++i) total = total + x[i] * y[i];
  return total;
}

Matrix transposed(const Matrix& a) {
  Matrix columns(a[0].size());
  for (const Row& row : a) {
    for (size_t j = 0; j < row.size(); ++j) columns[j].push_back(row[j]);
  }
  return columns;
}

Row flattened(const Matrix& a) {
  Row entries;
  for (const Row& row : a) entries.insert(entries.end(), row.begin(), row.end());
  return entries;
}

Row factor_lu(Matrix& a) {
  Row pivots;
  for (size_t k = 0; k < std::min(a.size(), a[0].size()); ++k) {
    pivots.push_back(pivot_row(a, k, k + 1));
    swap_rows(a, k, pivots[k]);
    eliminate_below(a, k);
  }
  return pivots;
}

Row pivot_order(const Row& pivots, int64_t size) {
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

Matrix factor_qr(Matrix& a) {
  Matrix q = identity(a.size(), a[0][0]);
  for (size_t k = 0; k + 1 < a.size() && k < a[0].size(); ++k) {
    // The reflection is along the column less its new head. It is scaled, so that no square overflows.
    Value below = abs(a[k + 1][k]);
    for (size_t i = k + 2; i < a.size(); ++i) below = maximum(below, abs(a[i][k]));
    const Value is_clear = equal(below, 0);
    const Value scale = divisor(maximum(below, abs(a[k][k])));
    Row normal;
    for (size_t i = k; i < a.size(); ++i) normal.push_back(a[i][k] / scale);
    const Value head = -copysign(sqrt(dot(normal, normal)), normal[0]);
    normal[0] = normal[0] - head;
    const Value weight = select(is_clear, 0, 1 / (head * normal[0]));
    auto reflect = [&](Matrix& x, size_t j) {
      Row column;
      for (size_t i = k; i < x.size(); ++i) column.push_back(x[i][j]);
      const Value share = dot(normal, column) * weight;
      for (size_t i = k; i < x.size(); ++i) x[i][j] = x[i][j] + share * normal[i - k];
    };
    for (size_t j = k + 1; j < a[0].size(); ++j) reflect(a, j);
    for (size_t j = 0; j < q.size(); ++j) reflect(q, j);
    a[k][k] = select(is_clear, a[k][k], head * scale);
    for (size_t i = k + 1; i < a.size(); ++i) a[i][k] = full_like(head, 0);
  }
  return q;
}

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
    // As in BLAS, the columns share the reciprocal of a pivot.
    for (Value& entry : x[i]) entry = entry * (1 / a[i][i]);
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

Matrix cofactor_derivative(Matrix a, std::vector<Matrix> directions) {
  // With more of A's entries in each term, the expansion would cancel worse than elimination does.
  constexpr size_t kMostFactors = 2;
  if (a.size() <= 1 + directions.size() + kMostFactors) return Minors(a, directions).cofactor_derivative();
  CompleteFactors factors(std::move(a));
  for (Matrix& direction : directions) direction = factors.push(std::move(direction));
  return factors.pull(Minors(factors.diagonal(), directions).cofactor_derivative());
}

}  // namespace plait::rewrite::small
