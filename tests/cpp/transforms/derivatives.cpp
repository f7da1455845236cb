#include "transforms/numerics.h"

namespace plait::ir::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;
using ::testing::ThrowsMessage;

Value through_host(const Value& x, int* calls = nullptr) {
  auto function = std::make_shared<HostFunction>();
  function->results = {x.type()};
  function->run = [calls](const std::vector<Array>& in, const std::vector<Array>& out) {
    std::copy_n(in[0].as<double>(), in[0].numel(), out[0].as<double>());
    if (calls != nullptr) ++*calls;
  };
  return host_call(function, {x})[0];
}

TEST(Derivatives, HoldForElementwiseOperations) {
  expect_transforms_hold([](const Value& x) { return sin(x) * exp(x) / (2 + tanh(x)) - atan2(x, x * x + 1); }, {4});
}

TEST(Derivatives, HoldForMovement) {
  expect_transforms_hold(
      [](const Value& x) {
        const Value padded = pad(transpose(x, {1, 0}), {1, 0}, {0, 1}, 0.5);
        return sin(concat({reshape(padded, {4, 3}), flip(x * x, {1})}, 0));
      },
      {2, 3});
}

TEST(Derivatives, HoldForReductionsAndProducts) {
  expect_transforms_hold(
      [](const Value& x) {
        const Value gram = contract(x, {0, 1}, sin(x), {2, 1}, {0, 2});
        return reduce(gram, {0}, Combiner::mul) + reduce(x, {1}, Combiner::max) * total(cumulate(x, 1, Combiner::mul));
      },
      {2, 3});
}

TEST(Derivatives, HoldForIndexing) {
  const Value index = convert(data({2, 0, 2}), int64);
  expect_transforms_hold(
      [&](const Value& x) { return sin(scatter(x, index, exp(gather(x, flip(index, {0}), 0)), 0, Combiner::add)); },
      {4, 2});
}

TEST(Derivatives, NestedVariablesStayApart) {
  const Map f = [](const Value& a) { return a * gradient([&](const Value& b) { return a * b * b; })(a); };
  EXPECT_THAT(numbers_of(gradient(f)(data({3}))), ElementsAre(54));
}

TEST(Derivatives, AnUnusedInputGetsZeros) {
  const Value x = variable(data({1, 2}));
  const Value y = variable(data({3}));
  EXPECT_THAT(numbers_of(vjp({x, y}, {sin(y), x}, {data({1}), {}})[0]), ElementsAre(0, 0));
  EXPECT_THAT(numbers_of(jvp({x, y}, {data({1, 1}), {}}, {sin(y)})[0]), ElementsAre(0));
}

TEST(Derivatives, ADiscardedBranchLeaksNoNan) {
  const Map f = [](const Value& x) { return where(x > 0, sqrt(x), x * 3); };
  const Value x = data({-1, 0, 4});
  EXPECT_THAT(numbers_of(gradient(f)(x)), ElementsAre(3, 3, 0.25));
  EXPECT_THAT(numbers_of(along(f, data({1, 1, 1}))(x)), ElementsAre(3, 3, 0.25));
  EXPECT_THAT(numbers_of(gradient(gradient(f))(x)), ElementsAre(0, 0, -1.0 / 32));
  EXPECT_THAT(numbers_of(gradient([](const Value& at) { return row(sqrt(at), 2); })(x)), ElementsAre(0, 0, 0.25));
}

TEST(Derivatives, AComputedZeroDoesNotCancelNan) {
  EXPECT_THAT(numbers_of(gradient([](const Value& x) { return pow(sqrt(x), 2); })(data({0}))), ElementsAre(IsNan()));
}

