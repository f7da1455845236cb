#include <cmath>

#include "tensor_matchers.h"

namespace plait::test {
namespace {

using testing::Not;

constexpr int64_t kDraws = 20000;

Tensor noisy(const Tensor& x) { return x * randn(x.shape(), float64); }

/// Expects a sample mean within five standard errors.
void expect_mean(const Tensor& draws, double expected, double deviation) {
  EXPECT_NEAR(mean(to(draws, float64)).item<double>(), expected, 5 * deviation / std::sqrt(kDraws));
}

TEST(Random, FollowsItsDistributions) {
  manual_seed(0);
  for (const DType dtype : {float32, float64}) {
    const Tensor normals = randn({kDraws}, dtype);
    expect_mean(normals, 0, 1);
    expect_mean(normals * normals, 1, std::sqrt(2));
    expect_mean(normals > 1, 0.158655, 0.37);
    expect_mean(uniform_(empty({kDraws}, dtype), 2, 4), 3, 0.58);
  }
  EXPECT_LT(max(to(rand({kDraws}, bfloat16), float32)).item<double>(), 1);
  expect_mean(exponential_(empty({kDraws}), 4), 0.25, 0.25);
  expect_mean(bernoulli(full({kDraws}, 0.3)), 0.3, 0.46);
  expect_mean(randint(-2, 3, {kDraws}) == 2, 0.2, 0.4);
  expect_mean(dropout(ones({kDraws}), 0.75), 1, 1.74);
  const Tensor kept_standard = alpha_dropout(randn({kDraws}), 0.2, true);
  expect_mean(kept_standard, 0, 1);
  expect_mean(kept_standard * kept_standard, 1, 1.5);
  EXPECT_THAT(std::get<0>(sort(randperm(50))), Equals(arange(50)));
}

TEST(Random, DrawsCategoriesByWeight) {
  manual_seed(1);
  const Tensor weights = doubles({0, 1, 0, 3, 0});
  const Tensor replaced = multinomial(weights, kDraws, true);
  expect_mean(replaced == 3, 0.75, 0.44);
  EXPECT_TRUE(all(replaced % 2 == 1).item<bool>());
  const Tensor pairs = multinomial(expand(weights, {kDraws, 5}), 2);
  expect_mean(mT(pairs)[0] == 3, 0.75, 0.44);
  EXPECT_TRUE(all(sum(pairs, 1) == 4).item<bool>());
}

TEST(Random, FollowsVmapsOption) {
  const Tensor x = ones({5, 3}, float64);
  EXPECT_THAT([&] { vmap(noisy)(x); }, Fails<TraceError>("randomness"));
  EXPECT_THAT([&] { jacfwd(noisy)(x); }, Fails<TraceError>("randomness"));
  const Tensor same = vmap(noisy, 0, 0, {.randomness = Randomness::same})(x);
  EXPECT_THAT(same[4], Equals(same[0]));

  manual_seed(2);
  const Tensor different = vmap(noisy, 0, 0, {.randomness = Randomness::different})(x);
  EXPECT_THAT(different[4], Not(Equals(different[0])));
  manual_seed(2);
  EXPECT_THAT(compile(vmap(noisy, 0, 0, {.chunk_size = 2, .randomness = Randomness::different}))(x), Equals(different));

  const auto noisy_sum = [](const Tensor& t) { return noisy(sum(t)); };
  const Tensor columns = jacfwd(noisy_sum, NoAux(), {.randomness = Randomness::different})(x[0]);
  EXPECT_THAT(columns[0], Not(Equals(columns[1])));
}

TEST(Random, DrawsOnceForValueAndGradientAndAfreshOnEachCall) {
  const auto f = compile(grad_and_value(noisy));
  const auto [gradient, value] = f(doubles(2));
  EXPECT_THAT(value, Equals(2 * gradient));
  EXPECT_THAT(std::get<0>(f(doubles(2))), Not(Equals(gradient)));
}

TEST(Random, RejectsBadArguments) {
  EXPECT_THAT([] { rand({-1}); }, Fails<ShapeError>("rand: "));
  EXPECT_THAT([] { randn({1}, int64); }, Fails<TypeError>("int64"));
  EXPECT_THAT([] { randint(3, 3, {1}); }, Fails<ValueError>("low < high"));
  EXPECT_THAT([] { randint(0, 300, {1}, uint8); }, Fails<ValueError>("does not fit"));
  EXPECT_THAT([] { bernoulli(doubles({0.5, 2})); }, Fails<ValueError>("but got 2"));
  EXPECT_THAT([] { dropout(ones({1}), 1.5); }, Fails<ValueError>("1.5"));
  EXPECT_THAT([] { multinomial(doubles({1, -1}), 1); }, Fails<ValueError>("-1"));
  EXPECT_THAT([] { multinomial(doubles({1, 1}), 3); }, Fails<ValueError>("without replacement"));
}

}  // namespace
}  // namespace plait::test
