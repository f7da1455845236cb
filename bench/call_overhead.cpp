// What one call costs from C++, where the work itself is next to nothing.

#include <benchmark/benchmark.h>
#include <plait/plait.h>

namespace {

using namespace plait;

Tensor rosenbrock(const Tensor& x) {
  Tensor head = slice(x, 0, 0, -1);
  return sum(100 * square(slice(x, 0, 1) - square(head)) + square(1 - head));
}

void compiled_gradient(benchmark::State& state) {
  auto gradient = compile(grad(rosenbrock));
  Tensor x = linspace(-1, 1, 16, float64);
  gradient(x);
  for (auto _ : state) benchmark::DoNotOptimize(gradient(x));
}
BENCHMARK(compiled_gradient);

void uncompiled_gradient(benchmark::State& state) {
  Tensor x = linspace(-1, 1, 16, float64);
  for (auto _ : state) benchmark::DoNotOptimize(grad(rosenbrock)(x));
}
BENCHMARK(uncompiled_gradient);

/// `call` takes a 4 by 4 matrix and four indices into it.
template <typename Call>
void eager(benchmark::State& state, const Call& call) {
  const Tensor x = reshape(linspace(-1, 1, 16), {4, 4});
  const Tensor index = arange(4);
  for (auto _ : state) benchmark::DoNotOptimize(call(x, index));
}
using Input = const Tensor&;
BENCHMARK_CAPTURE(eager, add, [](Input x, Input) { return x + x; });
BENCHMARK_CAPTURE(eager, times_a_number, [](Input x, Input) { return x * 2.5; });
BENCHMARK_CAPTURE(eager, clamp, [](Input x, Input) { return clamp(x, 0, 1); });
BENCHMARK_CAPTURE(eager, sum, [](Input x, Input) { return sum(x, 1); });
BENCHMARK_CAPTURE(eager, argmax, [](Input x, Input) { return argmax(x, 1); });
BENCHMARK_CAPTURE(eager, topk, [](Input x, Input) { return topk(x, 2); });
BENCHMARK_CAPTURE(eager, matmul, [](Input x, Input) { return matmul(x, x); });
BENCHMARK_CAPTURE(eager, cat, [](Input x, Input) { return cat({x, x}); });
BENCHMARK_CAPTURE(eager, transpose, [](Input x, Input) { return transpose(x, 0, 1); });
BENCHMARK_CAPTURE(eager, index_select, [](Input x, Input index) { return index_select(x, 0, index); });
BENCHMARK_CAPTURE(eager, layer_norm, [](Input x, Input) { return layer_norm(x, {4}); });
BENCHMARK_CAPTURE(eager, cross_entropy, [](Input x, Input index) { return cross_entropy(x, index); });
BENCHMARK_CAPTURE(eager, zeros, [](Input x, Input) { return zeros(x.shape()); });
BENCHMARK_CAPTURE(eager, randn, [](Input x, Input) { return randn(x.shape()); });
BENCHMARK_CAPTURE(eager, add_in_place, [](Input x, Input) { return x += x; });
BENCHMARK_CAPTURE(eager, to, [](Input x, Input) { return to(x, float64); });
BENCHMARK_CAPTURE(eager, index, [](Input x, Input rows) { return index(x, {rows}); });
BENCHMARK_CAPTURE(eager, set_a_row, [](Input x, Input) { return index_put_(x, {1}, 0); });
BENCHMARK_CAPTURE(eager, pad, [](Input x, Input) { return pad(x, {1, 1}); });
BENCHMARK_CAPTURE(eager, einsum, [](Input x, Input) { return einsum("ij,kj", {x, x}); });
BENCHMARK_CAPTURE(eager, flip, [](Input x, Input) { return flip(x, {1}); });

}  // namespace
