#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/hash.h"
#include "core/symbols.h"

// Doubles that depend on symbolic sizes. Floating-point arithmetic has no normal form, so each stays as it was written.

namespace plait {

struct RealExpression;
using Real = std::shared_ptr<const RealExpression>;

struct RealExpression {
  /// A comparison is 0 or 1.
  enum class Kind : uint8_t { add, sub, mul, div, pow, less, less_equal, equal, number, size };

  Kind kind;
  Real left = {}, right = {};
  double number = 0;
  Size size = {};
  /// Infinite on one side at least if it may be NaN.
  double low = 0, high = 0;
  Hash hash = {};
};

Real real_number(double number);
Real real_size(Size size);
/// A number if both operands are.
Real combine(RealExpression::Kind kind, Real left, Real right);

/// As `Scalar::to_int` does, these saturate, and give 0 for NaN.
Size floor(const Real& real);
Size ceil(const Real& real);

std::string to_string(const Real& real);

}  // namespace plait
