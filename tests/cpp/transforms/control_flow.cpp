#include "transforms/control_flow.h"

#include "transforms/custom_call.h"
#include "transforms/numerics.h"

namespace plait::ir::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Value number(double x) { return data({x}, {}); }

Value choose(const Value& predicate, const std::function<Value()>& if_true, const std::function<Value()>& if_false) {
  return cond(predicate, [&] { return Values{if_true()}; }, [&] { return Values{if_false()}; })[0];
}

/// `step` applied to `x` for as long as `condition` holds.
Value repeat(const Map& condition, const Map& step, const Value& x) {
  return while_loop([&](const Values& in) { return condition(in[0]); },
                    [&](const Values& in) { return Values{step(in[0])}; }, {x})[0];
}

/// `scan` over the rows of `xs`, with no loop in the graph.
Values unrolled(const Function& step, Values carries, const Value& xs, bool reverse) {
  const int64_t length = xs.shape()[0].value();
  Values rows(length);
  for (int64_t i = 0; i < length; ++i) {
    const int64_t at = reverse ? length - 1 - i : i;
    carries = step(join(carries, {row(xs, at)}));
    rows[at] = with_batch_axis(carries.back(), false, 1);
    carries.pop_back();
  }
  return join(carries, {concat(rows, 0)});
}

/// `x` is the initial carry, the sequence and a constant at once. The second carry depends on it only from the second
/// step on.
Value recurrence(const Value& x, bool reverse, bool rolled) {
  const Value weight = cos(total(x * x) / 4);
  const Function step = [&](const Values& in) {
    return Values{sin(in[0] * weight + in[2]), in[1] * 0.5 + total(in[0]), in[1] * in[2]};
  };
  const Values carries{row(x, 0), number(1)};
  const Values results = rolled ? scan(step, carries, {x}, x.shape()[0], reverse) : unrolled(step, carries, x, reverse);
  return results[0] * results[1] + sin(results[2]);
}

TEST(Scan, EqualsTheUnrolledLoop) {
  for (const int64_t length : {1, 4, 5}) {
    const Value x = random_data({length, 2});
    for (const bool reverse : {false, true}) {
      const Numbers expected = numbers_of(recurrence(x, reverse, false));
      EXPECT_THAT(numbers_of(recurrence(x, reverse, true)), is_near(expected));
      EXPECT_THAT(numbers_of(recurrence(x, reverse, true), {}, cpu::Fusion::always), is_near(expected));
    }
  }
}

TEST(Scan, HoldsUnderEveryTransform) {
  expect_transforms_hold([](const Value& x) { return recurrence(x, false, true); }, {3, 2});
  expect_transforms_hold([](const Value& x) { return recurrence(x, true, true); }, {3, 2});
}

TEST(Scan, CompiledPerExampleGradientsEqualTheUnrolledOnes) {
  const Value xs = random_data({37, 3, 2});
  auto gradients = [&](bool rolled) {
    return mapped(gradient([=](const Value& x) { return recurrence(x, false, rolled); }))(xs);
  };
  EXPECT_THAT(numbers_of(gradients(true), {}, cpu::Fusion::always), is_near(numbers_of(gradients(false)), 1e-10));
}

TEST(Scan, Nests) {
  const Map f = [](const Value& x) {
    const Function outer = [&](const Values& in) {
      const Function inner = [&](const Values& each) { return Values{tanh(each[0] * each[1] + total(x))}; };
      return scan(inner, {in[0]}, {in[1]}, 2);
    };
    return scan(outer, {number(0.5)}, {x}, 3)[0];
  };
  expect_transforms_hold(f, {3, 2});
}

TEST(Scan, OfNoStepsGivesTheInitialCarry) {
  const Map f = [](const Value& x) { return scan([](const Values& in) { return Values{sin(in[0])}; }, {x}, {}, 0)[0]; };
  EXPECT_THAT(numbers_of(f(data({2}))), ElementsAre(2));
  EXPECT_THAT(numbers_of(gradient(f)(data({2}))), ElementsAre(1));
}

TEST(Scan, ACarryThatNoResultNeedsLeaksNoNan) {
  const Map f = [](const Value& x) {
    const Function step = [&](const Values& in) { return Values{in[0] * x, sqrt(-in[1] * x)}; };
    return scan(step, {x, x}, {}, 2)[0];
  };
  EXPECT_THAT(numbers_of(gradient(f)(number(2))), ElementsAre(12));
}

