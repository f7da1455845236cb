#include <random>

#include <gmock/gmock.h>

#include "core/axes.h"
#include "core/size_expression.h"
#include "core/symbols.h"
#include "plait/core/error.h"

namespace plait {
namespace {

constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();

TEST(Size, DividesAsPythonDoes) {
  EXPECT_EQ((Size(-7) / 2).value(), -4);
  EXPECT_EQ((Size(-7) % 2).value(), 1);
  EXPECT_EQ((Size(7) % -2).value(), -1);
  EXPECT_EQ(ceil_div(7, 2).value(), 4);
  EXPECT_EQ(ceil_div(kLargest, 2).value(), int64_t{1} << 62);
  EXPECT_THROW(Size(1) / 0, ZeroDivisionError);
}

TEST(Size, ThrowsOnOverflow) {
  EXPECT_THROW(Size(kLargest) + 1, ShapeError);
  EXPECT_THROW(Size(kLargest) * 2, ShapeError);
  EXPECT_THROW(Size(-kLargest - 1) / -1, ShapeError);
  EXPECT_THROW(product({kLargest, 2}), ShapeError);
  EXPECT_EQ(product({kLargest, 2, 0}), 0);
}

TEST(Size, EqualExpressionsShareOneForm) {
  Size n = Size::symbol("n");
  Size m = Size::symbol("m", 1);
  EXPECT_TRUE(provably_equal((n + m) * (n - m), n * n - m * m));
  EXPECT_TRUE(provably_equal((n * m * 6) / (m * 2), n * 3));
  EXPECT_TRUE(provably_equal((n * 4 + 3) % 2, 1));
  EXPECT_TRUE(provably_equal(min(n, m), min(m, n)));
  EXPECT_TRUE(provably_equal(max(n, n + m), n + m));
  EXPECT_TRUE(provably_equal(min(min(n, 2), n), min(n, 2)));
  EXPECT_EQ(to_string(n * n * 2 - m + 1), "2*n*n-m+1");
}

TEST(Size, ProvesWhatSharedSymbolsImply) {
  Size n = Size::symbol("n", 1);
  Size m = Size::symbol("m", 2);
  EXPECT_TRUE(n / 2 < n && 2 * (n / 2) <= n && ceil_div(n, 3) * 3 >= n && (n + 1) / 2 + n / 2 <= n + 1);
  EXPECT_TRUE(n * m > n && min(n, 4) + min(m, 3) <= n + m && max(n - 5, 0) < n);
  EXPECT_THROW(std::ignore = n / 2 < n - 1, TraceError);
}

TEST(Size, RecordsOnlyTheGuardsThatRangesLeaveOpen) {
  Size n = Size::symbol("n", 1, 100);
  EXPECT_THROW(std::ignore = n < 5, TraceError);

  GuardScope scope({{n, 3}});
  EXPECT_TRUE(n > 0 && n != 101 && n % 4 < 4);
  EXPECT_TRUE(scope.guards().empty());
  EXPECT_TRUE(n < 5 && n < 5);
  ASSERT_EQ(scope.guards().size(), 1);
  EXPECT_TRUE(scope.guards()[0].holds({{n, 4}}));
  EXPECT_FALSE(scope.guards()[0].holds({{n, 5}}));
  EXPECT_EQ(n.value(), 3);
  EXPECT_EQ(to_string(scope.guards().back()), "n == 3");
}

TEST(Size, IsFreedWithItsLastHolder) {
  const int64_t before = interned_count();
  Size kept;
  for (int i = 2; i < 100; ++i) {
    const Size n = Size::symbol("n" + std::to_string(i), 1);
    kept = min(n * i, n / i + 7) * n;
    EXPECT_FALSE(provably_less(n, n / i));
  }
  EXPECT_LT(interned_count() - before, 10);
  EXPECT_EQ(substitute(kept, {{Size::symbol("n99", 1), 99}}).known(), 8 * 99);
  kept = 0;
  EXPECT_EQ(interned_count(), before);
}

/// An expression, and its value by integer arithmetic.
struct Sample {
  Size expression;
  int64_t value;
};

Sample random_expression(std::mt19937& random, const Bindings& bindings, int depth) {
  constexpr auto mul = RealExpression::Kind::mul;
  if (depth == 0) {
    const auto& [symbol, value] = bindings[random() % bindings.size()];
    if (random() % 2 == 0) return {symbol, value.value()};
    int64_t constant = static_cast<int64_t>(random() % 11) - 4;
    return {constant, constant};
  }
  auto [a, x] = random_expression(random, bindings, depth - 1);
  auto [b, y] = random_expression(random, bindings, static_cast<int>(random() % depth));
  double quotient = static_cast<double>(x) / static_cast<double>(y);
  switch (random() % (y == 0 ? 6 : 10)) {
    case 0:
      return {a + b, x + y};
    case 1:
      return {a - b, x - y};
    case 2:
      return {a * b, x * y};
    case 3:
      return {min(a, b), std::min(x, y)};
    case 4:
      return {max(a, b), std::max(x, y)};
    case 5:
      return {floor(combine(mul, real_size(a), real_number(0.3))),
              std::llround(std::floor(static_cast<double>(x) * 0.3))};
    case 8:
      return {ceil(combine(RealExpression::Kind::div, real_size(a), real_size(b))), std::llround(std::ceil(quotient))};
    case 7:
      return {a / b, std::llround(std::floor(quotient))};
    case 6:
      return {ceil_div(a, b), std::llround(std::ceil(quotient))};
    default:
      return {a % b, x - y * std::llround(std::floor(quotient))};
  }
}

TEST(Size, RandomExpressionsAgreeWithIntegersAndKeepTheirBounds) {
  std::mt19937 random(0);
  for (int trial = 0; trial < 2000; ++trial) {
    Bindings bindings{{Size::symbol("n"), random() % 9},
                      {Size::symbol("m", 1, 6), 1 + random() % 6},
                      {Size::symbol("k", -3, 3), static_cast<int64_t>(random() % 7) - 3}};
    auto [expression, value] = random_expression(random, bindings, 1 + trial % 4);
    ASSERT_EQ(substitute(expression, bindings).known(), value) << to_string(expression);
    Interval bounds = tight_bounds_of(expression);
    ASSERT_TRUE(bounds.low <= value && value <= bounds.high) << to_string(expression) << " is " << value;
  }
}

TEST(Shape, BroadcastsByNumPysRule) {
  Size n = Size::symbol("n");
  EXPECT_TRUE(provably_equal(broadcast_shapes({n, 1, 0}, {4, 1}), {n, 4, 0}));
  EXPECT_THAT([] { broadcast_shapes({2, 3}, {2}); },
              testing::ThrowsMessage<ShapeError>(testing::HasSubstr("[2, 3] and [2] do not broadcast")));
}

}  // namespace
}  // namespace plait
