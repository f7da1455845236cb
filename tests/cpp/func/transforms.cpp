#include <cmath>

#include "tensor_matchers.h"

namespace plait::test {
namespace {

struct Line {
  Tensor slope;
  Tensor intercept;
  int power = 1;
  auto tie() { return std::tie(slope, intercept, power); }
};

Tensor cubes(const Tensor& x) { return sum(x * x * x); }
Tensor times(const Tensor& a, const Tensor& b) { return a * b; }

TEST(Transforms, ComposeOnPlainLambdas) {
  auto f = [](const plait::Tensor& x) { return plait::sum(plait::sin(x) * x); };
  plait::Tensor xs = plait::reshape(plait::arange(6, plait::float64), {3, 2});
  std::vector<double> g = plait::compile(plait::vmap(plait::grad(f)))(xs).to_vector<double>();
  for (int i = 0; i < 6; ++i) EXPECT_NEAR(g[i], std::sin(i) + i * std::cos(i), 1e-12);
}

TEST(Trees, AreMappedSideBySide) {
  const std::vector<Line> lines{{doubles({1, 2}), doubles({3}), 5}};
  const std::vector<Line> squares = tree::map(lines, times, lines);
  EXPECT_THAT(squares[0].slope, Equals(doubles({1, 4})));
  EXPECT_THAT(squares[0].intercept, Equals(doubles({9})));
  EXPECT_EQ(squares[0].power, 5);
  EXPECT_THAT([&] { tree::map(lines, times, std::vector<Line>()); }, Fails<ValueError>("tree::map"));
}

TEST(Vmap, MovesTheBatchDimension) {
  const Tensor matrix = doubles({{1, 2, 3}, {4, 5, 6}});
  EXPECT_THAT(vmap(times, {-1, none})(matrix, doubles({1, 10})), Equals(doubles({{1, 40}, {2, 50}, {3, 60}})));
  EXPECT_THAT(vmap(times, 0, 1, {.chunk_size = 1})(matrix, matrix), Equals(mT(matrix * matrix)));
}

TEST(Vmap, TakesATreeOfDimensions) {
  const auto at = [](const Line& line, const Tensor& x) {
    return std::make_pair(line.slope * pow(x, line.power) + line.intercept, x);
  };
  const auto [heights, shared] =
      vmap(at, {{0, none, none}, none}, {0, none})(Line{doubles({1, 2}), doubles(10), 2}, doubles(3));
  EXPECT_THAT(heights, Holds({19, 28}));
  EXPECT_THAT(shared, Equals(doubles(3)));
}

TEST(Vmap, CapturesTheExamplesOfAnOuterOne) {
  const Tensor x = doubles({1, 2});
  const auto row = [&](const Tensor& a) { return vmap([&](const Tensor& b) { return 10 * a + b; })(x); };
  EXPECT_THAT(vmap(row)(x), Holds({11, 12, 21, 22}));
}

TEST(Vmap, RejectsBadInput) {
  const Tensor two = doubles({1, 2});
  EXPECT_THAT([&] { vmap(times)(two, doubles({1, 2, 3})); }, Fails<ValueError>("sizes [2, 3]"));
  EXPECT_THAT([&] { vmap(times, {0, 0, 0})(two, two); }, Fails<ValueError>("3 entries where the tree has 2"));
  EXPECT_THAT([&] { vmap(times, 1)(two, two); }, Fails<ValueError>("in_dim 1 is out of range"));
  EXPECT_THAT([&] { vmap(times, none)(two, two); }, Fails<ValueError>("at least one input"));
  EXPECT_THAT([&] { vmap(times, 0, 2)(two, two); }, Fails<IndexError>("out_dim 2"));
  EXPECT_THAT([&] { vmap(times, 0, none)(two, two); }, Fails<ValueError>("differs by example"));
  EXPECT_THAT([&] { vmap(times, 0, 0, {.chunk_size = 0})(two, two); }, Fails<ValueError>("chunk_size"));
  EXPECT_THAT([&] { vmap([](const Tensor& x) { return x > 1 ? x : -x; })(two); }, Fails<TraceError>("where or cond"));
  EXPECT_THAT([&] { vmap([&](const Tensor& i) { return index(two, {i}); })(tensor({0, 5})); }, Fails<IndexError>("5"));
}

TEST(Grad, FollowsArgnumsAndTrees) {
  using Table = std::map<std::string, Tensor>;
  const auto f = [](const Table& table, double scale, const std::array<Tensor, 2>& pair) {
    return table.at("a") * pair[0] * scale + table.at("b") * table.at("b");
  };
  const auto [by_table, by_pair] =
      grad<0, 2>(f)(Table{{"a", doubles(2)}, {"b", doubles(3)}}, 10.0, std::array{doubles(5), doubles(7)});
  EXPECT_THAT(by_table.at("a"), Holds({50}));
  EXPECT_THAT(by_table.at("b"), Holds({6}));
  EXPECT_THAT(by_pair[0], Holds({20}));
  EXPECT_THAT(by_pair[1], Holds({0}));
}

TEST(Grad, PassesAuxiliaryResultsThrough) {
  const auto f = [](const Tensor& x) { return std::make_pair(cubes(x), Tensors{x + 1}); };
  const auto [gradient, rest] = grad_and_value(f, has_aux)(doubles({1, 2}));
  EXPECT_THAT(gradient, Holds({3, 12}));
  EXPECT_THAT(std::get<0>(rest), Holds({9}));
  EXPECT_THAT(std::get<1>(rest)[0], Holds({2, 3}));
  EXPECT_THAT(std::get<1>(grad(f, has_aux)(doubles({1, 2})))[0], Holds({2, 3}));
}

TEST(Grad, KeepsNestedVariablesApart) {
  const auto outer = [](const Tensor& a) { return a * grad([&](const Tensor& b) { return a * b * b; })(a); };
  EXPECT_THAT(grad(outer)(doubles(3)), Holds({54}));
  const Tensor x = doubles(3);
  EXPECT_THAT(grad(times)(x, x), Holds({3}));
}

TEST(Grad, FollowsBranchesOnValues) {
  const auto f = [](Tensor x) {
    while (x < 100) x = x * 3;
    return x;
  };
  EXPECT_THAT(grad(f)(doubles(2)), Holds({81}));
  EXPECT_THAT(grad(f)(doubles(50)), Holds({3}));
}

TEST(Grad, OfAnIntegerIsZero) {
  EXPECT_THAT(grad([](const Tensor& x) { return argmax(x); })(doubles({1, 2})), Holds({0, 0}));
}

TEST(Grad, RejectsBadInput) {
  EXPECT_THAT([] { grad(times)(doubles({1, 2}), 1); },
              Fails<ShapeError>("grad: expected the function to return a scalar"));
  EXPECT_THAT([] { grad(cubes)(tensor({1, 2})); }, Fails<ValueError>("input 0 has dtype int64"));
  EXPECT_THAT([] { grad([](const Tensor& x) { return to(x, complex128); })(doubles(1)); },
              Fails<TypeError>("complex128"));
  EXPECT_THAT([] { jvp(cubes, doubles({1, 2}), doubles({1})); }, Fails<ShapeError>("tangent 0 to have shape [2]"));
  const auto first = [](const Tensors& xs) { return xs[0]; };
  EXPECT_THAT([&] { jvp(first, Tensors{doubles(1)}, Tensors{}); }, Fails<ValueError>("tree differs"));
}

TEST(LinearMaps, OutliveChangesToTheirInputs) {
  const Tensor a = doubles({1, 2});
  const Tensor b = doubles({3, 4});
  const auto [product, pull_back] = vjp(times, a, b);
  const auto [again, push_forward] = linearize(times, a, b);
  zero_(a);
  EXPECT_THAT(product, Equals(again));
  EXPECT_THAT(std::get<1>(pull_back(doubles({1, 10}))), Holds({1, 20}));
  EXPECT_THAT(push_forward(doubles({1, 0}), doubles({0, 1})), Holds({3, 2}));
  EXPECT_THAT(std::get<0>(vmap(pull_back)(eye(2, 2, float64))), Holds({3, 0, 0, 4}));
}

TEST(Jvp, TakesSeveralArgumentsAsATuple) {
  const auto [value, tangent] = jvp(times, std::tuple(doubles(2), doubles(3)), {doubles(1), doubles(10)});
  EXPECT_THAT(value, Holds({6}));
  EXPECT_THAT(tangent, Holds({23}));
}

TEST(Jacobians, AgreeInBothModes) {
  const auto f = [](const Line& line) { return Tensors{outer(line.slope, line.intercept), sum(line.slope)}; };
  const Line line{doubles({1, 2}), doubles({3, 4, 5})};
  const std::vector<Line> reverse = jacrev(f, NoAux(), 4)(line);
  const std::vector<Line> forward = jacfwd(f)(line);
  EXPECT_THAT(reverse[0].slope, Equals(doubles({{{3, 0}, {4, 0}, {5, 0}}, {{0, 3}, {0, 4}, {0, 5}}})));
  EXPECT_THAT(reverse[1].intercept, Holds({0, 0, 0}));
  for (size_t i = 0; i < 4; ++i) EXPECT_THAT(tree::leaves(forward)[i], Equals(tree::leaves(reverse)[i]));
}

TEST(Hessian, HasABlockForEachPairAndTheLaplacianAsItsTrace) {
  const auto f = [](const Line& line) { return cubes(line.slope) * line.intercept * line.intercept; };
  const Line line{doubles({1, 2}), doubles(3)};
  const auto blocks = hessian(f)(line);
  EXPECT_THAT(std::get<0>(blocks).slope, Holds({54, 0, 0, 108}));
  EXPECT_THAT(std::get<1>(blocks).slope, Holds({18, 72}));
  EXPECT_THAT(std::get<1>(blocks).intercept, Holds({18}));
  EXPECT_THAT(laplacian(f)(line), Holds({180}));
}

TEST(Escapes, KeepTheirValuesUnlessBatched) {
  const Tensor x = doubles({1, 2});
  Tensor stash;
  const auto f = [&](const Tensor& t) { return sum(stash = t * t); };
  grad(f)(x);
  x += 1;
  EXPECT_THAT(stash, Holds({1, 4}));
  vmap(f)(x);
  EXPECT_THAT([&] { stash + 1; }, Fails<TraceError>("vmap"));
}

}  // namespace
}  // namespace plait::test
