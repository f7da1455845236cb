#include <cstdio>
#include <fstream>
#include <sstream>

#include <gmock/gmock.h>

#include "plait/plait.h"

namespace plait {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Shapes, EvalShapeKeepsSymbols) {
  const auto loss = [](const Tensor& x) { return sum(sin(matmul(x, x))); };
  const Tensor grads = eval_shape(vmap(grad(loss)), meta({Size::symbol("n"), 100'000, 100'000}, float64));
  EXPECT_TRUE(is_meta(grads));
  EXPECT_EQ(to_string(grads), "tensor(meta f64[n,100000,100000])");
  EXPECT_THROW(eval_shape(loss, meta({2, 3})), ShapeError);
}

TEST(Shapes, SymbolicNumbersNeedNoGuard) {
  int traces = 0;
  const auto f = compile([&](const Tensor& x) {
    ++traces;
    const SymbolicFloat n(x.size(0));
    return where(n > 2, sum(x) * Tensor(1 / (n * n)), sum(x));
  });
  std::vector<float> results;
  for (const int64_t n : {1, 2, 4, 8, 0}) results.push_back(f(ones({n})).item<float>());
  EXPECT_THAT(results, ElementsAre(1, 2, 0.25, 0.125, 0));
  EXPECT_EQ(traces, 2);
}

TEST(Shapes, RangesSettleBranchesAndBindCalls) {
  const auto f = [](const Tensor& x) { return x.size(0) > 1 && x.size(0) < 6 ? x + 1 : x; };
  const DynamicShapes rows{{{0, Symbol("n", 2, 9)}}};
  EXPECT_THAT(explain(rows, f, ones({3})), HasSubstr("symbol: 2 <= n <= 9, now 3\nguard: n < 6"));
  const auto compiled = compile(f, rows);
  EXPECT_EQ(compiled(ones({3}))[0].item<float>(), 2);
  EXPECT_THROW(compiled(ones({1})), ShapeError);
}

TEST(Shapes, DimensionsAndSizesMayFollowFromASymbol) {
  const auto f = [](const Tensor& pairs, const Tensor& edges) {
    const Tensor line = reshape(sum(reshape(pairs, {-1, 2}), 1) + slice(edges, 0, 1), {1, 1, -1});
    return interpolate(line, std::nullopt, {{1 + 1.5 / SymbolicFloat(line.size(2))}});
  };
  const Symbol n("n", 1, 99);
  const DynamicShapes shapes{{{0, 2 * n}}, {{0, n + 1}}};
  EXPECT_THAT(trace(shapes, f, ones({6}), ones({4})), AllOf(HasSubstr("f32[2*n]"), HasSubstr("floor(n*(1+(1.5/n)))")));
  const auto compiled = compile(f, shapes);
  EXPECT_THAT(compiled(ones({6}), ones({4})).to_vector<float>(), ElementsAre(3, 3, 3, 3));
  EXPECT_THAT(compiled(ones({2}), ones({2})).to_vector<float>(), ElementsAre(3, 3));
  EXPECT_THROW(compiled(ones({5}), ones({3})), ShapeError);
}

TEST(Onnx, NamesTheLeavesOfTrees) {
  using Layer = std::map<std::string, Tensor>;
  const auto loss = [](const Layer& layer, const Tensor& x) { return sum(tanh(matmul(x, layer.at("weight")))); };
  const std::tuple args(Layer{{"weight", ones({3, 2})}}, ones({4, 3}));
  const std::string path = testing::TempDir() + "plait_leaves.onnx";
  export_onnx(grad(loss), args, path, {{}, {{0, "batch"}}});
  std::stringstream bytes;
  bytes << std::ifstream(path).rdbuf();
  std::remove(path.c_str());
  EXPECT_THAT(bytes.str(), AllOf(HasSubstr("input.0.weight"), HasSubstr("input.1"), HasSubstr("output.weight"),
                                 HasSubstr("batch"), HasSubstr("Tanh")));

  const auto branching = [](const Tensor& x) { return x.size(0) > 2 ? x : -x; };
  EXPECT_THAT([&] { export_onnx(branching, std::tuple(ones({4})), path, {{{0, "n"}}}); },
              ThrowsMessage<TraceError>(HasSubstr("only if 2 < n")));
  EXPECT_FALSE(std::ifstream(path).is_open());
}

}  // namespace
}  // namespace plait