TEST(Scan, IsTransposedInsideAJvpRule) {
  auto filter = [](const Value& x) {
    const Function step = [](const Values& in) { return Values(2, in[0] * 0.5 + in[1]); };
    return scan(step, {literal(0, float64)}, {x}, x.shape()[0])[1];
  };
  const CustomRules rules{"filter",
                          [=](const Values&, const Values&, const Values& t) { return Values{filter(t[0])}; }};
  const Function body = [=](const Values& in) { return Values{filter(in[0])}; };
  expect_transforms_hold([&](const Value& x) { return sin(custom_call(body, {x}, rules)[0]); }, {3});
}

TEST(Scan, KeepsNoHistoryWithoutReverseMode) {
  const Closure traced = trace({{float64, {3}}, {float64, {}}}, [](const Values& in) {
    const Function step = [](const Values& state) { return Values{sin(state[0]), cos(state[1])}; };
    return Values{scan(step, in, {}, 1000)[0]};
  });
  const Graph pruned = prune_control_flow(*traced.graph);
  verify(pruned);
  EXPECT_EQ(pruned.results()[0].node().types().size(), 1);
  EXPECT_EQ(pruned.results()[0].node().inputs().size(), 1);
}

TEST(Scan, StopsAtTheFirstFailingStep) {
  EffectScope scope;
  const Function step = [](const Values& in) {
    check(in[0] > 0, Failure::value, "{} is not positive", {in[0]});
    return Values{};
  };
  scan(step, {}, {data({1, -2, -3})}, 3);
  EXPECT_THAT([&] { numbers_of(number(0), scope.effects()); }, ThrowsMessage<ValueError>(HasSubstr("-2")));
}

TEST(Cond, HoldsUnderEveryTransform) {
  const Map f = [](const Value& x) {
    return choose(row(x, 0) > 0, [&] { return sin(x) * total(x); }, [&] { return exp(x); });
  };
  for (int draw = 0; draw < 3; ++draw) expect_transforms_hold(f, {2});
}

TEST(Cond, WithASharedPredicateStaysABranch) {
  const Map f = [](const Value& x) { return choose(number(1) > 0, [&] { return sin(x); }, [&] { return exp(x); }); };
  expect_transforms_hold(f, {2});
  const Value result = mapped(f)(random_data({3, 2}));
  const Nodes nodes = nodes_behind({result});
  EXPECT_EQ(std::ranges::count_if(nodes, [](const Node* node) { return node->is(kWhen); }), 2);
}

/// Each is sqrt(x * scale), by a route that fails or gives NaN for a negative x.
std::vector<std::function<Value(const Value& x, const Value& scale)>> partial_roots() {
  return {
      [](const Value& x, const Value& scale) {
        check(x >= 0, Failure::value, "negative");
        return sqrt(x * scale);
      },
      [](const Value& x, const Value& scale) {
        const Function step = [&](const Values& in) {
          check(x >= 0, Failure::value, "negative");
          return Values{in[0] * pow(x * scale, 0.25)};
        };
        return scan(step, {number(1)}, {}, 2)[0];
      },
      [](const Value& x, const Value& scale) {
        auto backward = [](const Values& in, const Values& out, const Values& ct) {
          check(in[0] >= 0, Failure::value, "negative");
          return Values{ct[0] * in[1] / (2 * out[0]), ct[0] * in[0] / (2 * out[0])};
        };
        const Function body = [](const Values& in) { return Values{sqrt(in[0] * in[1])}; };
        return custom_call(body, {x, scale}, {.name = "root", .backward = backward})[0];
      },
      [](const Value& x, const Value& scale) { return checkpoint([&] { return Values{sqrt(x * scale)}; })[0]; },
  };
}

TEST(Cond, TheBranchNotTakenRaisesNothingAndLeaksNoNan) {
  for (const auto& root : partial_roots()) {
    EffectScope scope;
    auto f = [&](const Value& x, const Value& scale) {
      return choose(x > 0, [&] { return root(x, scale); }, [&] { return x * scale; });
    };
    const Value xs = data({-3, 4});
    const Map by_x = [&](const Value& x) { return f(x, number(1)); };
    const Map by_scale = [&](const Value& scale) { return mapped([&](const Value& x) { return f(x, scale); })(xs); };
    const Value all = concat({mapped(by_x)(xs), looped(gradient(by_x))(xs), mapped(gradient(by_x))(xs),
                              gradient(mapped(by_x))(xs), reshape(gradient(by_scale)(number(1)), {1})},
                             0);
    for (const cpu::Fusion fusion : {cpu::Fusion::never, cpu::Fusion::always}) {
      EXPECT_THAT(numbers_of(all, scope.effects(), fusion), is_near({-3, 2, 1, 0.25, 1, 0.25, 1, 0.25, -3 + 1}));
    }
  }
}

