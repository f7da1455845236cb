#include "cpu/program/blueprint.h"

#include <cstring>

#include "compiler/compile.h"
#include "compiler/fit.h"
#include "core/axes.h"
#include "core/require.h"
#include "core/size_expression.h"
#include "cpu/jit/target.h"
#include "cpu/program.h"
#include "primitives/constants.h"
#include "rewrite/optimize.h"
#include "rewrite/settle_sizes.h"
#include "transforms/control_flow.h"

namespace plait::cpu {
namespace {

/// A plan serves sizes from so many times smaller to so many times larger than those it was tuned to. Beyond that,
/// other contraction orders, tiles and layouts are likely to win.
constexpr int64_t kReachDown = 64;
constexpr int64_t kReachUp = 8;

/// A narrow range also lets the rewrites prove more, above all that a sum has terms. An empty tensor leaves nothing to
/// tune to, and gets a plan of its own.
Bindings narrowed(const Bindings& bindings) {
  Bindings symbols;
  for (const auto& [symbol, size] : bindings) {
    if (size <= 0) return {};
    const Interval range = bounds_of(symbol);
    const Size low = max(ceil_div(size, kReachDown), static_cast<int64_t>(range.low));
    const auto high = static_cast<int64_t>(std::min(range.high, Interval::Bound{size.value()} * kReachUp));
    symbols.emplace_back(symbol, Size::symbol(to_string(symbol), low.value(), high));
  }
  return symbols;
}

ir::Value constant_of(const Leaf& leaf, DType dtype) {
  if (leaf.array == nullptr || leaf.array->shape.empty()) return ir::literal(Scalar::load(leaf.data(), dtype), dtype);
  Array snapshot = Array::allocate(dtype, leaf.array->shape);
  std::memcpy(snapshot.data.get(), leaf.data(), leaf.foldable().size());
  return ir::capture(std::move(snapshot));
}

ir::Graph rewritten(const ir::Graph& graph, rewrite::Shortcuts shortcuts) {
  auto fold = [](const ir::Values& values) { return evaluate(values, {}, Fusion::never); };
  auto each = [&](const ir::Graph& body, int64_t steps) { return rewrite::optimize(body, fold, shortcuts, steps); };
  return ir::hoist_products(ir::rewrite_bodies(each(graph, 1), each));
}

}  // namespace

bool LeafUse::allows(const std::vector<Leaf>& leaves) const {
  return std::ranges::all_of(folded, [&](const auto& each) { return leaves[each.first].foldable() == each.second; });
}

Blueprint Blueprint::generic(const ir::Graph& structure, const Inputs& inputs) {
  return {structure, inputs, ir::Flags(inputs.leaves.size(), false), std::nullopt};
}

Blueprint Blueprint::optimized(const ir::Graph& structure, const Inputs& inputs, const ir::Flags& folded,
                               rewrite::Shortcuts shortcuts) {
  return {structure, inputs, folded, shortcuts};
}

Blueprint::Blueprint(const ir::Graph& structure, const Inputs& inputs, const ir::Flags& folded,
                     std::optional<rewrite::Shortcuts> shortcuts)
    : narrowed_(shortcuts ? narrowed(inputs.bindings) : Bindings{}),
      graph_(structure),
      optimized_(shortcuts.has_value()) {
  if (is_symbolic()) {
    rewrite::SettledGraph settled = rewrite::settle_sizes(structure, inputs.bindings);
    graph_ = ir::substitute(settled.graph, narrowed_);
    guards_ = std::move(settled.equalities);
  } else if (!inputs.bindings.empty()) {
    graph_ = ir::substitute(structure, inputs.bindings);
  }
  for (size_t i = 0; i < inputs.arguments.size(); ++i) strides_.push_back(strides_of(i, inputs));

  GuardScope scope(bindings_for(inputs));
  for (const auto& [symbol, narrow] : narrowed_) {
    scope.add({symbol, Guard::Relation::greater_equal, static_cast<int64_t>(bounds_of(narrow).low)});
    scope.add({static_cast<int64_t>(bounds_of(narrow).high), Guard::Relation::greater_equal, symbol});
  }
  fold_leaves(inputs, folded);
  if (shortcuts) graph_ = rewritten(graph_, *shortcuts);
  result_strides_.resize(graph_.results().size());
  for (const Overwrite& overwrite : inputs.overwrites) {
    // A symbolic plan serves other runs, whatever their destinations are.
    if (is_symbolic() || inputs.destinations[overwrite.destination].is_contiguous()) continue;
    result_strides_[result_strides_.size() - inputs.destinations.size() + overwrite.destination] = overwrite.strides;
  }
  plan_ = compiler::compile(graph_, strides_, {target().machine, optimized_}, result_strides_);
  guards_ = join(std::move(guards_), scope.guards());
}

/// Where the shape is symbolic, a stride is taken to follow from the axes inside it if it does so now.
Shape Blueprint::strides_of(size_t argument, const Inputs& inputs) {
  const Array& array = inputs.arguments[argument];
  const Shape& shape = graph_.parameters()[argument].shape();
  Shape strides = to_shape(array.strides);
  if (!compiler::is_symbolic(shape)) return strides;
  if (array.is_contiguous()) return compiler::View::row_major(array.dtype, shape).strides;

  const Ints order = compiler::memory_order({&strides}, std::ssize(shape));
  Size dense = 1;
  int64_t dense_now = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    const int64_t stride = array.strides[*axis];
    if (stride == 0 || array.shape[*axis] == 1) continue;
    if (stride == dense_now) {
      strides[*axis] = dense;
    } else if (dense_now > 1) {
      strides[*axis] = Size::symbol(text("input{}.stride({})", argument, *axis), std::numeric_limits<int64_t>::min());
      free_strides_.push_back({strides[*axis], argument, *axis});
    }
    dense = strides[*axis] * shape[*axis];
    dense_now = stride * array.shape[*axis];
  }
  return strides;
}

