#pragma once

#include <random>

#include "compiler/compile.h"
#include "compiler/fit.h"
#include "core/pool.h"
#include "cpu/jit/target.h"
#include "cpu/runtime/executable.h"
#include "primitives/builder.h"

namespace plait::testing {

using Random = std::mt19937_64;

inline int64_t between(Random& random, int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random() % (high - low + 1));
}

inline std::byte* element(const Array& array, int64_t address) {
  return array.data.get() + address * itemsize(array.dtype);
}

/// Numbers in (-1, 1), or small integers.
inline Array random_array(Random& random, const ir::Type& type) {
  Array array = Array::allocate(type.dtype, to_ints(type.shape));
  std::uniform_real_distribution<double> uniform(-1, 1);
  for (int64_t i = 0; i < array.numel(); ++i) {
    const Scalar number = is_inexact(type.dtype) ? Scalar(uniform(random)) : Scalar(between(random, 0, 3));
    number.store(element(array, i), type.dtype);
  }
  return array;
}

/// Of a row-major array.
inline std::vector<double> numbers(const Array& array) {
  std::vector<double> all(array.numel());
  for (int64_t i = 0; i < array.numel(); ++i) all[i] = Scalar::load(element(array, i), array.dtype).to_double();
  return all;
}

inline compiler::Plan unfitted_plan(const ir::Graph& graph, const compiler::Options& options) {
  std::vector<Shape> strides;
  for (const ir::Value& parameter : graph.parameters())
    strides.push_back(compiler::View::row_major(parameter.dtype(), parameter.shape()).strides);
  return compiler::compile(graph, strides, options);
}

inline compiler::Plan plan_for(const ir::Graph& graph, const compiler::Options& options) {
  return compiler::fit(unfitted_plan(graph, options), {});
}

inline compiler::Options specialized(int64_t cores, int64_t cache_bytes = 1 << 20) {
  compiler::Options options{cpu::target().machine, true};
  options.machine.cores = cores;
  options.machine.cache_bytes = cache_bytes;
  return options;
}

inline std::vector<Array> run(const compiler::Plan& plan, const ir::Graph& graph, const std::vector<Array>& arguments) {
  cpu::KernelBatch kernels;
  const cpu::Executable executable(plan, kernels);
  kernels.compile(/*reusable=*/true);
  const std::shared_ptr<std::byte> workspace = allocate_buffer(plan.workspace_bytes);
  std::vector<cpu::Address> bases = {0, cpu::address_of(workspace.get())};
  for (const Array& argument : arguments) bases.push_back(cpu::address_of(argument.data.get()));
  std::vector<Array> results;
  for (const ir::Value& result : graph.results()) {
    results.push_back(Array::allocate(result.dtype(), to_ints(result.shape())));
    bases.push_back(cpu::address_of(results.back().data.get()));
  }
  executable.run(bases.data());
  return results;
}

/// How many of the plan's steps are tiles, with or without lanes.
inline int count_tiles(const compiler::Plan& plan, bool in_lanes) {
  int count = 0;
  for (const compiler::Step& step : plan.steps) {
    const auto* tiles = std::get_if<compiler::Tiles>(&step);
    count += static_cast<int>(tiles != nullptr && tiles->in_lanes == in_lanes);
  }
  return count;
}

}  // namespace plait::testing
