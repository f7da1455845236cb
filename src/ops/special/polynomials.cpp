// Orthogonal polynomials, each by its three-term recurrence.

#include "ops/special/support.h"
#include "primitives/effects.h"

namespace plait::special {
namespace {

using namespace approximation;

/// Each degree is one step of a loop.
constexpr int64_t kHighestDegree = 1 << 24;

/// P(k + 1) = (slope x + intercept) P(k) - lag P(k - 1), from P(-1) = 0 and P(0) = 1.
struct Step {
  Value slope, intercept, lag;
};
/// Gives the step from degree `k`, which is 0-d.
using Recurrence = Step (*)(const Value& k);

/// The four kinds differ only in P(1).
Step chebyshev(const Value& k, double first_slope, double first_intercept) {
  const Value is_first = equal(k, 0);
  return {select(is_first, first_slope, full_like(k, 2)), select(is_first, first_intercept, full_like(k, 0)),
          full_like(k, 1)};
}
Step chebyshev_t(const Value& k) { return chebyshev(k, 1, 0); }
Step chebyshev_u(const Value& k) { return chebyshev(k, 2, 0); }
Step chebyshev_v(const Value& k) { return chebyshev(k, 2, -1); }
Step chebyshev_w(const Value& k) { return chebyshev(k, 2, 1); }
Step hermite_h(const Value& k) { return {full_like(k, 2), full_like(k, 0), 2 * k}; }
Step hermite_he(const Value& k) { return {full_like(k, 1), full_like(k, 0), k}; }
Step laguerre(const Value& k) { return {-1 / (k + 1), (2 * k + 1) / (k + 1), k / (k + 1)}; }
Step legendre(const Value& k) { return {(2 * k + 1) / (k + 1), full_like(k, 0), k / (k + 1)}; }

/// The same polynomials of 2 x - 1.
template <Recurrence recurrence>
Step on_unit_interval(const Value& k) {
  const Step step = recurrence(k);
  return {2 * step.slope, step.intercept - step.slope, step.lag};
}

/// The degree k, and then P(k - 1) and P(k), their first derivatives, and so on up to `order`.
Values initial_state(const Value& x, int order) {
  Values state(2 * order + 3, full_like(x, 0));
  state[0] = ir::literal(0, float64);
  state[2] = full_like(x, 1);
  return state;
}

Values advanced(Recurrence recurrence, const Value& x, const Values& state) {
  const Step step = recurrence(state[0]);
  const Value factor = step.slope * x + step.intercept;
  Values next{state[0] + 1};
  for (int order = 0; 2 * order + 1 < std::ssize(state); ++order) {
    const Value& present = state[2 * order + 2];
    const Value plain = factor * present - step.lag * state[2 * order + 1];
    next.insert(next.end(), {present, order == 0 ? plain : plain + order * step.slope * state[2 * order]});
  }
  return next;
}

/// The derivative of `order` by x. All elements step together, and each keeps the value of its own degree `n`.
Value by_loop(Recurrence recurrence, const Value& x, const Value& n, int order) {
  auto body = [=](const Values& in) {
    auto is_open = [&](const Values& carries) {
      return reduce((carries[0] < in[1]) & (in[1] <= kHighestDegree) & ~is_nan(carries.back()), range(in[0].rank()),
                    ir::Combiner::max);
    };
    auto step = [&](Values carries) {
      const Value kept = carries.back();
      carries.pop_back();
      const Values next = advanced(recurrence, in[0], carries);
      return join(next, {select(next[0] <= in[1], next.back(), kept)});
    };
    const Values start = initial_state(in[0], order);
    const Value last = ir::while_loop(is_open, step, join(start, {start.back()})).back();
    return Values{select(is_finite(in[1]) & (in[1] > -1), last, 0)};
  };
  auto jvp = [=](const Values& in, const Values& /*out*/, const Values& t) {
    return Values{t[0] * by_loop(recurrence, in[0], in[1], order + 1)};
  };
  return ir::custom_call(body, {x, detach(n)}, {.name = "orthogonal_polynomial", .jvp = jvp})[0];
}

Tensor evaluate(std::string_view name, Recurrence recurrence, const Tensor& input, const Tensor& n) {
  constexpr double kMostUnrolled = 32;
  return in_double_precision(name, input, n, [&](const Value& x, const Value& degrees) {
    // Without a loop, the arithmetic fuses with what is around it.
    const std::optional<Scalar> known = bare_number(n);
    if (!known || !(known->to_double() >= 0 && known->to_double() <= kMostUnrolled)) {
      ir::check((degrees <= kHighestDegree) | ~is_finite(degrees), ir::Failure::value,
                "expected a degree of at most 2^24, but got {}", {detach(degrees)});
      return by_loop(recurrence, x, degrees, 0);
    }
    Values state = initial_state(x, 0);
    for (int k = 1; k <= known->to_double(); ++k) state = advanced(recurrence, x, state);
    return state.back();
  });
}

}  // namespace

Tensor chebyshev_polynomial_t(const Tensor& x, const Tensor& n) {
  return evaluate("special.chebyshev_polynomial_t", chebyshev_t, x, n);
}
Tensor chebyshev_polynomial_u(const Tensor& x, const Tensor& n) {
  return evaluate("special.chebyshev_polynomial_u", chebyshev_u, x, n);
}
Tensor chebyshev_polynomial_v(const Tensor& x, const Tensor& n) {
  return evaluate("special.chebyshev_polynomial_v", chebyshev_v, x, n);
}
Tensor chebyshev_polynomial_w(const Tensor& x, const Tensor& n) {
  return evaluate("special.chebyshev_polynomial_w", chebyshev_w, x, n);
}
Tensor shifted_chebyshev_polynomial_t(const Tensor& x, const Tensor& n) {
  return evaluate("special.shifted_chebyshev_polynomial_t", on_unit_interval<chebyshev_t>, x, n);
}
Tensor shifted_chebyshev_polynomial_u(const Tensor& x, const Tensor& n) {
  return evaluate("special.shifted_chebyshev_polynomial_u", on_unit_interval<chebyshev_u>, x, n);
}
Tensor shifted_chebyshev_polynomial_v(const Tensor& x, const Tensor& n) {
  return evaluate("special.shifted_chebyshev_polynomial_v", on_unit_interval<chebyshev_v>, x, n);
}
Tensor shifted_chebyshev_polynomial_w(const Tensor& x, const Tensor& n) {
  return evaluate("special.shifted_chebyshev_polynomial_w", on_unit_interval<chebyshev_w>, x, n);
}
Tensor hermite_polynomial_h(const Tensor& x, const Tensor& n) {
  return evaluate("special.hermite_polynomial_h", hermite_h, x, n);
}
Tensor hermite_polynomial_he(const Tensor& x, const Tensor& n) {
  return evaluate("special.hermite_polynomial_he", hermite_he, x, n);
}
Tensor laguerre_polynomial_l(const Tensor& x, const Tensor& n) {
  return evaluate("special.laguerre_polynomial_l", laguerre, x, n);
}
Tensor legendre_polynomial_p(const Tensor& x, const Tensor& n) {
  return evaluate("special.legendre_polynomial_p", legendre, x, n);
}

namespace {

const registry::Family kPolynomials(
    "Special functions", {
                             {"special.chebyshev_polynomial_t(x, n)", &chebyshev_polynomial_t},
                             {"special.chebyshev_polynomial_u(x, n)", &chebyshev_polynomial_u},
                             {"special.chebyshev_polynomial_v(x, n)", &chebyshev_polynomial_v},
                             {"special.chebyshev_polynomial_w(x, n)", &chebyshev_polynomial_w},
                             {"special.shifted_chebyshev_polynomial_t(x, n)", &shifted_chebyshev_polynomial_t},
                             {"special.shifted_chebyshev_polynomial_u(x, n)", &shifted_chebyshev_polynomial_u},
                             {"special.shifted_chebyshev_polynomial_v(x, n)", &shifted_chebyshev_polynomial_v},
                             {"special.shifted_chebyshev_polynomial_w(x, n)", &shifted_chebyshev_polynomial_w},
                             {"special.hermite_polynomial_h(x, n)", &hermite_polynomial_h},
                             {"special.hermite_polynomial_he(x, n)", &hermite_polynomial_he},
                             {"special.laguerre_polynomial_l(x, n)", &laguerre_polynomial_l},
                             {"special.legendre_polynomial_p(x, n)", &legendre_polynomial_p},
                         });

}  // namespace
}  // namespace plait::special
