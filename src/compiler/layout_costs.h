#pragma once

#include "compiler/machine.h"
#include "compiler/view.h"
#include "ir/graph.h"

namespace plait::compiler {

/// For each axis of a value: the cycles per element that its readers, and theirs, lose if it is the innermost in
/// memory.
using AxisCosts = std::vector<double>;

/// Of a value that has to end up in `target`.
AxisCosts costs_of_reaching(const View& target);

/// Looks ahead from every value to the end of a graph. Whoever computes a value then picks the layout for which its own
/// cost and this one add up to least, which is how a chain of convolutions comes to run with its channels innermost.
class LayoutCosts {
 public:
  /// Without any preference.
  LayoutCosts() = default;
  LayoutCosts(const ir::Graph& graph, const std::vector<AxisCosts>& results, const Machine& machine);

  AxisCosts of(const ir::Value& value) const;
  /// The logical order of the value's axes, with the cheapest one moved to the end.
  Ints cheapest_order(const ir::Value& value) const;

 private:
  void add(const ir::Value& value, const AxisCosts& costs);
  void add_region(const ir::Node& node, const Machine& machine);

  ir::ValueMap<AxisCosts> sums_;
};

}  // namespace plait::compiler
