// Elementary and special functions.

#include <numbers>

#include "primitives/elementwise_family.h"

namespace plait::ir {
namespace {

template <typename Derivative>
constexpr Primitive analytic(std::string_view name, Derivative rule) {
  return unary(name, same_type<Domain::inexact>, rule);
}

Value erf_slope(const Value& x) { return 2 * std::numbers::inv_sqrtpi * exp(-(x * x)); }

/// 1 / (a^2 + b^2), and 0 at the origin.
Value inverse_square_radius(const Binary& d) {
  Value square = d.a * d.a + d.b * d.b;
  Value at_origin = equal(square, 0);
  return select(at_origin, 0, 1 / select(at_origin, 1, square));
}

}  // namespace

constinit const Primitive kSqrt = analytic("sqrt", [](Unary d) { return d.t * (0.5 / d.y); });
constinit const Primitive kExp = analytic("exp", [](Unary d) { return d.t * d.y; });
constinit const Primitive kExpm1 = analytic("expm1", [](Unary d) { return d.t * exp(d.x); });
constinit const Primitive kLog = analytic("log", [](Unary d) { return d.t / d.x; });
constinit const Primitive kLog1p = analytic("log1p", [](Unary d) { return d.t / (1 + d.x); });
constinit const Primitive kSin = analytic("sin", [](Unary d) { return d.t * cos(d.x); });
constinit const Primitive kCos = analytic("cos", [](Unary d) { return d.t * -sin(d.x); });
constinit const Primitive kTan = analytic("tan", [](Unary d) { return d.t * (1 + d.y * d.y); });
constinit const Primitive kAsin = analytic("asin", [](Unary d) { return d.t / sqrt(1 - d.x * d.x); });
constinit const Primitive kAcos = analytic("acos", [](Unary d) { return d.t / -sqrt(1 - d.x * d.x); });
constinit const Primitive kAtan = analytic("atan", [](Unary d) { return d.t / (1 + d.x * d.x); });
constinit const Primitive kSinh = analytic("sinh", [](Unary d) { return d.t * cosh(d.x); });
constinit const Primitive kCosh = analytic("cosh", [](Unary d) { return d.t * sinh(d.x); });
constinit const Primitive kTanh = analytic("tanh", [](Unary d) { return d.t * (1 - d.y * d.y); });
constinit const Primitive kAsinh = analytic("asinh", [](Unary d) { return d.t / sqrt(d.x * d.x + 1); });
constinit const Primitive kAcosh = analytic("acosh", [](Unary d) { return d.t / (sqrt(d.x - 1) * sqrt(d.x + 1)); });
constinit const Primitive kAtanh = analytic("atanh", [](Unary d) { return d.t / (1 - d.x * d.x); });
constinit const Primitive kLogistic = analytic("logistic", [](Unary d) { return d.t * (d.y * (1 - d.y)); });

constinit const Primitive kErf =
    unary("erf", same_type<Domain::floating>, [](Unary d) { return d.t * erf_slope(d.x); });
constinit const Primitive kErfc =
    unary("erfc", same_type<Domain::floating>, [](Unary d) { return d.t * -erf_slope(d.x); });

constinit const Primitive kAtan2 = binary(
    "atan2", same_type<Domain::floating>, [](Binary d) { return d.t * (d.b * inverse_square_radius(d)); },
    [](Binary d) { return d.t * (-d.a * inverse_square_radius(d)); });

constinit const Primitive kCopysign = binary(
    "copysign", same_type<Domain::floating>, [](Binary d) { return d.t * (sign(d.a) * sign(d.y)); },
    [](Binary) { return Value(); });

constinit const Primitive kFloor = elementwise("floor", same_type<Domain::floating>);
constinit const Primitive kRound = elementwise("round", same_type<Domain::floating>);

Value sqrt(const Value& x) { return apply(kSqrt, {x}); }
Value exp(const Value& x) { return apply(kExp, {x}); }
Value expm1(const Value& x) { return apply(kExpm1, {x}); }
Value log(const Value& x) { return apply(kLog, {x}); }
Value log1p(const Value& x) { return apply(kLog1p, {x}); }
Value sin(const Value& x) { return apply(kSin, {x}); }
Value cos(const Value& x) { return apply(kCos, {x}); }
Value tan(const Value& x) { return apply(kTan, {x}); }
Value asin(const Value& x) { return apply(kAsin, {x}); }
Value acos(const Value& x) { return apply(kAcos, {x}); }
Value atan(const Value& x) { return apply(kAtan, {x}); }
Value sinh(const Value& x) { return apply(kSinh, {x}); }
Value cosh(const Value& x) { return apply(kCosh, {x}); }
Value tanh(const Value& x) { return apply(kTanh, {x}); }
Value asinh(const Value& x) { return apply(kAsinh, {x}); }
Value acosh(const Value& x) { return apply(kAcosh, {x}); }
Value atanh(const Value& x) { return apply(kAtanh, {x}); }
Value logistic(const Value& x) { return apply(kLogistic, {x}); }
Value erf(const Value& x) { return apply(kErf, {x}); }
Value erfc(const Value& x) { return apply(kErfc, {x}); }
Value floor(const Value& x) { return apply(kFloor, {x}); }
Value round(const Value& x) { return apply(kRound, {x}); }
Value atan2(const Operand& y, const Operand& x) { return apply_binary(kAtan2, y, x); }
Value copysign(const Operand& magnitude, const Operand& sign) { return apply_binary(kCopysign, magnitude, sign); }

}  // namespace plait::ir
