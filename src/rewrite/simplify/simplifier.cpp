#include "rewrite/simplify/simplifier.h"

#include "rewrite/patterns.h"
#include "rewrite/simplify/identities.h"

namespace plait::rewrite {
namespace {

using namespace ir;

/// An identity's result is simplified in turn. This bounds the recursion.
constexpr int kDeepestIdentity = 32;

Hash hash_of(const Primitive& primitive, const Values& inputs, const Attributes& attributes) {
  HashBuilder hash;
  hash.add(reinterpret_cast<intptr_t>(&primitive));
  for (const Value& input : inputs) hash.add(input.id());
  attributes.hash_into(hash);
  return hash.finish();
}

bool is_commutative(const Node& node) { return is_any(node, {&kAdd, &kMul, &kEqual, &kNotEqual, &kAnd, &kOr, &kXor}); }

bool is_older(const Indexed& a, const Indexed& b) { return a.value.id() < b.value.id(); }

/// The oldest operand that has all of `labels`, or null.
const Indexed* covering(const std::vector<Indexed>& operands, const Ints& labels) {
  const Indexed* found = nullptr;
  for (const Indexed& operand : operands) {
    const bool covers = std::ranges::all_of(labels, [&](int64_t label) { return operand.has(label); });
    if (covers && (found == nullptr || is_older(operand, *found))) found = &operand;
  }
  return found;
}

/// `labels`, with those that `leader` has rearranged among themselves as it has them.
Ints following(Ints labels, const Indexed* leader) {
  if (leader == nullptr) return labels;
  const Ints own = both(leader->labels, labels);
  auto next = own.begin();
  for (int64_t& label : labels) {
    if (leader->has(label)) label = *next++;
  }
  return labels;
}

/// The labels of an operation that works along the `active` ones, in the order that needs no transpose.
Ints order_along(const Alignment& aligned, const Ints& coarse, const Ints& active) {
  const Ints passive = aligned.varying(aligned.fine(without(coarse, active)));
  return following(both(aligned.fine(coarse), either(passive, aligned.fine(active))),
                   covering(aligned.operands, passive));
}

/// `fallback` with the entries of `items` at `from` written over it at `to`.
template <typename T>
std::vector<T> moved(const std::vector<T>& items, const Ints& from, const Ints& to, std::vector<T> fallback) {
  for (size_t i = 0; i < from.size(); ++i) fallback[to[i]] = items[from[i]];
  return fallback;
}

/// The identity matrix `source` as a product of smaller ones, one for each of the axes into which the reshape `split`
/// cuts its rows or its columns. Its zeros then stay structural. Null if the two are cut in different ways.
Value factored_identity(const Value& source, const Value& split) {
  Shape rows;
  Shape columns = split.shape();
  while (!columns.empty() && !provably_equal(numel(rows), source.shape()[0])) {
    rows.push_back(columns[0]);
    columns.erase(columns.begin());
  }
  if (rows.size() < columns.size()) std::swap(rows, columns);
  if (rows.size() < 2 || (columns.size() != 1 && !provably_equal(rows, columns))) return {};
  const Shape shape = join(rows, rows);
  Value product = full(shape, 1, source.dtype());
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    product = product * broadcast(delta(rows[i], source.dtype()), shape, {i, i + std::ssize(rows)});
  }
  return reshape(product, source.shape());
}

}  // namespace

void Simplifier::add(const Node& root) {
  auto is_known = [&](const Value& value) { return views_.contains(value.id()); };
  for (Nodes stack = {&root}; !stack.empty();) {
    const Node& node = *stack.back();
    const size_t height = stack.size();
    if (!views_.contains(node.id())) {
      for (const Value& input : node.inputs()) {
        if (!is_known(input)) stack.push_back(&input.node());
      }
      if (stack.size() > height) continue;
      if (View result = visit(node); result.core) {
        result.core = intern(result.core);
        views_.insert_or_assign(node.id(), std::move(result));
      }
    }
    stack.pop_back();
  }
}

void Simplifier::keep(const Node& node) {
  interned_.insert(node.id());
  for (const Value& output : node.outputs()) {
    if (!views_.contains(output.id())) views_.emplace(output.id(), View::of(output));
  }
}

View Simplifier::view(const Value& x) {
  add(x.node());
  return views_.at(x.id());
}

Value Simplifier::intern(const Value& x) {
  const Node& node = x.node();
  if (interned_.contains(node.id())) return x;
  // The recursion is shallow: only the nodes that one rule has just made are not interned.
  Values inputs;
  inputs.reserve(node.inputs().size());
  for (const Value& input : node.inputs()) inputs.push_back(intern(input));
  Value& first = nodes_[hash_of(node.primitive(), inputs, node.attributes())];
  if (!first) {
    first = reapply(node, std::move(inputs))[0];
    interned_.insert(first.id());
  }
  return first.node().output(x.index());
}

