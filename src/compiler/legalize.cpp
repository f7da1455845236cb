#include "compiler/legalize.h"

#include "compiler/cost.h"
#include "compiler/sizes.h"
#include "primitives/builder.h"

namespace plait::compiler {
namespace {

using namespace ir;

/// Below this many multiplications a matrix kernel spends its time getting started.
constexpr double kSmallestMatmul = 64;

/// `x`, whose axes are `labels`, over the whole space of `all` labels.
Value spread(const Value& x, const Ints& labels, const Ints& all, const Shape& space) {
  Ints order;
  Ints axes;
  for (int64_t axis = 0; axis < std::ssize(all); ++axis) {
    if (!contains(labels, all[axis])) continue;
    order.push_back(position(labels, all[axis]));
    axes.push_back(axis);
  }
  return broadcast(transpose(x, order), space, axes);
}

/// Each two neighbours along `axis` of the bfloat16 `x`, in the bits of one float32.
Value in_pairs(const Value& x, int64_t axis) {
  auto bits = [&](int64_t first) {
    return convert(reinterpret(slice_axis(x, axis, first, x.shape()[axis] / 2, 2), int16), int32);
  };
  return reinterpret((bits(0) & 0xffff) | shift_left(bits(1), 16), float32);
}

/// Nothing if the product is too small to repay the pairing, or has no summed axis of even length.
std::optional<Value> contraction_of_pairs(const Value& a, const Value& b, const Node& node) {
  constexpr double kLeastExtent = 32;
  const auto [rows, columns, depth] = cost::Product(node);
  if (std::min({rows, columns, depth}) < kLeastExtent) return std::nullopt;
  const Ints& left = node[attr::left];
  for (int64_t axis = a.rank() - 1; axis >= 0; --axis) {
    if (contains(node[attr::result], left[axis]) || a.shape()[axis].known().value_or(1) % 2 != 0) continue;
    const Values pairs = {in_pairs(a, axis), in_pairs(b, position(node[attr::right], left[axis]))};
    return apply(kContractPairs, pairs, node.attributes());
  }
  return std::nullopt;
}

Value legal_contraction(const Value& a, const Value& b, const Node& node, const Machine& machine) {
  const Ints& left = node[attr::left];
  const Ints& right = node[attr::right];
  Ints all = node[attr::result];
  Shape space = node.types()[0].shape;

  const int64_t kept = std::ssize(all);
  for (size_t axis = 0; axis < left.size(); ++axis) {
    if (contains(all, left[axis])) continue;
    all.push_back(left[axis]);
    space.push_back(a.shape()[axis]);
  }

  const DType dtype = a.dtype();
  if (dtype == bfloat16 && machine.multiplies_pairs && !is_empty(space)) {
    if (const std::optional<Value> wide = contraction_of_pairs(a, b, node)) return convert(*wide, dtype);
  }
  if (is_half(dtype)) return convert(legal_contraction(convert(a, float32), convert(b, float32), node, machine), dtype);
  const auto [rows, columns, depth] = cost::Product(node);
  const bool is_small = std::min({rows, columns, depth}) <= 1 || rows * columns * depth < kSmallestMatmul;
  if (!is_inexact(dtype) || is_small || is_empty(space)) {
    return sum(spread(a, left, all, space) * spread(b, right, all, space), range(kept, std::ssize(all)));
  }
  auto product = [&](const Value& x, const Value& y) { return apply(kContract, {x, y}, node.attributes()); };
  if (!is_complex(dtype)) return product(a, b);
  const Value a_real = real(a);
  const Value a_imag = imag(a);
  const Value b_real = real(b);
  const Value b_imag = imag(b);
  return complex(product(a_real, b_real) - product(a_imag, b_imag), product(a_real, b_imag) + product(a_imag, b_real));
}

Value report(const Node& check, Values inputs) {
  const Shape shape = inputs[0].shape();
  const Value positions = reshape(iota(numel(shape)), shape);
  inputs[0] = reduce(select(inputs[0], kNoFailure, positions), range(std::ssize(shape)), Combiner::min);
  return apply(kReport, std::move(inputs),
               {attr::failure(check[attr::failure]), attr::message(check[attr::message]),
                attr::location(check[attr::location]), attr::shape(shape)});
}

/// An update that adds to what it replaces does so in place, without reading its base beforehand.
Value combining_update(const Node& node, Values inputs) {
  auto is_replaced = [&](const Value& term) {
    return term.is(kSlice) && term.node().input(0) == inputs[0] && term.node()[attr::steps] == node[attr::steps] &&
           provably_equal(term.node()[attr::starts], node[attr::starts]);
  };
  Combiner combiner = Combiner::replace;
  for (int term = 0; term < 2 && inputs[1].is(kAdd) && combiner == Combiner::replace; ++term) {
    if (!is_replaced(inputs[1].node().input(term))) continue;
    inputs[1] = Value(inputs[1].node().input(1 - term));
    combiner = Combiner::add;
  }
  return apply(kUpdateSlice, std::move(inputs),
               {attr::starts(node[attr::starts]), attr::steps(node[attr::steps]), attr::combiner(combiner)});
}

/// An elementwise reader takes this in registers, and the zeros around the diagonal are never stored.
Value selected_diagonal(const Node& embedding) {
  const Type& type = embedding.types()[0];
  const Ints& axes = embedding[attr::axes];
  const Value entries = broadcast(embedding.input(0), type.shape, complement({axes[1]}, std::ssize(type.shape)));
  return select(equal(iota(type.shape, axes[0]), iota(type.shape, axes[1])), entries, zeros(type));
}

Values legal(const Node& node, Values inputs, const Machine& machine) {
  const Type& type = node.types()[0];
  if (node.is(kVariable) || node.is(kDetach)) return inputs;
  if (node.is(kCheck)) return {report(node, std::move(inputs))};
  if (node.is(kContract)) return {legal_contraction(inputs[0], inputs[1], node, machine)};
  if (node.is(kSizeValue) && !node[attr::size].is_symbolic()) return {literal(node[attr::size].value(), int64)};
  if (node.is(kUpdateSlice)) return {combining_update(node, std::move(inputs))};
  if (node.is(kDelta)) return {embed_diagonal(full({type.shape[0]}, 1, type.dtype), 0, 1)};
  if ((node.is(kReduce) || node.is(kCumulate) || node.is(kFold)) && is_half(type.dtype)) {
    return {convert(apply(node.primitive(), {convert(inputs[0], float32)}, node.attributes()), type.dtype)};
  }
  if (node.is(kScatter) && is_half(type.dtype) && node[attr::combiner] == Combiner::add) {
    const Values wide = {convert(inputs[0], float32), inputs[1], convert(inputs[2], float32)};
    return {convert(apply(kScatter, wide, node.attributes()), type.dtype)};
  }
  if (node.is(kArgsort) && is_half(inputs[0].dtype())) return reapply(node, {convert(inputs[0], float32)});
  for (Value& input : inputs) {
    if (node.primitive().elementwise && input.is(kEmbedDiagonal)) input = selected_diagonal(input.node());
  }
  return reapply(node, std::move(inputs));
}

}  // namespace

constinit const Primitive kReport{
    .name = "report",
    .infer = [](const Values&, const Attributes&) { return Types{{bool_, {}}}; },
    .effectful = true,
};

constinit const Primitive kContractPairs{
    .name = "contract_pairs",
    .infer = [](const Values& inputs, const Attributes& attributes) { return kContract.infer(inputs, attributes); },
};

Graph legalize(const Graph& graph, const Machine& machine) {
  return rebuild(graph, [&](const Node& node, Values inputs) { return legal(node, std::move(inputs), machine); });
}

}  // namespace plait::compiler