Bindings Blueprint::bindings_for(const Inputs& inputs) const {
  Bindings bindings = inputs.bindings;
  for (const auto& [symbol, narrow] : narrowed_) bindings.emplace_back(narrow, substitute(symbol, inputs.bindings));
  for (const auto& [symbol, argument, axis] : free_strides_) {
    bindings.emplace_back(symbol, inputs.arguments[argument].strides[axis]);
  }
  return bindings;
}

void Blueprint::fold_leaves(const Inputs& inputs, const ir::Flags& folded) {
  ir::Values values = graph_.parameters();
  ir::Values parameters(values.begin(), values.begin() + std::ssize(inputs.arguments));
  for (int64_t i = 0; i < std::ssize(inputs.leaves); ++i) {
    const Leaf& leaf = inputs.leaves[i];
    ir::Value& value = values[inputs.arguments.size() + i];
    if (folded[i]) {
      leaves_.folded.emplace_back(i, leaf.foldable());
      value = constant_of(leaf, value.dtype());
    } else {
      leaves_.passed.push_back(i);
      parameters.push_back(value);
      strides_.push_back(leaf.array != nullptr ? to_shape(leaf.array->strides) : Shape{});
    }
  }
  if (leaves_.folded.empty()) return;
  ir::EffectScope scope;
  ir::Values results = ir::call(graph_, values);
  graph_ = {std::move(parameters), std::move(results), scope.take()};
}

bool Blueprint::serves(const Inputs& inputs) const {
  const Bindings bindings = bindings_for(inputs);
  if (!std::ranges::all_of(guards_, [&](const Guard& guard) { return guard.holds(bindings); })) return false;
  for (size_t i = 0; i < inputs.arguments.size(); ++i) {
    const Array& array = inputs.arguments[i];
    for (size_t axis = 0; axis < array.shape.size(); ++axis) {
      if (array.shape[axis] > 1 && substitute(strides_[i][axis], bindings) != array.strides[axis]) return false;
    }
  }
  return leaves_.allows(inputs.leaves);
}

std::vector<Ints> Blueprint::shapes(const Inputs& inputs) const {
  const Bindings bindings = bindings_for(inputs);
  std::vector<Ints> shapes;
  for (const ir::Value& result : graph_.results()) {
    Ints& shape = shapes.emplace_back();
    for (Size size : result.shape()) shape.push_back(substitute(size, bindings).value());
  }
  return shapes;
}

compiler::Plan Blueprint::fitted(const Inputs& inputs) const { return compiler::fit(plan_, bindings_for(inputs)); }

}  // namespace plait::cpu