View Simplifier::settle(const Value& x) {
  const Value normal = intern(x);
  if (views_.contains(normal.id())) return views_.at(normal.id());
  // A builder function may have returned its argument.
  if (is_any(normal.node(), {&kBroadcast, &kTranspose, &kReshape}) || (normal.is(kZeros) && normal.rank() > 0)) {
    return view(normal);
  }
  views_.emplace(normal.id(), View::of(normal));
  const Value simpler = depth_ < kDeepestIdentity ? apply_identities(normal.node()) : Value();
  if (simpler) {
    ++depth_;
    views_.insert_or_assign(normal.id(), view(simpler));
    --depth_;
  }
  return views_.at(normal.id());
}

Alignment Simplifier::align(const Node& node, const std::vector<Ints>& labels, const Ints& whole) {
  std::vector<View> inputs;
  inputs.reserve(labels.size());
  for (const Value& input : node.inputs()) inputs.push_back(views_.at(input.id()));
  Alignment aligned(std::move(inputs), labels, whole);
  for (Indexed& operand : aligned.operands) operand.value = intern(with_zeros_outermost(operand.value));
  return aligned;
}

Ints Simplifier::usual_order(const std::vector<Indexed>& operands, const Ints& labels) {
  HashBuilder hash;
  Ints seen;
  for (const Indexed& operand : operands) {
    seen = either(std::move(seen), operand.labels);
    hash.add(operand.value.id());
    hash.add(positions(seen, operand.labels));
  }
  hash.add(positions(seen, both(seen, labels)));
  return pick(seen, orders_.try_emplace(hash.finish(), positions(seen, labels)).first->second);
}

/// Gives no view for a node that it has recorded itself.
View Simplifier::visit(const Node& node) {
  const Type& type = node.types()[0];
  auto input = [&]() -> const View& { return views_.at(node.input(0).id()); };
  const bool is_empty = node.types().size() == 1 && provably_equal(numel(type.shape), 0) && !has_effect(node);

  if (node.is(kZeros) || is_empty) return View::filled(settle(zeros({type.dtype, {}})).core, type.shape);
  if (node.is(kVariable) || (node.is(kDetach) && !differentiable_)) return input();
  if (node.is(kTranspose)) return input().transposed(node[attr::axes]);
  if (node.is(kBroadcast)) return input().broadcasted(type.shape, node[attr::axes]);
  if (node.is(kReshape)) return visit_reshape(node);
  if (node.primitive().elementwise) return visit_elementwise(node);
  if (node.is(kReduce)) return visit_reduce(node);
  if (node.is(kContract)) return visit_contract(node);
  if (node.is(kSlice) || node.is(kUpdateSlice)) return visit_along_axes(node, sliced_axes(node));
  if (node.is(kConcat) || node.is(kCumulate)) return visit_along_axes(node, {node[attr::axis]});
  if (node.is(kDiagonal)) return visit_diagonal(node);
  if (node.is(kEmbedDiagonal)) return visit_embed_diagonal(node);
  if (node.is(kWindows) || node.is(kFold)) return visit_windows(node);
  if (node.is(kGather) || node.is(kScatter)) return visit_indexing(node);
  if (is_any(node, {&kLiteral, &kDelta, &kIota})) return settle(node.output());

  if (node.is(kCheck)) {
    visit_check(node);
  } else {
    visit_opaque(node);
  }
  return {};
}

void Simplifier::visit_opaque(const Node& node) {
  Values inputs;
  for (const Value& input : node.inputs()) inputs.push_back((*this)(input));
  Value copy = reapply(node, std::move(inputs))[0];
  if (!has_effect(node)) copy = intern(copy);
  keep(copy.node());
  for (int i = 0; i < std::ssize(node.types()); ++i) views_.insert_or_assign(node.id() + i, views_.at(copy.id() + i));
}

View Simplifier::visit_reshape(const Node& node) {
  View input = views_.at(node.input(0).id());
  // Starting again from what was split lets a merge undo the split.
  if (input.core.is(kReshape) && input.is_plain()) {
    input = view(input.core.node().input(0));
  }
  View result = input.reshaped(node.types()[0].shape);
  const bool splits_identity =
      input.core.is(kDelta) && result.core.is(kReshape) && result.core.node().input(0) == input.core;
  if (const Value factored = splits_identity ? factored_identity(input.core, result.core) : Value()) {
    return view(reshape(View{factored, input.axes}.value(), node.types()[0].shape));
  }
  return result;
}

