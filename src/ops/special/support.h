#pragma once

#include <cmath>
#include <limits>
#include <numbers>

#include "ops/define.h"
#include "ops/support.h"
#include "plait/ops/special.h"
#include "transforms/control_flow.h"
#include "transforms/custom_call.h"

// What the special functions are approximated with.

namespace plait::approximation {

using ir::Value;
using ir::Values;
using std::numbers::pi;
/// A polynomial's coefficients, lowest order first.
using Coefficients = std::vector<double>;
using Rule = std::function<Value(const Value&)>;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// The operator `name`, which applies `rule` in float64 and rounds the result.
Tensor in_double_precision(std::string_view name, const Tensor& input, const Rule& rule);
/// The same for two arguments, which `rule` gets broadcast to one shape.
Tensor in_double_precision(std::string_view name, const Tensor& input, const Tensor& other,
                           const std::function<Value(const Value&, const Value&)>& rule);

/// `function(x)`, differentiated by its `slope(x, y)` and not through the approximation.
Value with_slope(const std::string& name, const Value& x, const Rule& function,
                 const std::function<Value(const Value& x, const Value& y)>& slope);

Value polynomial(const Value& x, const Coefficients& coefficients);

}  // namespace plait::approximation
