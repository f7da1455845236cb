// ONNX has no linear algebra beyond the product. Each step of these algorithms works on whole matrices under masks,
// so that one form serves a small size, where the steps are written out, and any other, where they are a loop.

#include <numbers>

#include "core/require.h"
#include "onnx/decompose.h"
#include "primitives/builder.h"
#include "primitives/linalg.h"
#include "primitives/rules.h"
#include "transforms/control_flow.h"

namespace plait::onnx {
namespace {

using namespace ir;

/// Jacobi's method converges quadratically, and takes about log2(n) + 3 sweeps.
constexpr int64_t kJacobiSweeps = 14;
/// The memory for the minors grows with the fifth power of the size.
constexpr int64_t kLargestCofactorMatrix = 16;

/// Entry `k` of `axis`, which stays with extent 1.
Value entry(const Value& x, int64_t axis, const Value& k) {
  if (const std::optional<Scalar> known = uniform_value(k)) return slice_axis(x, axis, known->to_int(), 1);
  return take(x, reshape(k, {1}), axis);
}

Value row(const Value& a, const Value& k) { return entry(a, a.rank() - 2, k); }
Value column(const Value& a, const Value& k) { return entry(a, a.rank() - 1, k); }
Value row_numbers(const Value& a) { return as_column(iota(row_count(a))); }
Value column_numbers(const Value& a) { return iota(column_count(a)); }

Value over_last_axis(const Value& x, Combiner combiner) { return as_column(reduce(x, {x.rank() - 1}, combiner)); }
Value over_rows(const Value& a, Combiner combiner) { return as_row(reduce(a, {a.rank() - 2}, combiner)); }
Value over_matrix(const Value& a, Combiner combiner) { return over_rows(over_last_axis(a, combiner), combiner); }
Value as_vector(const Value& a) { return reshape(a, batch_of(a, {row_count(a) * column_count(a)})); }

/// The order of `size` rows in which `k` and `other`, of shape [..., 1], have changed places.
Value exchange(Size size, const Value& k, const Value& other) {
  const Value rows = iota(size);
  return select(equal(rows, k), other, select(equal(rows, other), k, rows));
}

Values factor_lu(const Value& matrix, const Type& pivots_type) {
  const Size size = row_count(matrix);
  const Value rows = row_numbers(matrix);
  const Value columns = column_numbers(matrix);
  const auto eliminate = [&](const Value& k, const Values& state) {
    const Value sizes = select(rows >= k, abs(column(state[0], k)), -1);
    const Value candidates = select(sizes < over_rows(sizes, Combiner::max), size_value(size), maximum(rows, k));
    const Value best = as_vector(over_rows(candidates, Combiner::min));
    const Value a = take_rows(state[0], exchange(size, k, best));
    const Value pivot = column(row(a, k), k);
    const Value factors = column(a, k) / select(equal(pivot, 0), 1, pivot);
    return Values{select((rows > k) & (columns >= k), select(columns > k, a - factors * row(a, k), factors), a),
                  select(equal(iota(pivots_type.shape.back()), k), best, state[1])};
  };
  return repeat(pivots_type.shape.back(), {matrix, zeros(pivots_type)}, eliminate);
}

/// Without a loop over the swaps, of which a shuffle has many. Each swap visits two places, and the result then visits
/// every place. A visit finds what the one before it left there, so following such links leads to an untouched place.
Value order_after(const Value& pivots, const Shape& shape) {
  const int64_t last = pivots.rank() - 1;
  const Value own = iota(pivots.shape(), last);
  const Value other = minimum(maximum(pivots, 0), size_value(shape.back() - 1));
  const auto in_turns = [&](const Value& first, const Value& second) {
    const Shape column = join(pivots.shape(), {1});
    const Value pairs = concat({reshape(first, column), reshape(second, column)}, last + 1);
    return reshape(pairs, placed(shape, {last}, {2 * pivots.shape().back()}));
  };
  const Value places = concat({in_turns(own, other), iota(shape, last)}, last);
  // A visit leaves what its partner found. The result's visits come last, and so need none.
  const Value crossing = convert(not_equal(own, other), int64);
  const Value partners = concat({in_turns(2 * own + crossing, 2 * own + 1 - crossing), iota(shape, last)}, last);

  const Size count = places.shape().back();
  const Value visits = argsort(places, /*descending=*/false);
  const Value rank = iota(places.shape(), last);
  const Value earlier = take_along(visits, maximum(rank - 1, 0), last);
  const Value follows = (rank > 0) & equal(take_along(places, earlier, last), take_along(places, visits, last));
  Value links =
      put_along(visits, visits, select(follows, take_along(partners, earlier, last), visits), last, Combiner::replace);
  for (size_t rounds = doubling_shifts(count).size(); rounds > 0; --rounds) links = take_along(links, links, last);
  return take_along(places, slice_axis(links, last, count - shape.back(), shape.back()), last);
}

Value factor_cholesky(const Value& matrix) {
  const Value columns = column_numbers(matrix);
  const auto eliminate = [&](const Value& k, const Values& state) {
    const Value& a = state[0];
    const Value root = sqrt(row(column(a, k), k));
    const Value l = select(equal(row_numbers(a), k), root, column(a, k) / root);
    return Values{select(columns > k, a - l * transposed(l), select(equal(columns, k), l, a))};
  };
  return stored_part(repeat(row_count(matrix), {matrix}, eliminate)[0], Triangle::lower);
}

Value substitute(const Value& a, Triangle triangle, bool is_transposed, const Value& b) {
  const Value t = is_transposed ? transposed(a) : a;
  const bool is_forward = is_lower(triangle) != is_transposed;
  const Value rows = row_numbers(t);
  const auto step = [&](const Value& k, const Values& state) {
    const Value& x = state[0];
    const Value solved = is_unit(triangle) ? row(x, k) : row(x, k) / row(column(t, k), k);
    return Values{
        select(is_forward ? rows > k : rows < k, x - column(t, k) * solved, select(equal(rows, k), solved, x))};
  };
  return repeat(row_count(t), {b}, step, !is_forward)[0];
}

Value solve_factored(const Value& packed, const Value& pivots, const Value& b, bool is_transposed) {
  const Value order = pivot_order(pivots, row_count(packed));
  if (!is_transposed) {
    return triangular_solve(packed, Triangle::upper,
                            triangular_solve(packed, Triangle::unit_lower, take_rows(b, order)));
  }
  const Value half = triangular_solve(packed, Triangle::upper, b, true);
  return put_rows(triangular_solve(packed, Triangle::unit_lower, half, true), order);
}

/// A divisor after which the squares of `a`'s elements neither overflow nor all underflow.
Value scale_of(const Value& a) {
  const Value largest = over_matrix(abs(a), Combiner::max);
  return select(largest > 0, largest, 1);
}

/// By Householder's reflections, with LAPACK's signs.
Values factor_qr(const Value& matrix, const Types& types) {
  const Size rank = min(row_count(matrix), column_count(matrix));
  const Value rows = row_numbers(matrix);
  const auto reflect = [](const Value& x, const Value& w) { return x - w * matmul(transposed(w), x); };
  const auto clear_column = [&](const Value& k, const Values& state) {
    const Value below = select(rows > k, column(state[0], k), 0);
    const Value alpha = row(column(state[0], k), k);
    const Value rest = over_rows(below * below, Combiner::add);
    const Value beta = -copysign(sqrt(alpha * alpha + rest), alpha);
    const Value w =
        select(equal(rest, 0), 0, select(equal(rows, k), 1, below / (alpha - beta)) * sqrt(1 - alpha / beta));
    return Values{reflect(state[0], w), select(equal(iota(rank), k), w, state[1])};
  };
  const Value scale = scale_of(matrix);
  const Value none = zeros({matrix.dtype(), batch_of(matrix, {row_count(matrix), rank})});
  const Values cleared = repeat(rank, {matrix / scale, none}, clear_column);
  const Value r =
      stored_part(resized(cleared[0], types[0].shape.end()[-2], column_count(matrix)) * scale, Triangle::upper);
  if (types.size() == 1) return {r};
  const auto accumulate = [&](const Value& k, const Values& q) { return Values{reflect(q[0], column(cleared[1], k))}; };
  return {r, repeat(rank, {identity_matrix(types[1].shape, matrix.dtype())}, accumulate, /*reverse=*/true)[0]};
}

/// Jacobi's method, turning disjoint pairs of rows at once. Gives the last matrix and the product of the rotations. A
/// `symmetric` matrix is turned on both sides, until it is diagonal; another until its rows are orthogonal.
Values rotate(const Value& matrix, bool symmetric) {
  const Size size = row_count(matrix);
  const int64_t axis = matrix.rank() - 2;
  const auto step = [&](const Value& k, const Values& state) {
    const Value partners = rem(k + size_value(size) - iota(size), size_value(size));
    const auto of_partners = [&](const Value& x) { return take(x, partners, axis); };
    const Value& a = state[0];
    const Value own = symmetric ? as_column(main_diagonal(a)) : over_last_axis(a * a, Combiner::add);
    const Value shared = symmetric ? as_column(main_diagonal(of_partners(hermitian_part(a))))
                                   : over_last_axis(a * of_partners(a), Combiner::add);
    const Value side = as_column(convert(sign(partners - iota(size)), a.dtype()));
    const Value cotangent = (of_partners(own) - own) / (2 * shared);
    const Value tangent =
        select(equal(shared * side, 0), 0,
               select(equal(cotangent, 0), side, sign(cotangent)) / (abs(cotangent) + sqrt(cotangent * cotangent + 1)));
    const Value cosine = 1 / sqrt(tangent * tangent + 1);
    const auto turn = [&](const Value& x) { return cosine * (x - tangent * of_partners(x)); };
    return Values{symmetric ? turn(transposed(turn(a))) : turn(a), turn(state[1])};
  };
  return repeat(size * kJacobiSweeps, {matrix, identity_matrix(batch_of(matrix, {size, size}), matrix.dtype())}, step);
}

Values symmetric_spectrum(const Value& matrix) {
  const Value a = stored_part(matrix, Triangle::lower) + transposed(stored_part(matrix, Triangle::unit_lower));
  const Value scale = scale_of(a);
  const Values turned = rotate(a / scale, /*symmetric=*/true);
  const Value values = main_diagonal(turned[0]) * as_vector(scale);
  const Value order = argsort(values, /*descending=*/false);
  return {gather(values, order, order.rank() - 1), transposed(take_rows(turned[1], order))};
}

/// For at least as many rows as columns. QR normalizes the orthogonal columns, and completes them where they vanish.
Values tall_singular_spectrum(const Value& a, Basis basis) {
  const Value scale = scale_of(a);
  const Values turned = rotate(transposed(a / scale), /*symmetric=*/false);
  const Value norms = as_vector(sqrt(over_last_axis(turned[0] * turned[0], Combiner::add)) * scale);
  const Value order = argsort(norms, /*descending=*/true);
  const Values factors = qr(transposed(take_rows(turned[0], order)), basis == Basis::full ? basis : Basis::thin);
  const Value leading = resized(as_row(main_diagonal(factors[0])), 1, column_count(factors[1]));
  return {gather(norms, order, order.rank() - 1), select(leading < 0, -factors[1], factors[1]),
          take_rows(turned[1], order)};
}

Values singular_spectrum(const Value& a, Basis basis) {
  if (row_count(a) >= column_count(a)) return tall_singular_spectrum(a, basis);
  const Values turned = tall_singular_spectrum(transposed(a), basis);
  return {turned[0], transposed(turned[2]), transposed(turned[1])};
}

/// Scales to a norm of 1/2 at most, where Taylor's series is short, and squares again.
Value exponential(const Value& a) {
  constexpr double kMostSquarings = 120;
  const Value norm = over_rows(over_last_axis(abs(a), Combiner::add), Combiner::max);
  const Value squarings = minimum(maximum(floor(log(norm) * std::numbers::log2e) + 2, 0), kMostSquarings);
  const Value x = a * pow(0.5, squarings);
  const Value identity = identity_matrix(a.shape(), a.dtype());
  Value series = identity;
  for (int term = a.dtype() == float32 ? 8 : 14; term > 0; --term) series = identity + matmul(x / term, series);
  const auto any_left = [](const Values& state) { return reduce(state[1] > 0, range(state[1].rank()), Combiner::max); };
  const auto square = [](const Values& state) {
    return Values{select(state[1] > 0, matmul(state[0], state[0]), state[0]), state[1] - 1};
  };
  return while_loop(any_left, square, {series, squarings})[0];
}

/// The upper right block of the exponential of [[A, E], [0, A]].
Value exponential_derivative(const Value& a, const Value& direction) {
  const int64_t last = a.rank() - 1;
  const Size size = row_count(a);
  const Value scale = scale_of(direction);
  const Value blocks = concat({concat({a, direction / scale}, last), concat({zeros(a.type()), a}, last)}, last - 1);
  return slice_axis(slice_axis(matrix_exp(blocks), last - 1, 0, size), last, size, size) * scale;
}

/// The determinant of `x[0]`, differentiated along each of the others. It is linear in each row, so a derivative is a
/// sum of determinants with one row replaced.
Value determinant_derivative(const Values& x) {
  const Size size = row_count(x[0]);
  const int64_t first = x[0].rank() - 2;
  if (x.size() == 1) {
    const Lu factors = lu(x[0]);
    const Value pivots = main_diagonal(factors.packed);
    return reduce(select(equal(factors.pivots, iota(size)), pivots, -pivots), {first}, Combiner::mul);
  }
  const Shape shape = batch_of(x[0], {size, size, size});
  const auto for_each_row = [&](const Value& a) { return broadcast(a, shape, complement({first}, first + 3)); };
  const Value is_replaced = equal(iota(shape, first), iota(shape, first + 1));
  Values next{select(is_replaced, for_each_row(x.back()), for_each_row(x[0]))};
  for (size_t i = 1; i + 1 < x.size(); ++i) next.push_back(select(is_replaced, 0, for_each_row(x[i])));
  return sum(determinant_derivative(next), {first});
}

Value differentiate_cofactors(const Values& inputs) {
  const Size size = row_count(inputs[0]);
  require<NotImplementedError>(size.known() && size.value() <= kLargestCofactorMatrix,
                               "a second derivative of det needs matrices of a fixed size up to {}, but got {}",
                               kLargestCofactorMatrix, size);
  const int64_t first = inputs[0].rank() - 2;
  const Value others =
      iota({size, size - 1}, 1) + convert(iota({size, size - 1}, 1) >= iota({size, size - 1}, 0), int64);
  Values minors;
  for (const Value& a : inputs) {
    minors.push_back(move_axis(take(take(a, others, first + 1), others, first), first + 2, first + 1));
  }
  const Value unsigned_cofactors = determinant_derivative(minors);
  return select(equal(diagonal_offsets(size, size) & 1, 0), unsigned_cofactors, -unsigned_cofactors);
}

}  // namespace

Values decompose_linalg(const Node& node) {
  const Values& x = node.inputs();
  const Types& types = node.types();
  const auto wanted = [&](Values results) {
    results.resize(types.size());
    return results;
  };
  if (node.is(kLu)) return factor_lu(x[0], types[1]);
  if (node.is(kPivotOrder)) return {order_after(x[0], types[0].shape)};
  if (node.is(kCholesky)) return {factor_cholesky(x[0])};
  if (node.is(kTriangularSolve)) {
    return {substitute(x[0], node[attr::triangle], node[attr::transposed], broadcast_to(x[1], types[0].shape))};
  }
  if (node.is(kSolve)) return {solve_factored(x[1], x[2], x[3], node[attr::transposed])};
  if (node.is(kQr)) return factor_qr(x[0], types);
  if (node.is(kEigh)) return wanted(symmetric_spectrum(x[0]));
  if (node.is(kSvd)) return wanted(singular_spectrum(x[0], node[attr::basis]));
  if (node.is(kMatrixExp)) return {exponential(x[0])};
  if (node.is(kMatrixExpDerivative)) return {exponential_derivative(x[0], x[1])};
  if (node.is(kCofactorDerivative)) return {differentiate_cofactors(x)};
  return {};
}

}  // namespace plait::onnx
