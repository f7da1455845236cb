#include "transforms/custom_call.h"

#include "transforms/numerics.h"

namespace plait::ir::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

using Rule = decltype(CustomRules::jvp);

Values identity(const Values& in) { return in; }

Map identity_with(const CustomRules& rules) {
  return [rules](const Value& x) { return custom_call(identity, {x}, rules)[0]; };
}

/// Its body has no derivative, so any that comes out is the rule's.
Value opaque_exp(const Value& x) {
  const Rule rule = [](const Values&, const Values& out, const Values& t) { return Values{t[0] * out[0]}; };
  return custom_call([](const Values& in) { return Values{detach(exp(in[0]))}; }, {x}, {"exp", rule})[0];
}

/// A linear function whose jvp rule is the function itself.
Value doubled(const Value& x) {
  const Rule rule = [](const Values&, const Values&, const Values& t) { return Values{doubled(t[0])}; };
  return custom_call([](const Values& in) { return Values{in[0] * 2}; }, {x}, {"doubled", rule})[0];
}

TEST(CustomCall, AJvpRuleServesEveryModeAndOrder) { expect_transforms_hold(opaque_exp, {3}); }

TEST(CustomCall, AJvpRuleMayCallItsOwnFunction) {
  expect_transforms_hold([](const Value& x) { return sin(doubled(x)); }, {3});
}

TEST(CustomCall, ABackwardRuleIsItselfDifferentiable) {
  const CustomRules rules{
      .name = "sin",
      .jvp = [](const Values& in, const Values&, const Values& t) { return Values{t[0] * cos(in[0])}; },
      .backward = [](const Values& in, const Values&, const Values& ct) { return Values{ct[0] * cos(in[0])}; }};
  const Function body = [](const Values& in) { return Values{detach(sin(in[0]))}; };
  expect_transforms_hold([&](const Value& x) { return pow(custom_call(body, {x}, rules)[0], 2); }, {3});
}

TEST(CustomCall, ANonlinearBackwardActsOnEachExampleBeforeTheSum) {
  const CustomRules clipping{.name = "clip", .backward = [](const Values& in, const Values&, const Values& ct) {
                               return Values{minimum(ct[0] * in[1], 1), {}};
                             }};
  const Function body = [](const Values& in) { return Values{in[0] * in[1]}; };
  const Map loss = [&](const Value& weight) {
    return mapped([&](const Value& x) { return custom_call(body, {weight, x}, clipping)[0]; })(data({0.5, 3, 7}));
  };
  EXPECT_THAT(numbers_of(gradient(loss)(data({2}, {}))), ElementsAre(0.5 + 1 + 1));
}

TEST(CustomCall, ABackwardRuleSeesPyTorchsComplexConvention) {
  const Map f = identity_with({.name = "turn", .backward = [](const Values&, const Values&, const Values& ct) {
                                 return Values{ct[0] * std::complex(0.0, 1.0)};
                               }});
  const Value z = variable(complex(data({5}), 5));
  const Value pulled = vjp({z}, {f(z)}, {complex(data({1}), 2)})[0];
  EXPECT_THAT(numbers_of(concat({real(pulled), imag(pulled)}, 0)), ElementsAre(-2, 1));
}

TEST(CustomCall, AnUnusedOutputHasASymbolicZeroCotangent) {
  const CustomRules rules{.name = "pair", .backward = [](const Values&, const Values&, const Values& ct) {
                            EXPECT_FALSE(ct[0]);
                            return Values{ct[1] * 7};
                          }};
  const Function body = [](const Values& in) { return Values{in[0], -in[0]}; };
  const Map second = [&](const Value& x) { return custom_call(body, {x}, rules)[1]; };
  EXPECT_THAT(numbers_of(gradient(mapped(second))(data({1, 2}))), ElementsAre(7, 7));
}

TEST(CustomCall, ItsBodyMayCaptureAndCheck) {
  EffectScope scope;
  const Map f = [](const Value& x) {
    const Function body = [&](const Values& in) {
      check(x > 0, Failure::value, "{} is not positive", {x});
      return Values{in[0] * x};
    };
    return custom_call(body, {data({10}, {})}, {.name = "scale"})[0];
  };
  const Value good = mapped(f)(data({1, 2}));
  EXPECT_THAT(numbers_of(good, scope.take()), ElementsAre(10, 20));
  const Value bad = mapped(f)(data({1, -2}));
  EXPECT_THROW(numbers_of(bad, scope.take()), ValueError);
  EXPECT_THAT([&] { gradient(f)(data({1}, {})); }, ThrowsMessage<TraceError>(HasSubstr("not among its arguments")));
}

TEST(CustomCall, FaultyRulesAreNamed) {
  const Value x = data({1, 2});
  const Rule squares = [](const Values&, const Values&, const Values& t) { return Values{t[0] * t[0]}; };
  const Rule branches = [](const Values&, const Values&, const Values& t) { return Values{select(t[0] > 0, t[0], 0)}; };
  const Rule sums = [](const Values&, const Values&, const Values& t) { return Values{total(t[0])}; };
  EXPECT_THAT([&] { along(identity_with({.name = "f", .backward = squares}), x)(x); },
              ThrowsMessage<NotImplementedError>(HasSubstr("f has no jvp rule")));
  EXPECT_THROW(gradient(identity_with({.name = "f"}))(x), NotImplementedError);
  EXPECT_THAT([&] { gradient(identity_with({"f", squares}))(x); }, ThrowsMessage<TraceError>(HasSubstr("nonlinear")));
  EXPECT_THAT([&] { gradient(identity_with({"f", branches}))(x); }, ThrowsMessage<TraceError>(HasSubstr("nonlinear")));
  EXPECT_THAT([&] { gradient(identity_with({.name = "f", .backward = sums}))(x); },
              ThrowsMessage<ShapeError>(HasSubstr("backward rule of f")));
}

TEST(StopReverse, StopsReverseModeOnly) {
  const Map f = [](const Value& x) { return x * stop_reverse(x * x); };
  const Value x = data({3});
  EXPECT_THAT(numbers_of(gradient(f)(x)), ElementsAre(9));
  EXPECT_THAT(numbers_of(along(f, data({1}))(x)), ElementsAre(27));
  EXPECT_THAT(numbers_of(gradient(along(f, data({1})))(x)), ElementsAre(6));
}

TEST(InlineCalls, LeavesOnlyTheBodies) {
  const Closure nested = trace({{float64, {2}}}, [](const Values& in) {
    return custom_call([](const Values& x) { return Values{stop_reverse(doubled(x[0]))}; }, in, {.name = "outer"});
  });
  const Graph inlined = inline_calls(*nested.graph);
  verify(inlined);
  for (const Node* node : inlined.nodes()) EXPECT_FALSE(node->is(kCustomCall) || node->is(kStopReverse));
  EXPECT_THAT(numbers_of(call(inlined, {data({1, 2})})[0]), ElementsAre(2, 4));
}

}  // namespace
}  // namespace plait::ir::testing
