#include <cmath>
#include <random>

#include <gtest/gtest.h>

#include "cpu/program.h"
#include "primitives/builder.h"
#include "primitives/linalg.h"
#include "rewrite/passes.h"

namespace plait::rewrite {
namespace {

using namespace ir;

/// Not a multiple of any vector width.
constexpr int64_t kBatch = 67;

/// Random matrices with `shift` added to their diagonals.
Array random_matrices(int64_t rows, int64_t columns, double shift = 0) {
  std::mt19937 random(rows * 16 + columns);
  std::uniform_real_distribution<double> uniform(-1, 1);
  Array array = Array::allocate(float64, {kBatch, rows, columns});
  for (int64_t i = 0; i < array.numel(); ++i) {
    array.as<double>()[i] = uniform(random) + (i / columns % rows == i % columns ? shift : 0);
  }
  return array;
}

std::vector<Array> run(const Graph& graph, const std::vector<Array>& arguments, cpu::Fusion fusion) {
  return cpu::Program(graph.parameters(), graph.results(), graph.effects(), fusion).run(arguments);
}

void expect_as_the_library(const std::vector<Array>& arguments, const Function& function) {
  Types types;
  for (const Array& argument : arguments) types.push_back({argument.dtype, to_shape(argument.shape)});
  Graph graph = *trace(types, [&](const Values& inputs) {
                   Values results = function(inputs);
                   for (Value& result : results) result = convert(result, float64);
                   return results;
                 }).graph;
  std::optional<Graph> unrolled = unroll_factorizations(graph);
  ASSERT_TRUE(unrolled.has_value());
  verify(*unrolled);
  EXPECT_FALSE(unroll_factorizations(*unrolled).has_value());

  std::vector<Array> expected = run(graph, arguments, cpu::Fusion::never);
  std::vector<Array> actual = run(*unrolled, arguments, cpu::Fusion::always);
  for (size_t k = 0; k < expected.size(); ++k) {
    for (int64_t i = 0; i < expected[k].numel(); ++i) {
      double want = expected[k].as<double>()[i];
      double got = actual[k].as<double>()[i];
      if (!std::isfinite(want) && !std::isfinite(got)) continue;
      ASSERT_NEAR(got, want, 1e-9 * (1 + std::abs(want))) << "element " << i << " of result " << k;
    }
  }
}

Values lu_results(const Values& x) {
  Lu factors = lu(x[0]);
  return {factors.packed, factors.pivots, pivot_order(factors.pivots, row_count(x[0]))};
}

TEST(UnrollFactorizations, LuPivotsAsTheLibraryDoes) {
  for (auto [rows, columns] : {std::pair{1, 1}, {2, 4}, {4, 2}, {5, 5}}) {
    expect_as_the_library({random_matrices(rows, columns)}, lu_results);
  }
}

TEST(UnrollFactorizations, LuKeepsSingularAndNanMatricesToThemselves) {
  Array a = random_matrices(3, 3);
  auto matrix = [&](int64_t i) { return a.as<double>() + 9 * i; };
  std::fill_n(matrix(1), 9, 0);
  std::fill_n(matrix(2), 9, 0.3);
  matrix(3)[4] = NAN;
  matrix(kBatch - 1)[0] = INFINITY;
  expect_as_the_library({a}, lu_results);
}

TEST(UnrollFactorizations, CholeskyReadsTheLowerTriangle) {
  expect_as_the_library({random_matrices(4, 4, 5)}, [](const Values& x) { return Values{cholesky(x[0])}; });
}

TEST(UnrollFactorizations, QrHasTheLibrarysSignsWhateverTheScaleOfAColumn) {
  for (auto [rows, columns] : {std::pair{1, 1}, {3, 3}, {5, 2}, {2, 4}}) {
    Array a = random_matrices(rows, columns);
    const int64_t size = int64_t{rows} * columns;
    for (int64_t k = 0; k < size; ++k) {
      double* entry = a.as<double>() + k;
      entry[0] = 0;
      entry[size] *= k / columns <= k % columns ? 1 : 0;
      entry[2 * size] *= k % columns == 0 ? 1e-200 : 1e200;
    }
    expect_as_the_library({a}, [](const Values& x) {
      return join(join(qr(x[0], Basis::none), qr(x[0], Basis::thin)), qr(x[0], Basis::full));
    });
  }
}

TEST(UnrollFactorizations, SolvesWithEveryTriangle) {
  expect_as_the_library({random_matrices(3, 3, 3), random_matrices(3, 2)}, [](const Values& x) {
    Values results;
    for (Triangle triangle : {Triangle::lower, Triangle::upper, Triangle::unit_lower, Triangle::unit_upper}) {
      for (bool transposed : {false, true}) results.push_back(triangular_solve(x[0], triangle, x[1], transposed));
    }
    return results;
  });
}

TEST(UnrollFactorizations, SolvesFromTheFactors) {
  for (int64_t columns : {1, 3, 20}) {
    expect_as_the_library({random_matrices(4, 4), random_matrices(4, columns)}, [](const Values& x) {
      Lu factors = lu(x[0]);
      return Values{solve(x[0], factors, x[1]), solve(x[0], factors, x[1], /*transposed=*/true)};
    });
  }
}

TEST(UnrollFactorizations, DifferentiatesCofactorsAtEveryRank) {
  for (int64_t n : {1, 2, 4, 5}) {
    Array a = random_matrices(n, n);
    // Matrix i repeats its first row i times.
    for (int64_t i = 1; i < n; ++i) {
      double* matrix = a.as<double>() + i * n * n;
      for (int64_t row = 1; row <= i; ++row) std::copy_n(matrix, n, matrix + row * n);
    }
    expect_as_the_library({a, random_matrices(n, n, 1)}, [](const Values& x) {
      Value first = cofactor_derivative(x[0], x[1]);
      return Values{first, ir::apply(kCofactorDerivative, {x[0], x[1], transposed(x[1])})};
    });
  }
}

/// Among random matrices: zero, rank one, repeated values, values of very different sizes, NaN and infinity.
Array awkward_matrices(int64_t rows, int64_t columns) {
  Array a = random_matrices(rows, columns);
  const int64_t size = rows * columns;
  for (int64_t k = 0; k < size; ++k) {
    double* entry = a.as<double>() + k;
    const double identity = k / columns == k % columns ? 1 : 0;
    entry[0] = 0;
    entry[size] = 0.3;
    entry[2 * size] = identity;
    for (int64_t i = 3; i < 18; ++i) entry[i * size] = identity + entry[i * size] * std::pow(10, -i);
    entry[18 * size] *= std::pow(1e-7, k / columns + k % columns);
  }
  a.as<double>()[19 * size] = NAN;
  a.as<double>()[21 * size - 1] = INFINITY;
  return a;
}

/// What should vanish if `a` is the product of orthonormal `left`, `values` and orthonormal `right`.
Values residuals(const Value& a, const Value& left, const Value& values, const Value& right) {
  auto off_identity = [](const Value& gram) {
    return abs(gram) - convert(equal(iota(gram.shape(), 1), iota(gram.shape(), 2)), gram.dtype());
  };
  return {matmul(left * broadcast(values, left.shape(), {0, 2}), right) - a,
          off_identity(matmul(transposed(left), left)), off_identity(matmul(right, transposed(right)))};
}

TEST(UnrollFactorizations, DecomposesAtEveryRankAndScale) {
  for (auto [rows, columns] : {std::pair{1, 1}, {2, 2}, {3, 3}, {4, 4}, {5, 2}, {2, 3}}) {
    for (auto [dtype, scale] : {std::pair(float64, 1e200), {float64, 1e-200}, {float32, 1e30}}) {
      const Value x = parameter({float64, {kBatch, rows, columns}});
      const Value a = convert(x * scale, dtype);
      const Values usv = svd(a, Basis::thin);
      Values errors = residuals(a / scale, usv[1], usv[0] / scale, usv[2]);
      if (rows == columns) {
        const Value symmetric = (a + transposed(a)) / 2;
        const Values lv = eigh(symmetric, Basis::thin);
        errors = join(errors, residuals(symmetric / scale, lv[1], lv[0] / scale, transposed(lv[1])));
      }
      for (Value& error : errors) error = reduce(abs(convert(error, float64)), {1, 2}, Combiner::max);
      const std::optional<Graph> unrolled = unroll_factorizations({{x}, errors});
      ASSERT_TRUE(unrolled.has_value());
      for (const Array& worst : run(*unrolled, {awkward_matrices(rows, columns)}, cpu::Fusion::never)) {
        for (int64_t i = 0; i < kBatch; ++i) {
          const double error = worst.as<double>()[i] / (dtype == float32 ? 0x1p-23 : 0x1p-52);
          ASSERT_TRUE(i == 19 || i == 20 ? std::isnan(error) : error < 16) << error << " epsilons in matrix " << i;
        }
      }
    }
  }
}

TEST(UnrollFactorizations, OrdersSpectraAsTheLibraryDoes) {
  expect_as_the_library({awkward_matrices(3, 3)},
                        [](const Values& x) { return Values{svd(x[0], Basis::none)[0], eigh(x[0], Basis::none)[0]}; });
}

TEST(UnrollFactorizations, LeavesVectorsWhoseSignsShowToTheLibrary) {
  auto is_unrolled = [](const std::function<Value(const Value& u, const Value& vh)>& use) {
    auto function = [&](const Values& x) {
      const Values usv = svd(x[0], Basis::thin);
      return Values{use(usv[1], usv[2])};
    };
    return unroll_factorizations(*trace({{float64, {kBatch, 3, 3}}}, function).graph).has_value();
  };
  EXPECT_TRUE(is_unrolled([](const Value& u, const Value& vh) { return matmul(u, vh); }));
  EXPECT_TRUE(is_unrolled([](const Value& u, const Value& vh) { return diagonal(matmul(vh, u), 1, 2); }));
  EXPECT_TRUE(is_unrolled(
      [](const Value& u, const Value& vh) { return matmul(slice_axis(u, 2, 1, 1), slice_axis(vh, 1, 1, 1)); }));
  EXPECT_FALSE(is_unrolled(
      [](const Value& u, const Value& vh) { return matmul(slice_axis(u, 2, 0, 1), slice_axis(vh, 1, 1, 1)); }));
  const Value ones = embed_diagonal(full({kBatch, 3}, 1, float64), 1, 2);
  EXPECT_TRUE(is_unrolled([&](const Value& u, const Value& vh) { return abs(matmul(vh, u) + ones); }));
  EXPECT_FALSE(is_unrolled([&](const Value& u, const Value&) { return abs(u + ones); }));
  EXPECT_FALSE(is_unrolled([](const Value& u, const Value&) { return u; }));
  EXPECT_FALSE(is_unrolled([](const Value& u, const Value& vh) { return u * vh; }));
  EXPECT_FALSE(is_unrolled([](const Value& u, const Value&) { return (u + 1) * u; }));
  EXPECT_FALSE(is_unrolled([](const Value& u, const Value& vh) { return sum(matmul(vh, u), {1, 2}); }));
  EXPECT_FALSE(is_unrolled([](const Value& u, const Value& vh) { return matmul(flip(u, {0}), vh); }));
  EXPECT_FALSE(
      is_unrolled([](const Value& u, const Value& vh) { return contract(u, {0, 1, 2}, vh, {3, 2, 1}, {0, 3}); }));
}

TEST(UnrollFactorizations, LeavesTheRestToTheLibrary) {
  for (const Type& type : Types{{float64, {2, 3, 3}},
                                {float64, {kBatch, 20, 20}},
                                {float64, {kBatch, 0, 0}},
                                {float64, {kBatch, Size::symbol("n"), 3}},
                                {complex128, {kBatch, 3, 3}}}) {
    EXPECT_FALSE(unroll_factorizations(*trace({type}, lu_results).graph).has_value()) << to_string(type);
  }
}

}  // namespace
}  // namespace plait::rewrite
