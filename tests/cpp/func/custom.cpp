#include <cmath>

#include "func/inspect.h"
#include "tensor_matchers.h"

namespace plait::test {
namespace {

std::function<Tensor(const Tensor&)> unary(const CustomFunction& function) {
  return [function](const Tensor& x) { return function({x})[0]; };
}

/// exp, computed by foreign code, with rules that use its output.
CustomFunction foreign_exp(int& calls) {
  const auto on_host = [&calls](const Tensors& inputs) {
    ++calls;
    return Tensors{doubles(std::exp(inputs[0].item<double>()))};
  };
  const auto scale = [](const Tensors& saved, const Tensors& derivatives) {
    return Tensors{saved[0] * derivatives[0]};
  };
  return {.name = "foreign_exp",
          .forward = [on_host](const Tensors& inputs) { return host_callback(on_host, {{float64, {}}}, inputs); },
          .setup_context = [](const Tensors&, const Tensors& outputs) { return Context{.saved = outputs}; },
          .backward = scale,
          .jvp = scale};
}

/// a * b, whose gradients are clipped to [-1, 1]: not linear, so it shows whether they are taken per example.
const CustomFunction kClippedProduct{
    .name = "clipped_product",
    .forward = [](const Tensors& x) { return Tensors{x[0] * x[1]}; },
    .backward = [](const Tensors& x,
                   const Tensors& g) { return Tensors{clamp(g[0] * x[1], -1, 1), clamp(g[0] * x[0], -1, 1)}; },
};

TEST(CustomFunction, AppliesItsBackwardPerExampleBeforeAnySum) {
  const auto product = [](const Tensor& a, const Tensor& b) { return kClippedProduct({a, b})[0]; };
  const Tensor batch = doubles({0.5, 3, 4});
  EXPECT_THAT(vmap(grad(product), {none, 0})(doubles(2), batch), Holds({0.5, 1, 1}));
  EXPECT_THAT(grad([&](const Tensor& a) { return sum(vmap(product, {none, 0})(a, batch)); })(doubles(2)), Holds({2.5}));
  EXPECT_THAT([&] { jacfwd(product)(doubles(1), doubles(1)); },
              Fails<NotImplementedError>("clipped_product has no jvp"));
}

TEST(CustomFunction, HasHigherDerivativesAroundForeignCode) {
  int calls = 0;
  const CustomFunction function = foreign_exp(calls);
  gradcheck(function, {doubles(0.3)}, {.order = 2});
  const auto second = compile(vmap(grad(grad(unary(function)))));
  for (int turn = 0; turn < 2; ++turn) {
    calls = 0;
    EXPECT_THAT(second(doubles({0, 1})), Holds({1, std::exp(1)}));
    EXPECT_EQ(calls, 2);
  }
}

TEST(CustomFunction, GetsReverseModeByTransposingItsJvp) {
  const CustomFunction straight_through{.forward = [](const Tensors& x) { return Tensors{round(x[0])}; },
                                        .jvp = [](const Tensors&, const Tensors& t) { return t; }};
  EXPECT_THAT(grad([&](const Tensor& x) { return square(unary(straight_through)(x)); })(doubles(2.2)), Holds({4}));
}

TEST(CustomFunction, MarksOutputsAsConstantAndInputsAsDirty) {
  const CustomFunction doubling{.forward = [](const Tensors& x) { return Tensors{x[0] * 1, x[0] *= 2}; },
                                .setup_context =
                                    [](const Tensors& inputs, const Tensors& outputs) {
                                      return Context{.non_differentiable = {outputs[0]}, .dirty = inputs};
                                    },
                                .backward = [](const Tensors&, const Tensors& g) { return Tensors{g[0] + 7 * g[1]}; }};
  const auto f = [&](const Tensor& x) {
    const Tensor y = clone(x);
    const Tensor old = doubling({y})[0];
    return old + y;
  };
  const auto [gradient, value] = grad_and_value(f)(doubles(1));
  EXPECT_THAT(gradient, Holds({7}));
  EXPECT_THAT(value, Holds({3}));
}

TEST(CustomFunction, HandsWholeBatchesToItsVmapRule) {
  CustomFunction squaring{.forward = [](const Tensors& x) { return Tensors{square(Tensor(x[0].array()))}; },
                          .backward = [](const Tensors& x, const Tensors& g) { return Tensors{2 * x[0] * g[0]}; }};
  squaring.vmap = [&](Size, Randomness, const flat::Dims& in_dims, const Tensors& inputs) {
    return flat::MappedOutputs{squaring(inputs), in_dims};
  };
  const auto f = unary(squaring);
  const Tensor x = doubles({1, 2});
  EXPECT_THAT(vmap(vmap(f))(doubles({{1, 2}, {3, 4}})), Holds({1, 4, 9, 16}));
  EXPECT_THAT(vmap(grad(f))(x), Holds({2, 4}));
  EXPECT_THAT(grad([&](const Tensor& t) { return sum(vmap(f)(t)); })(x), Holds({2, 4}));
}

TEST(CustomFunction, ChecksWhatItsRulesGive) {
  CustomFunction wrong{.name = "wrong", .forward = [](const Tensors& x) { return Tensors{sum(x[0])}; }};
  EXPECT_THAT([&] { grad(unary(wrong))(doubles({1, 2})); }, Fails<NotImplementedError>("no backward"));
  wrong.backward = [](const Tensors&, const Tensors&) { return Tensors{}; };
  EXPECT_THAT([&] { grad(unary(wrong))(doubles({1, 2})); }, Fails<ValueError>("1 gradients"));
  wrong.backward = [](const Tensors&, const Tensors& g) { return g; };
  EXPECT_THAT([&] { grad(unary(wrong))(doubles({1, 2})); }, Fails<ShapeError>("shape [2]"));
  wrong.backward = [](const Tensors& x, const Tensors& g) { return Tensors{x[0] * g[0]}; };
  EXPECT_THAT([&] { gradcheck(wrong, {doubles({1, 2})}, {.forward = false}); },
              Fails<ValueError>("gives 2 for the derivative of output element 0 by input element 1"));
}

TEST(HostCallback, RunsOnceAlsoIfItsResultIsReadOrUnused) {
  int calls = 0;
  const auto exp_of = unary(foreign_exp(calls));
  const auto f = [&](const Tensor& x) {
    exp_of(x);
    const Tensor y = exp_of(x);
    return y > 0 ? y : x;
  };
  EXPECT_THAT(grad(f)(doubles(0)), Holds({1}));
  EXPECT_EQ(calls, 2);
  EXPECT_THAT([] { host_callback([](const Tensors& x) { return x; }, {{float64, {3}}}, {doubles({1})}); },
              Fails<ShapeError>("shape [3], but got [1]"));
}

TEST(Hooks, SeeTheWholeGradientOncePerExample) {
  const auto f = [](const Tensor& x) {
    const Tensor y = x * 2;
    const Tensor earlier_use = y * y;
    register_hook(y, [](const Tensor& g) { return clamp(g, 0, 6); });
    register_hook(y, [](const Tensor& g) { return g * 100; })();
    register_hook(y, [](const Tensor& g) { return g * 10; });
    return earlier_use + y;
  };
  const Tensor x = doubles({1, 2});
  EXPECT_THAT(vmap(grad(f))(x), Holds({100, 120}));
  EXPECT_THAT(grad([&](const Tensor& t) { return sum(vmap(f)(t)); })(x), Holds({100, 120}));
  EXPECT_THAT(vmap(jacfwd(f))(x), Holds({10, 18}));
}

TEST(Hooks, TellAViewOrCopyFromTheOriginal) {
  const auto f = [](const Tensor& x) {
    const Tensors twins{reshape(x, {}), clone(x)};
    for (const Tensor& twin : twins) register_hook(twin, [](const Tensor& g) { return g * 10; });
    return x + twins[0] + twins[1];
  };
  EXPECT_THAT(grad(f)(doubles(1)), Holds({21}));
}

TEST(Gradients, ReachInputsThatLieBehindOneAnother) {
  const auto f = [](const Tensor& x) {
    const Tensor unused = x + 1;
    const Tensor inner = x * x;
    const Tensors found = flat::gradients({inner * x}, {x, inner, unused}, {doubles(1)});
    EXPECT_FALSE(found[2].defined());
    EXPECT_TRUE(flat::requires_grad(found[0]));
    EXPECT_FALSE(flat::requires_grad(detach(inner)));
    return found[0] + 100 * found[1];
  };
  const auto [gradient, value] = grad_and_value(f)(doubles(2));
  EXPECT_THAT(value, Holds({212}));
  EXPECT_THAT(gradient, Holds({112}));
}

TEST(Recorded, DifferentiatesAFinishedCallByWhatItCaptured) {
  const Tensor weight = doubles(3);
  flat::Function replay;
  const auto f = [&](const Tensor& x) {
    Tensor y = sum(x * weight * weight);
    EXPECT_THAT(Tensor(flat::sample(y)), Holds({27}));
    replay = flat::recorded({x, weight}, {y});
    return y;
  };
  compile(f)(doubles({1, 2}));
  EXPECT_THAT(grad([&](const Tensor& w) { return replay({doubles({1, 4}), w})[0]; })(doubles(2)), Holds({20}));
}

}  // namespace
}  // namespace plait::test
