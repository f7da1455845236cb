#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include <gtest/gtest.h>

#include "compiler/harness.h"
#include "cpu/program.h"

namespace plait::testing {
namespace {

using namespace ir;

template <typename T>
Value vector_of(const std::vector<T>& items, DType dtype) {
  const Array array = Array::allocate(dtype, {std::ssize(items)});
  std::copy(items.begin(), items.end(), array.as<T>());
  return capture(array);
}

/// Every exponent, the range where the functions turn, and the special values.
template <typename T>
std::vector<T> samples() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> all = {0,
                        -T{0},
                        1,
                        -1,
                        Limits::infinity(),
                        -Limits::infinity(),
                        Limits::quiet_NaN(),
                        Limits::max(),
                        Limits::denorm_min()};
  Random random(0);
  for (int i = 0; i < 20000; ++i) {
    // Near its zeros a sine shows every error in the reduction of its angle.
    all.push_back(
        static_cast<T>(std::numbers::pi_v<long double> / 2 * (i + (i % 2) * (sizeof(T) == 4 ? 20001 : 600'000'001))));
    all.push_back(std::bit_cast<T>(static_cast<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>(random())));
    for (const T bound : {T{2}, T{20}, T{1e5}, std::log(Limits::max()) * T{1.2}})
      all.push_back(std::uniform_real_distribution<T>(-bound, bound)(random));
  }
  return all;
}

template <typename T>
void expect_within_four_ulp(DType dtype) {
  using Exact = long double;
  const std::vector<std::pair<Value (*)(const Value&), Exact (*)(Exact)>> functions = {
      {ir::exp, expl},
      {ir::expm1, expm1l},
      {ir::log, logl},
      {ir::log1p, log1pl},
      {ir::tanh, tanhl},
      {ir::erf, erfl},
      {ir::sinh, sinhl},
      {ir::cosh, coshl},
      {ir::asinh, asinhl},
      {ir::acosh, acoshl},
      {ir::sin, sinl},
      {ir::cos, cosl},
      {ir::logistic, [](Exact x) { return 1 / (1 + expl(-x)); }}};
  const std::vector<T> inputs = samples<T>();
  for (const auto& [function, reference] : functions) {
    const Value value = function(vector_of(inputs, dtype));
    const Array results = cpu::evaluate({value})[0];
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Exact exact = reference(inputs[i]);
      const auto rounded = static_cast<T>(exact);
      const T got = results.as<T>()[i];
      const T ulp = std::abs(rounded) - std::nextafter(std::abs(rounded), T{-1});
      const bool close = std::isnan(rounded) ? std::isnan(got)
                                             : (got == rounded || std::abs(got - exact) <= 4 * ulp) &&
                                                   std::signbit(got) == std::signbit(rounded);
      ASSERT_TRUE(close) << value.node().primitive().name << " of " << inputs[i] << " is " << got << ", off by "
                         << (got - exact) / ulp << " ULP";
    }
  }
}

TEST(Arithmetic, Float32FunctionsAreWithinFourUlp) { expect_within_four_ulp<float>(float32); }
TEST(Arithmetic, Float64FunctionsAreWithinFourUlp) { expect_within_four_ulp<double>(float64); }

template <typename T>
void expect_exact_remainders(DType dtype) {
  // A vector leaves the inlined path as a whole, so ordinary pairs come apart from the others.
  std::vector<T> a = samples<T>(), b = a;
  std::shuffle(b.begin(), b.end(), Random(1));
  Random random(2);
  for (int i = 0; i < 20000; ++i) {
    b.push_back(std::ldexp(std::uniform_real_distribution<T>(1, 2)(random), i % 200 - 140) * (i % 2 == 0 ? 1 : -1));
    const T multiple = b.back() * static_cast<T>(random() % (1 << i % 26));
    a.push_back(i % 3 == 0 ? multiple : std::nextafter(multiple, i % 3 == 1 ? 0 : 2 * multiple));
  }
  const Array results = cpu::evaluate({rem(vector_of(a, dtype), vector_of(b, dtype))})[0];
  for (size_t i = 0; i < a.size(); ++i) {
    const T got = results.as<T>()[i], exact = std::fmod(a[i], b[i]);
    ASSERT_TRUE(std::isnan(exact) ? std::isnan(got) : got == exact && std::signbit(got) == std::signbit(exact))
        << a[i] << " by " << b[i] << " leaves " << got;
  }
}

TEST(Arithmetic, RemaindersAreExact) {
  expect_exact_remainders<float>(float32);
  expect_exact_remainders<double>(float64);
}

TEST(Arithmetic, TheComplexExponentialIsTheStandardLibrarys) {
  std::vector<std::complex<double>> inputs;
  const std::vector<double> parts = {0, -0.3, 2, 79, 709.9, -744, 1e12, INFINITY, -INFINITY, NAN};
  for (const double real : parts) {
    for (const double imag : parts) inputs.emplace_back(real, imag);
  }
  const Array results = cpu::evaluate({exp(vector_of(inputs, complex128))})[0];
  auto agree = [](double got, double want) {
    return std::isnan(want) ? std::isnan(got) : got == want || std::abs(got / want - 1) < 2e-15;
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::complex<double> got = results.as<std::complex<double>>()[i];
    const std::complex<double> want = std::exp(inputs[i]);
    EXPECT_TRUE(agree(got.real(), want.real()) && agree(got.imag(), want.imag())) << inputs[i] << " gives " << got;
  }
}

TEST(Arithmetic, PhiloxGivesThePublishedWordsForAZeroKeyAndCounter) {
  const Array bits = cpu::evaluate({philox(literal(0, int64), literal(0, int64))})[0];
  EXPECT_EQ(*bits.as<uint64_t>(), 0xe169c58d'6627e8d5);
}

TEST(Arithmetic, IntegerDivisionNeverTraps) {
  constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  const Value a = vector_of<int64_t>({7, -7, 7, kLowest}, int64);
  const Value b = vector_of<int64_t>({2, 2, 0, -1}, int64);
  const std::vector<Array> results = cpu::evaluate({a / b, rem(a, b)});
  EXPECT_EQ(numbers(results[0]), (std::vector<double>{3, -3, 0, kLowest}));
  EXPECT_EQ(numbers(results[1]), (std::vector<double>{1, -1, 0, 0}));
}

TEST(Arithmetic, IndicesOutOfRangeAreClamped) {
  const Value table = vector_of<double>({10, 20, 30}, float64);
  const Value index = vector_of<int64_t>({-(int64_t{1} << 40), 1, int64_t{1} << 62}, int64);
  EXPECT_EQ(numbers(cpu::evaluate({gather(table, index, 0)})[0]), (std::vector<double>{10, 20, 30}));
}

}  // namespace
}  // namespace plait::testing
