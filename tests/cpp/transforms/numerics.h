#pragma once

#include <algorithm>
#include <cmath>
#include <random>

#include <gmock/gmock.h>

#include "cpu/program.h"
#include "primitives/builder.h"
#include "primitives/rules.h"
#include "transforms/batch.h"
#include "transforms/derivatives.h"

// Float64 values, and the oracles that the transforms are held against: central differences and a loop.

namespace plait::ir::testing {

using Numbers = std::vector<double>;
using Map = std::function<Value(const Value&)>;

inline Value data(const Numbers& numbers, const Ints& shape) {
  Array array = Array::allocate(float64, shape);
  std::ranges::copy(numbers, array.as<double>());
  return capture(array);
}
inline Value data(const Numbers& numbers) { return data(numbers, {std::ssize(numbers)}); }

inline Value random_data(const Ints& shape) {
  static std::mt19937 random(0);
  Numbers numbers(product(shape));
  for (double& number : numbers) number = std::uniform_real_distribution(-1.0, 1.0)(random);
  return data(numbers, shape);
}

inline Numbers numbers_of(const Value& value, const Values& effects = {}, cpu::Fusion fusion = cpu::Fusion::never) {
  const Value wide = convert(value, float64);
  verify(*close_over({}, {wide}, effects).graph);
  const Array array = cpu::evaluate({wide}, effects, fusion)[0];
  return {array.as<double>(), array.as<double>() + array.numel()};
}

inline auto is_near(const Numbers& expected, double tolerance = 1e-12) {
  return ::testing::Pointwise(::testing::DoubleNear(tolerance), expected);
}

inline Value total(const Value& x) { return sum(x, range(x.rank())); }
inline Value row(const Value& x, int64_t i) { return reshape(slice_axis(x, 0, i, 1), omit(x.shape(), {0})); }

/// x -> the gradient of the sum of `f`.
inline Map gradient(const Map& f) {
  return [f](const Value& at) {
    const Value x = variable(at);
    const Value y = f(x);
    return vjp({x}, {y}, {full_like(y, 1)})[0];
  };
}

/// x -> the derivative of `f` along `direction`.
inline Map along(const Map& f, const Value& direction) {
  return [f, direction](const Value& at) {
    const Value x = variable(at);
    return jvp({x}, {direction}, {f(x)})[0];
  };
}

inline Map mapped(const Map& f) {
  return [f](const Value& xs) {
    return batch_all([&](const Values& x) { return Values{f(x[0])}; }, {xs}, {true}, xs.shape()[0])[0];
  };
}

inline Map looped(const Map& f) {
  return [f](const Value& xs) {
    Values rows;
    for (int64_t i = 0; i < xs.shape()[0].value(); ++i) rows.push_back(with_batch_axis(f(row(xs, i)), false, 1));
    return concat(rows, 0);
  };
}

inline Value difference(const Map& f, const Value& x, const Value& direction) {
  constexpr double kStep = 1e-6;
  return (f(x + direction * kStep) - f(x - direction * kStep)) / (2 * kStep);
}

/// Both modes against central differences.
inline void expect_first_derivatives(const Map& f, const Value& x) {
  const Value direction = random_data(to_ints(x.shape()));
  const Value expected = difference(f, x, direction);
  EXPECT_THAT(numbers_of(along(f, direction)(x)), is_near(numbers_of(expected), 1e-6));

  const Value weights = random_data(to_ints(expected.shape()));
  const Value pulled = gradient([&](const Value& at) { return f(at) * weights; })(x);
  EXPECT_THAT(numbers_of(total(pulled * direction)), is_near(numbers_of(total(expected * weights)), 1e-6));
}

/// First derivatives, all four pairs of modes, and batching on either side of reverse mode.
inline void expect_transforms_hold(const Map& f, const Ints& shape) {
  const Value x = random_data(shape);
  expect_first_derivatives(f, x);
  expect_first_derivatives(gradient(f), x);
  expect_first_derivatives(along(f, random_data(shape)), x);

  const Value xs = random_data(join({3}, shape));
  EXPECT_THAT(numbers_of(mapped(f)(xs)), is_near(numbers_of(looped(f)(xs))));
  const Numbers gradients = numbers_of(looped(gradient(f))(xs));
  EXPECT_THAT(numbers_of(mapped(gradient(f))(xs)), is_near(gradients));
  EXPECT_THAT(numbers_of(gradient(mapped(f))(xs)), is_near(gradients));
}

}  // namespace plait::ir::testing
