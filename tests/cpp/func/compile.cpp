#include "tensor_matchers.h"

namespace plait::test {
namespace {

using testing::HasSubstr;

TEST(Compile, TracesOnceForEachSignature) {
  int traces = 0;
  const auto scale = compile([&](const Tensor& x, double factor) {
    ++traces;
    return x * factor;
  });
  EXPECT_THAT(scale(doubles({1, 2}), 2.0), Holds({2, 4}));
  EXPECT_THAT(scale(mT(doubles({{3, 0}, {4, 0}}))[0], 2.0), Holds({6, 8}));
  EXPECT_EQ(traces, 1);
  EXPECT_THAT(scale(doubles({1, 2}), 3.0), Holds({3, 6}));
  EXPECT_THAT(scale(doubles({1}), 2.0), Holds({2}));
  EXPECT_EQ(traces, 3);
  EXPECT_THAT(grad([&](const Tensor& x) { return scale(x, 5.0); })(doubles(1)), Holds({5}));
}

TEST(Compile, KeepsDynamicSizesSymbolicUnderGuards) {
  int traces = 0;
  const auto f = compile(
      [&](const Tensor& x) {
        ++traces;
        return x.size(0) < 5 ? mean(x) : sum(x);
      },
      {{{0, "n"}}});
  EXPECT_THAT(f(arange(3, float64)), Holds({1}));
  EXPECT_THAT(f(arange(4, float64)), Holds({1.5}));
  EXPECT_EQ(traces, 1);
  EXPECT_THAT(f(arange(5, float64)), Holds({10}));
  EXPECT_EQ(traces, 2);
}

TEST(Compile, ReadsCapturedTensorsAfresh) {
  const Tensor weight = doubles(2);
  const Tensor negate = tensor(false);
  const auto f = compile([&](const Tensor& x) { return negate ? -x * weight : x * weight; });
  EXPECT_THAT(f(doubles(1)), Holds({2}));
  weight += 1;
  EXPECT_THAT(f(doubles(1)), Holds({3}));
  fill_(negate, true);
  EXPECT_THAT(f(doubles(1)), Holds({-3}));
}

TEST(Compile, CannotReadItsInputs) {
  EXPECT_THAT([] { compile([](const Tensor& x) { return x > 0 ? x : -x; })(doubles(1)); },
              Fails<TraceError>("input of compile"));
}

TEST(Compile, GivesEachOutputItsOwnMemory) {
  const Tensor x = doubles({1});
  const Tensors outputs = compile([](const Tensor& t) { return Tensors{t, t}; })(x);
  outputs[0] += 1;
  EXPECT_THAT(outputs[1], Holds({1}));
  EXPECT_THAT(x, Holds({1}));
}

TEST(Compile, RefusesInputsThatItWasNotTracedFor) {
  const flat::Compiled compiled([](const Tensors& xs) { return xs; }, {doubles({1, 2})});
  EXPECT_FALSE(compiled.accepts({doubles({1})}));
  EXPECT_THAT([&] { compiled({doubles({1})}); }, Fails<ValueError>("(f64[2]) does not hold for (f64[1])"));
}

TEST(Trace, ShowsAPureGraphAndRunsNothing) {
  const Tensor x = doubles({1, 2});
  const auto f = [](const Tensor& t) { return sin(t[0] += 1); };
  EXPECT_THAT(trace(f, x),
              testing::AllOf(HasSubstr("sin"), HasSubstr("update_slice"), HasSubstr("written to input 0")));
  EXPECT_THAT(explain(f, x), HasSubstr("writes: input 0"));
  EXPECT_THAT(x, Holds({1, 2}));
}

}  // namespace
}  // namespace plait::test