TEST(Derivatives, ComplexGradientsFollowPyTorch) {
  const Value z = variable(complex(data({1}), data({2})));
  const Value of_magnitude = vjp({z}, {real(z * conj(z))}, {data({1})})[0];
  EXPECT_THAT(numbers_of(concat({real(of_magnitude), imag(of_magnitude)}, 0)), ElementsAre(2, 4));
  const Value of_square = vjp({z}, {z * z}, {complex(data({0}), 1)})[0];  // i conj(2z)
  EXPECT_THAT(numbers_of(concat({real(of_square), imag(of_square)}, 0)), ElementsAre(4, 2));
}

TEST(Derivatives, IntegersCarryNone) {
  const Map f = [](const Value& x) { return x * convert(convert(x, int64), float64); };
  EXPECT_THAT(numbers_of(gradient(f)(data({2.5}))), ElementsAre(2));
}

TEST(Derivatives, ARuleIsNeededOnlyWhereADerivativePasses) {
  EffectScope scope;
  const Value detached = gradient([](const Value& x) { return x * detach(through_host(x)); })(data({3}));
  EXPECT_THAT(numbers_of(detached, scope.take()), ElementsAre(3));
  EXPECT_THROW(gradient([](const Value& x) { return through_host(x); })(data({3})), NotImplementedError);
}

TEST(Derivatives, RejectSeedsOfTheWrongType) {
  const Value x = variable(data({1, 2}));
  EXPECT_THROW(jvp({x}, {data({1})}, {x}), ShapeError);
  EXPECT_THROW(vjp({x}, {x}, {convert(x, float32)}), TypeError);
  EXPECT_THROW(vjp({x}, {x}, {}), ValueError);
}

TEST(Derivatives, TakeAGraphOfAnyDepth) {
  constexpr int kDepth = 30000;
  const Map f = [](Value x) {
    for (int i = 0; i < kDepth; ++i) x = -x;
    return x;
  };
  EXPECT_LT(nodes_behind({mapped(gradient(f))(data({1, 2}))}).size(), kDepth + 10);
}

TEST(Batch, LeavesSharedValuesAlone) {
  const Value shared = sin(data({1, 2}));
  const Value example = parameter({float64, {2}});
  const Batched result = batch({example}, {random_data({3, 2})}, 3, {shared, shared * example}, {});
  EXPECT_EQ(result.values[0], shared);
  EXPECT_THAT(result.batched, ElementsAre(false, true));
  EXPECT_EQ(result.values[1].shape(), Shape({3, 2}));
}

TEST(Batch, Nests) {
  const Map f = [](const Value& x) { return sin(x) * total(x); };
  const Value xs = random_data({2, 3, 4});
  EXPECT_THAT(numbers_of(mapped(mapped(f))(xs)), is_near(numbers_of(looped(looped(f))(xs))));
}

TEST(Batch, TakesNoExamples) {
  EXPECT_THAT(numbers_of(mapped(gradient([](const Value& x) { return sin(x); }))(data({}, {0, 2}))), ElementsAre());
}

TEST(Batch, KeepsEffectsInOrder) {
  EffectScope scope;
  const Value y = mapped([](const Value& x) {
    check(x > 0, Failure::value, "{} is not positive", {x});
    check(data({1}) < 0, Failure::index, "a later check, which all examples share");
    return x;
  })(data({1, -2, -3}));
  EXPECT_THAT([&] { numbers_of(y, scope.effects()); }, ThrowsMessage<ValueError>(HasSubstr("-2")));
}

TEST(Batch, CallsTheHostOnceForEachExampleAndOnceForWhatIsShared) {
  EffectScope scope;
  int own = 0;
  int shared = 0;
  const Value y = mapped([&](const Value& x) {
    const Value first = through_host(x, &own);
    return first * through_host(data({10}, {}), &shared);
  })(data({1, 2, 3}));
  EXPECT_THAT(numbers_of(y, scope.effects()), ElementsAre(10, 20, 30));
  EXPECT_EQ(own, 3);
  EXPECT_EQ(shared, 1);
}

}  // namespace
}  // namespace plait::ir::testing