View Simplifier::visit_elementwise(const Node& node) {
  const Ints all = range(node.output().rank());
  Alignment aligned = align(node, std::vector(node.inputs().size(), all));
  if (is_commutative(node)) std::ranges::stable_sort(aligned.operands, is_older);

  Ints order = aligned.varying(aligned.fine(all));
  const Indexed* leader = covering(aligned.operands, order);
  order = leader != nullptr ? leader->labels : usual_order(aligned.operands, order);
  Values inputs;
  for (int64_t i = 0; i < std::ssize(aligned.operands); ++i) inputs.push_back(aligned.operand(i, order));
  return aligned.assemble(settle(apply(node.primitive(), std::move(inputs), node.attributes())), order, all);
}

View Simplifier::visit_reduce(const Node& node) {
  const Ints all = range(node.input(0).rank());
  const Alignment aligned = align(node, {all});
  const Ints reduced = aligned.fine(node[attr::axes]);
  const Ints order = either(aligned.operands[0].labels, reduced);
  const Value result = reduce(aligned.operand(0, order), positions(order, both(order, reduced)), node[attr::combiner]);
  return aligned.assemble(settle(result), without(order, reduced), without(all, node[attr::axes]));
}

View Simplifier::visit_contract(const Node& node) {
  const Ints names = either(either(node[attr::result], node[attr::left]), node[attr::right]);
  const Ints kept = range(node.output().rank());
  Alignment aligned = align(node, {positions(names, node[attr::left]), positions(names, node[attr::right])});
  std::ranges::stable_sort(aligned.operands, is_older);

  const Ints summed = aligned.fine(range(std::ssize(kept), std::ssize(names)));
  const Ints order = usual_order(aligned.operands, aligned.varying(aligned.fine(kept)));
  const Ints left = either(aligned.operands[0].labels, summed);
  const Ints right = either(aligned.operands[1].labels, summed);
  const Ints seen = either(left, right);
  const Value result = contract(aligned.operand(0, left), positions(seen, left), aligned.operand(1, right),
                                positions(seen, right), positions(seen, order));
  return aligned.assemble(settle(result), order, kept);
}

/// For the primitives whose inputs have one rank, and that carry all but the `active` axes through.
View Simplifier::visit_along_axes(const Node& node, const Ints& active) {
  Ints all = range(node.input(0).rank());
  const Alignment aligned = align(node, std::vector(node.inputs().size(), all), active);
  Ints order = order_along(aligned, all, active);
  const Ints axes = positions(order, aligned.fine(active));
  Values inputs;
  for (int64_t i = 0; i < std::ssize(node.inputs()); ++i) inputs.push_back(aligned.operand(i, order));

  Value result;
  if (node.is(kSlice) || node.is(kUpdateSlice)) {
    const Shape starts = moved(node[attr::starts], active, axes, Shape(order.size(), 0));
    const Ints steps = moved(node[attr::steps], active, axes, Ints(order.size(), 1));
    result = node.is(kSlice)
                 ? slice(inputs[0], starts, moved(node[attr::shape], active, axes, inputs[0].shape()), steps)
                 : update_slice(inputs[0], inputs[1], starts, steps);
  } else if (node.is(kDiagonal)) {
    const auto [first, second] = std::minmax(axes[0], axes[1]);
    result = diagonal(inputs[0], first, second);
    order[first] = order[axes[0]];
    order = omit(order, {second});
    all = without(all, {active[1]});
  } else {
    result = apply(node.primitive(), std::move(inputs), node.attributes().with(attr::axis(axes[0])));
  }
  return aligned.assemble(settle(result), order, all);
}

/// Axes that have been merged from the same parts are tied part by part, so that the merge does not hide the diagonal.
View Simplifier::visit_diagonal(const Node& node) {
  const Ints& pair = node[attr::axes];
  const View& input = views_.at(node.input(0).id());
  const Shape parts = View::extents_of(input.axes[pair[0]]);
  if (parts.size() < 2 || !provably_equal(parts, View::extents_of(input.axes[pair[1]])))
    return visit_along_axes(node, pair);
  Shape shape = node.input(0).shape();
  for (const int64_t axis : {pair[1], pair[0]})
    shape.insert(shape.erase(shape.begin() + axis), parts.begin(), parts.end());
  Value x = reshape(node.input(0), shape);
  for (int64_t i = 0; i < std::ssize(parts); ++i) x = diagonal(x, pair[0] + i, pair[1] + std::ssize(parts) - 1);
  return view(reshape(x, node.types()[0].shape));
}

