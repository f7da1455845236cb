#pragma once

#include <gtest/gtest.h>

#include "compiler/harness.h"
#include "cpu/program.h"
#include "rewrite/optimize.h"
#include "transforms/batch.h"
#include "transforms/derivatives.h"

namespace plait::testing {

/// Runs `graph` node by node, as it is.
inline std::vector<Array> interpret(const ir::Graph& graph, const std::vector<Array>& arguments) {
  return cpu::Program(graph.parameters(), graph.results(), graph.effects(), cpu::Fusion::never).run(arguments);
}

inline ir::Graph optimized(const ir::Graph& graph, rewrite::Shortcuts shortcuts = rewrite::Shortcuts::sums) {
  const auto fold = [](const ir::Values& values) { return cpu::evaluate(values, {}, cpu::Fusion::never); };
  ir::Graph result = rewrite::optimize(graph, fold, shortcuts);
  ir::verify(result);
  return result;
}

/// `function` of each entry along the leading axis of `batch`.
inline ir::Values mapped(const ir::Value& batch, const std::function<ir::Values(const ir::Value&)>& function) {
  const ir::Value example = ir::parameter({batch.dtype(), omit(batch.shape(), {0})});
  const Size count = batch.shape()[0];
  auto [values, batched] = ir::batch({example}, {batch}, count, function(example), {});
  for (size_t i = 0; i < values.size(); ++i) {
    if (!batched[i]) values[i] = ir::broadcast_to(values[i], join({count}, values[i].shape()));
  }
  return values;
}

inline ir::Value total(const ir::Value& x) { return ir::sum(x, range(x.rank())); }

inline ir::Values gradients(const ir::Value& y, const ir::Values& inputs) {
  return ir::vjp(inputs, {y}, {ir::literal(1, y.dtype())});
}

/// The derivatives of `y` by each element of the vector `x`, along a leading axis.
inline ir::Value columns(const ir::Value& y, const ir::Value& x) {
  return mapped(ir::delta(x.shape()[0], x.dtype()),
                [&](const ir::Value& unit) { return ir::jvp({x}, {unit}, {y}); })[0];
}

}  // namespace plait::testing
