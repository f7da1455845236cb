#include "compiler/compile.h"

#include "compiler/cost.h"
#include "compiler/fit.h"
#include "compiler/legalize.h"
#include "compiler/lower.h"
#include "compiler/regions/form_regions.h"
#include "core/axes.h"
#include "transforms/control_flow.h"

namespace plait::compiler {

ir::Graph ready_to_lower(const ir::Graph& graph, const Options& options) {
  const ir::Graph legal = legalize(graph, options.machine);
  return options.specialize ? form_regions(legal, options.machine) : legal;
}

Plan compile(const ir::Graph& graph, const std::vector<Shape>& strides, const Options& options,
             const std::vector<Ints>& result_strides) {
  const ir::Graph legal = ready_to_lower(graph, options);
  PlanBuilder builder(options);
  int64_t port = 0;
  std::vector<View> arguments;
  for (const ir::Value& parameter : legal.parameters()) {
    const View layout{.dtype = parameter.dtype(), .shape = parameter.shape(), .strides = strides[port]};
    arguments.push_back(builder.port(port++, layout));
  }
  std::vector<Target> results;
  for (const ir::Value& result : legal.results()) {
    View layout = View::row_major(result.dtype(), result.shape());
    if (!result_strides.empty() && !result_strides[results.size()].empty())
      layout.strides = to_shape(result_strides[results.size()]);
    results.push_back({builder.port(port++, layout, numel(result.shape()) * itemsize(result.dtype()))});
  }
  lower(legal, arguments, results, builder);
  return std::move(builder).finish();
}

double unfused_cycles(const ir::Graph& graph, const Machine& machine) {
  const ir::Graph legal = legalize(graph, machine);
  double cycles = 0;
  for (const ir::Node* node : legal.nodes()) {
    if (ir::is_control_flow(*node)) cycles += cost::runs(*node) * unfused_cycles(*(*node)[ir::attr::body], machine);
    if (is_view(*node) || node->inputs().empty()) continue;
    // A result is written once, and read about twice.
    const double traffic = 3 * cost::bytes(node->types()[0]);
    cycles += cost::kStep + cost::node(*node, machine) + traffic * cost::byte(traffic, machine);
  }
  return cycles;
}

Plan compile_copy(const Array& target, const Array& source, const Options& options) {
  PlanBuilder builder(options);
  auto port = [&](int64_t number, const Array& array) {
    return builder.port(number,
                        {.dtype = array.dtype, .shape = to_shape(array.shape), .strides = to_shape(array.strides)});
  };
  builder.copy({port(1, target)}, port(0, source));
  return fit(std::move(builder).finish(), {});
}

}  // namespace plait::compiler
