#include "tensor_matchers.h"

namespace plait::test {
namespace {

using Binary = std::function<Tensor(const Tensor&, const Tensor&)>;

/// Transforms that leave an elementwise function of two vectors as it is.
std::vector<Binary> under_each_transform(const Binary& f) {
  const auto with_value = [f](const Tensor& a, const Tensor& b) {
    return std::get<0>(jvp(f, std::tuple(a, b), {ones_like(a), ones_like(b)}));
  };
  return {functionalize(f), compile(f), vmap(f), with_value, compile(vmap(f))};
}

TEST(WriteBack, HappensOncePerCall) {
  const Tensor calls = doubles(0);
  const auto f = [&](const Tensor& a, const Tensor& b) {
    calls += 1;
    return (a += 1) * b;
  };
  for (const Binary& transformed : under_each_transform(f)) {
    zero_(calls);
    const Tensor a = doubles({1, 2});
    transformed(a, doubles({1, 10}));
    EXPECT_THAT(transformed(a, doubles({1, 10})), Holds({3, 40}));
    EXPECT_THAT(a, Holds({3, 4}));
    EXPECT_THAT(calls, Holds({2}));
  }
}

TEST(WriteBack, FollowsHowTheArgumentsAlias) {
  const auto f = [](const Tensor& a, const Tensor& b) {
    a += 1;
    b *= 10;
    return a + 0;
  };
  for (const Binary& transformed : under_each_transform(f)) {
    EXPECT_THAT(transformed(doubles({1, 2}), doubles({1, 2})), Holds({2, 3}));
    const Tensor same = doubles({1, 2});
    EXPECT_THAT(transformed(same, same), Holds({20, 30}));
    EXPECT_THAT(same, Holds({20, 30}));
    const Tensor shifted = doubles({1, 2, 3});
    EXPECT_THAT(transformed(narrow(shifted, 0, 0, 2), narrow(shifted, 0, 1, 2)), Holds({2, 30}));
    EXPECT_THAT(shifted, Holds({2, 30, 30}));
  }
}

TEST(WriteBack, DoesNotHappenIfTheCallFails) {
  const auto f = [](const Tensor& a, const Tensor& b) { return index(doubles({1}), {to(a += 1, int64)}) + b; };
  for (const Binary& transformed : under_each_transform(f)) {
    const Tensor a = doubles({1, 2});
    EXPECT_THAT([&] { transformed(a, doubles({0, 0})); }, testing::Throws<IndexError>());
    EXPECT_THAT(a, Holds({1, 2}));
  }
}

TEST(WriteBack, OfAFailedInnerTransformIsUndone) {
  const auto f = [](const Tensor& x) {
    EXPECT_THAT([&] { grad([&](const Tensor& t) { return (x += 1) * t; })(doubles(1)); },
                testing::Throws<ShapeError>());
    return x * 1;
  };
  EXPECT_THAT(functionalize(f)(doubles({1, 2})), Holds({1, 2}));
}

TEST(Vmap, WritesExamplesIntoATensorMadeInside) {
  const auto circular_pad = [](const Tensor& x) {
    Tensor out = zeros({4}, float64);
    copy_(slice(out, 0, 1, -1), x);
    copy_(out[0], out[-2]);
    copy_(out[-1], out[1]);
    return out;
  };
  EXPECT_THAT(vmap(circular_pad)(doubles({{1, 2}, {3, 4}})), Holds({2, 1, 2, 1, 4, 3, 4, 3}));
}

TEST(Vmap, RefusesToWriteExamplesIntoASharedTensor) {
  const Tensor total = doubles(0);
  const auto add_to = [](const Tensor& shared, const Tensor& x) { return shared += x; };
  EXPECT_THAT([&] { vmap(add_to, {none, 0})(total, doubles({1, 2})); }, Fails<TraceError>("all examples share"));
  EXPECT_THAT([&] { vmap(vmap(add_to, {none, 0}))(doubles({0}), doubles({{1, 2}})); },
              Fails<TraceError>("all examples share"));
  EXPECT_THAT(total, Holds({0}));
}

TEST(WriteBack, FollowsAnArgumentWhoseElementsRepeat) {
  const auto bump_first_row = [](const Tensor& x) {
    x[0] += 1;
    return x * 1;
  };
  const Tensor line = doubles({1, 2, 3});
  EXPECT_THAT(compile(bump_first_row)(unfold(line, 0, 2, 1)), Holds({2, 3, 3, 3}));
  EXPECT_THAT(functionalize(bump_first_row)(expand(line, {2, 3})), Holds({3, 4, 4, 3, 4, 4}));
  EXPECT_THAT([&] { vmap(bump_first_row)(expand(line, {2, 3})); }, Fails<ValueError>("examples share their memory"));
  EXPECT_THAT(line, Holds({3, 4, 4}));
}

TEST(Functionalize, KeepsOrRemovesViews) {
  const auto first = [](const Tensor& x) { return x[0]; };
  const Tensor x = doubles({1, 2});
  functionalize(first, true)(x) += 10;
  functionalize(first)(x) += 1;
  EXPECT_THAT(x, Holds({2, 2}));
}

TEST(NoGrad, StopsReverseModeOnly) {
  const auto f = [](const Tensor& x) {
    Tensor constant;
    {
      const NoGrad no_grad;
      constant = x * x;
    }
    return constant * x;
  };
  EXPECT_THAT(grad(f)(doubles(2)), Holds({4}));
  EXPECT_THAT(jacfwd(f)(doubles(2)), Holds({12}));
}

TEST(NoGrad, HidesAnInnerDerivativeFromTheOuterOneOnly) {
  const auto f = [](const Tensor& x) {
    const NoGrad no_grad;
    const Tensor slope = grad([&](const Tensor& t) { return x * t * t; })(x);
    const GradMode enabled(true);
    return slope * x;
  };
  EXPECT_THAT(grad(f)(doubles(3)), Holds({18}));
}

TEST(HiddenWrites, ChangeElementsButNotTheGradientsPath) {
  const auto under_no_grad = [](const Tensor& x) {
    Tensor y = x * 2;
    {
      const NoGrad no_grad;
      y[0] *= 10;
    }
    return sum(y * y);
  };
  const auto through_detach = [](const Tensor& x) {
    Tensor y = x * 2;
    detach(y)[0] *= 10;
    return sum(y * y);
  };
  EXPECT_THAT(grad(under_no_grad)(doubles({1, 1})), Holds({80, 8}));
  EXPECT_THAT(grad(through_detach)(doubles({1, 1})), Holds({80, 8}));
}

TEST(Detach, GainsTheDerivativesThatAreWrittenIntoIt) {
  const auto f = [](const Tensor& x) {
    const Tensor y = detach(x * 5);
    y[0] += x[1] * 3;
    return sum(y);
  };
  EXPECT_THAT(grad(f)(doubles({1, 1})), Holds({0, 3}));
}

}  // namespace
}  // namespace plait::test
