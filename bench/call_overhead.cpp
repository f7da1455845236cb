// What one call costs from C++, where the work itself is next to nothing.

#include <benchmark/benchmark.h>
#include <plait/plait.h>

namespace {

using plait::Tensor;

Tensor sixteen_numbers() { return plait::linspace(-1, 1, 16, plait::float64); }

Tensor rosenbrock(const Tensor& x) {
  Tensor head = slice(x, 0, 0, -1);
  return sum(100 * square(slice(x, 0, 1) - square(head)) + square(1 - head));
}

void compiled_gradient(benchmark::State& state) {
  auto gradient = plait::compile(plait::grad(rosenbrock));
  Tensor x = sixteen_numbers();
  gradient(x);
  for (auto _ : state) benchmark::DoNotOptimize(gradient(x));
}
BENCHMARK(compiled_gradient);

void eager_addition(benchmark::State& state) {
  Tensor x = sixteen_numbers();
  add(x, x);
  for (auto _ : state) benchmark::DoNotOptimize(add(x, x));
}
BENCHMARK(eager_addition);

}  // namespace
