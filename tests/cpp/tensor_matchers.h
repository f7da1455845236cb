#pragma once

#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "plait/plait.h"

namespace plait::test {

inline Tensor doubles(const NestedList& elements) { return tensor(elements, float64); }

/// Matches a tensor whose elements, in row-major order, are within rounding of `expected`.
inline testing::Matcher<const Tensor&> Holds(const std::vector<double>& expected) {
  return testing::ResultOf([](const Tensor& actual) { return actual.to_vector<double>(); },
                           testing::Pointwise(testing::DoubleNear(1e-9), expected));
}

/// Matches a tensor with the shape and, within rounding, the elements of `expected`.
inline testing::Matcher<const Tensor&> Equals(const Tensor& expected) {
  const auto shape_of = [](const Tensor& each) { return to_string(each.shape()); };
  return testing::AllOf(testing::ResultOf(shape_of, shape_of(expected)), Holds(expected.to_vector<double>()));
}

/// Matches a callable that throws an `E` whose message holds `text`.
template <typename E>
auto Fails(const std::string& text) {
  return testing::ThrowsMessage<E>(testing::HasSubstr(text));
}

}  // namespace plait::test