TEST(Cond, TheBranchTakenStillRaises) {
  EffectScope scope;
  const Map f = [](const Value& x) {
    return choose(x < 0, [&] { return partial_roots()[0](x, number(1)); }, [&] { return x; });
  };
  const Value batched = mapped(f)(data({4, -3}));
  EXPECT_THROW(numbers_of(batched, scope.take()), ValueError);
  const Value single = f(number(-3));
  EXPECT_THROW(numbers_of(single, scope.take()), ValueError);
}

TEST(Cond, CallsTheHostOnlyForTheExamplesThatTakeTheBranch) {
  EffectScope scope;
  Numbers seen;
  auto note = std::make_shared<HostFunction>();
  note->run = [&](const std::vector<Array>& in, const std::vector<Array>&) { seen.push_back(*in[0].as<double>()); };
  const Value y = mapped([&](const Value& x) {
    when(x > 0, [&] { return host_call(note, {x}); });
    return x;
  })(data({1, -2, 3}));
  numbers_of(y, scope.effects());
  EXPECT_THAT(seen, ElementsAre(1, 3));
}

TEST(Cond, AnEndlessLoopInTheBranchNotTakenNeverStarts) {
  const Map f = [](const Value& x) {
    auto grown = [&] { return repeat([](const Value& y) { return y < 10; }, [](const Value& y) { return y * 2; }, x); };
    return choose(x > 0, grown, [&] { return x; });
  };
  const Value xs = data({3, 0, -1});
  EXPECT_THAT(numbers_of(looped(f)(xs)), ElementsAre(12, 0, -1));
  EXPECT_THAT(numbers_of(mapped(f)(xs)), ElementsAre(12, 0, -1));
}

TEST(WhileLoop, EachExampleHasItsOwnTripCount) {
  EffectScope scope;
  const Map step = [](const Value& y) {
    check(y < 10, Failure::value, "a finished example took a step");
    return y * y;
  };
  const Map f = [&](const Value& x) { return repeat([](const Value& y) { return y < 10; }, step, x); };
  const Value xs = data({2, 4, 11, 3}, {2, 2});
  const Value values = mapped(mapped(f))(xs);
  const Value slopes = mapped(mapped(along(f, number(1))))(xs);
  const Value slopes_outside = along(mapped(mapped(f)), full_like(xs, 1))(xs);
  for (const cpu::Fusion fusion : {cpu::Fusion::never, cpu::Fusion::always}) {
    EXPECT_THAT(numbers_of(values, scope.effects(), fusion), ElementsAre(16, 16, 11, 81));
    EXPECT_THAT(numbers_of(slopes, scope.effects(), fusion), ElementsAre(32, 8, 1, 108));
    EXPECT_THAT(numbers_of(slopes_outside, scope.effects(), fusion), ElementsAre(32, 8, 1, 108));
  }
}

TEST(WhileLoop, ExamplesMayShareTheTripCount) {
  const Map f = [](const Value& x) {
    return while_loop([](const Values& in) { return in[0] < 3; },
                      [&](const Values& in) { return Values{in[0] + 1, in[1] * x}; }, {number(0), number(1)})[1];
  };
  EXPECT_THAT(numbers_of(mapped(f)(data({2, 3}))), ElementsAre(8, 27));
  EXPECT_THAT(numbers_of(mapped(along(along(f, number(1)), number(1)))(data({2, 3}))), ElementsAre(12, 18));
}

TEST(WhileLoop, HasNoReverseModeButMayBeDetached) {
  const Map f = [](const Value& x) {
    return repeat([](const Value& y) { return y < 10; }, [](const Value& y) { return y * 2; }, x);
  };
  EXPECT_THAT([&] { gradient(f)(number(3)); }, ThrowsMessage<NotImplementedError>(HasSubstr("Use scan")));
  EXPECT_THAT(numbers_of(gradient([&](const Value& x) { return x * detach(f(x)); })(number(3))), ElementsAre(12));
}

TEST(Checkpoint, HoldsUnderEveryTransform) {
  expect_transforms_hold([](const Value& x) { return sin(checkpoint([&] { return Values{exp(x) * total(x)}; })[0]); },
                         {3});
}

TEST(Checkpoint, CarriesMasks) {
  const Map f = [](const Value& x) {
    const Value root = sqrt(x);
    return where(x > 0, checkpoint([&] { return Values{root * root * root}; })[0], 0);
  };
  EXPECT_THAT(numbers_of(gradient(f)(data({-1, 4}))), ElementsAre(0, 3));
}

}  // namespace
}  // namespace plait::ir::testing