View Simplifier::visit_embed_diagonal(const Node& node) {
  const Ints& pair = node[attr::axes];
  const Ints all = range(node.output().rank());
  const Ints own = without(all, {pair[1]});
  const Alignment aligned = align(node, {own}, pair);
  Ints order = order_along(aligned, own, {pair[0]});
  const Value input = aligned.operand(0, order);

  const Ints twins = aligned.fine(pair);
  const auto first = std::ranges::find(order, twins[0]);
  order.insert(std::find_if(first, order.end(), [&](int64_t label) { return label > twins[1]; }), twins[1]);
  const Value result = embed_diagonal(input, position(order, twins[0]), position(order, twins[1]));
  return aligned.assemble(settle(result), order, all);
}

View Simplifier::visit_windows(const Node& node) {
  const bool folds = node.is(kFold);
  const Ints& sliding = node[attr::axes];
  const Ints outer = range((folds ? node.output() : node.input(0)).rank());
  const Ints inner = shifted(range(std::ssize(sliding)), std::ssize(outer));
  const Alignment aligned = align(node, {folds ? join(outer, inner) : outer}, join(sliding, inner));
  const Ints order = order_along(aligned, outer, sliding);
  const Ints windowed = join(order, aligned.fine(inner));
  const Ints axes = positions(order, aligned.fine(sliding));

  if (folds) {
    const Shape shape = moved(node[attr::shape], sliding, axes, aligned.shape(order));
    const Value result = fold(aligned.operand(0, windowed), shape, axes, node[attr::steps], node[attr::dilations]);
    return aligned.assemble(settle(result), order, outer);
  }
  const Value result =
      windows(aligned.operand(0, order), axes, node[attr::window], node[attr::steps], node[attr::dilations]);
  return aligned.assemble(settle(result), windowed, join(outer, inner));
}

View Simplifier::visit_indexing(const Node& node) {
  const int64_t axis = node[attr::axis];
  const int64_t index_rank = node.input(1).rank();
  const Ints batch = range(axis);
  const Ints entries = range(axis + 1, index_rank + 1);
  const Ints row = shifted(range(node.input(0).rank() - axis - 1), index_rank + 1);
  std::vector<Ints> labels = {join(range(axis + 1), row), join(batch, entries), join(join(batch, entries), row)};
  const Ints coarse = labels[node.is(kGather) ? 2 : 0];
  labels.resize(node.inputs().size());
  const Alignment aligned = align(node, labels, {axis});

  Ints leading = aligned.varying(aligned.fine(batch));
  Ints trailing = aligned.varying(aligned.fine(row));
  Ints index = node.is(kGather) ? aligned.varying(aligned.fine(entries)) : aligned.fine(entries);
  if (node.is(kGather)) {
    // Only the axes along which both the table and the index vary need to be matched.
    const Ints matched = both(both(leading, aligned.operands[0].labels), aligned.operands[1].labels);
    index = join(without(both(leading, aligned.operands[1].labels), matched), index);
    leading = without(leading, index);
  }
  const Ints table = join(join(leading, aligned.fine({axis})), trailing);
  const Ints rows = join(join(leading, index), trailing);
  Values inputs = {aligned.operand(0, table), aligned.operand(1, join(leading, index))};
  if (node.is(kScatter)) inputs.push_back(aligned.operand(2, rows));
  const Value result = apply(node.primitive(), inputs, node.attributes().with(attr::axis(std::ssize(leading))));
  return aligned.assemble(settle(result), node.is(kGather) ? rows : table, coarse);
}

/// Drops a check that cannot fail, or that repeats an earlier one.
void Simplifier::visit_check(const Node& node) {
  const Ints all = range(node.input(0).rank());
  const Alignment aligned = align(node, std::vector(node.inputs().size(), all));
  const Ints order = aligned.varying(aligned.fine(all), /*keep_empty=*/true);
  Values inputs;
  for (int64_t i = 0; i < std::ssize(node.inputs()); ++i) inputs.push_back(intern(aligned.operand(i, order)));

  const bool holds = is_uniform(inputs[0], true) || provably_equal(numel(inputs[0].shape()), 0);
  const bool is_new = checks_.insert(hash_of(kCheck, inputs, node.attributes())).second;
  if (is_new && !holds) apply(kCheck, std::move(inputs), node.attributes());
  views_.emplace(node.id(), view(literal(false, bool_)));
}

Graph Simplifier::operator()(const Graph& graph) {
  EffectScope scope;
  checks_.clear();
  for (const Value& parameter : graph.parameters()) keep(parameter.node());
  for (const Node* node : graph.nodes()) add(*node);
  Values results;
  for (const Value& result : graph.results()) results.push_back((*this)(result));
  return {graph.parameters(), std::move(results), scope.take()};
}

}  // namespace plait::rewrite
