#include <map>

#include "primitives/rules.h"
#include "rewrite/patterns.h"
#include "rewrite/simplify/identities.h"

namespace plait::rewrite {
namespace {

using namespace ir;

/// How many updates or parts a search passes, so that n slices of n pieces do not take n^2 steps.
constexpr int kLongestSearch = 64;

/// The elements that a `slice` reads or an `update_slice` writes.
struct Region {
  Shape starts;
  Shape shape;
  Ints steps;

  static Region of(const Node& node) {
    return {node[attr::starts], node.is(kSlice) ? node[attr::shape] : node.input(1).shape(), node[attr::steps]};
  }
  Size last(size_t axis) const { return starts[axis] + (shape[axis] - 1) * steps[axis]; }
  Size low(size_t axis) const { return steps[axis] > 0 ? starts[axis] : last(axis); }
  Size high(size_t axis) const { return steps[axis] > 0 ? last(axis) : starts[axis]; }
  Region along(size_t axis) const { return {{starts[axis]}, {shape[axis]}, {steps[axis]}}; }
  Value read(const Value& x) const { return slice(x, starts, shape, steps); }

  /// `x` within this region along `labels`, which are axes of the region.
  Indexed cut(Indexed x, const Ints& labels) const {
    for (int64_t axis : both(labels, x.labels)) {
      x.value = slice_axis(x.value, position(x.labels, axis), starts[axis], shape[axis], steps[axis]);
    }
    return x;
  }

  bool misses(const Region& other) const {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (provably_less(high(axis), other.low(axis)) || provably_less(other.high(axis), low(axis))) return true;
    }
    return false;
  }

  bool equals(const Region& other) const {
    return provably_equal(starts, other.starts) && provably_equal(shape, other.shape) && steps == other.steps;
  }

  /// Where `inner`, which is counted within this region, lies in the whole.
  Region holding(Region inner) const {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      inner.starts[axis] = starts[axis] + inner.starts[axis] * steps[axis];
      inner.steps[axis] = is_one(inner.shape[axis]) ? 1 : inner.steps[axis] * steps[axis];
    }
    return inner;
  }

  /// This region counted from the start of `outer`, if it provably lies inside.
  std::optional<Region> within(const Region& outer) const {
    if (equals(outer)) return Region{Shape(shape.size(), 0), shape, Ints(shape.size(), 1)};
    Region inner = *this;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const bool is_inside =
          provably_less(outer.low(axis) - 1, low(axis)) && provably_less(high(axis), outer.high(axis) + 1);
      if (outer.steps[axis] != 1 || !is_inside) return std::nullopt;
      inner.starts[axis] = starts[axis] - outer.starts[axis];
    }
    return inner;
  }
};

/// Goes to an update or to the start of the chain, or nowhere: reading a version in between would keep it alive.
Value slice_of_updates(const Region& region, Value chain) {
  for (int i = 0; i < kLongestSearch; ++i) {
    if (!chain.is(kUpdateSlice)) return region.read(chain);
    const Region written = Region::of(chain.node());
    if (const std::optional<Region> inner = region.within(written)) return inner->read(chain.node().input(1));
    if (!region.misses(written)) break;
    chain = Value(chain.node().input(0));
  }
  return {};
}

Value slice_of_concat(const Region& region, const Node& concat) {
  if (concat.inputs().size() > kLongestSearch) return {};
  const int64_t axis = concat[attr::axis];
  Region written{Shape(region.shape.size(), 0), {}, Ints(region.shape.size(), 1)};
  for (const Value& part : concat.inputs()) {
    written.shape = part.shape();
    if (const std::optional<Region> inner = region.within(written)) return inner->read(part);
    written.starts[axis] += part.shape()[axis];
  }
  return {};
}

/// A block of a diagonal matrix is a smaller one among zeros.
Value slice_of_diagonal(const Region& region, const Diagonal& diagonal, const Type& type) {
  const auto [first, second] = std::minmax(diagonal.label, diagonal.twin);
  if (region.steps[first] != 1 || region.steps[second] != 1) return {};
  const Size begin = max(region.starts[first], region.starts[second]);
  const Size count = min(region.last(first), region.last(second)) + 1 - begin;
  if (provably_less(count, 1)) return zeros(type);
  if (!is_nonempty(count)) return {};

  const Ints labels = without(range(std::ssize(type.shape)), {second});
  Indexed values = region.cut(diagonal.values, without(labels, {first}));
  values.value = slice_axis(values.value, position(values.labels, diagonal.label), begin, count);
  const Value line = place(identify(values, second, first), labels, placed(pick(type.shape, labels), {first}, {count}));
  const Shape starts = placed(Shape(type.shape.size(), 0), {first, second},
                              {begin - region.starts[first], begin - region.starts[second]});
  return update_slice(zeros(type), embed_diagonal(line, first, second), starts, Ints(starts.size(), 1));
}

/// `x` is the result of the `earlier` slice, perhaps without its axes of size 1.
Value slice_of_slice(const Region& region, const Value& x, const Node& earlier) {
  Region whole = Region::of(earlier);
  Ints axes = range(std::ssize(whole.shape));
  if (x.is(kReshape)) std::erase_if(axes, [&](int64_t axis) { return is_one(whole.shape[axis]); });
  if (!provably_equal(pick(whole.shape, axes), x.shape())) return {};
  for (size_t i = 0; i < axes.size(); ++i) {
    whole.starts[axes[i]] += region.starts[i] * whole.steps[axes[i]];
    whole.steps[axes[i]] = is_one(region.shape[i]) ? 1 : region.steps[i] * whole.steps[axes[i]];
    whole.shape[axes[i]] = region.shape[i];
  }
  return reshape(whole.read(earlier.input(0)), region.shape);
}

Value of_slice(const Node& node) {
  const Region region = Region::of(node);
  const Value& x = node.input(0);
  if (x.is(kZeros)) return zeros(node.types()[0]);
  if (x.is(kUpdateSlice)) return slice_of_updates(region, x);
  if (x.is(kConcat)) return slice_of_concat(region, x.node());
  if (x.is(kBroadcast)) {
    const Ints& axes = x.node()[attr::axes];
    const Region inner{pick(region.starts, axes), pick(region.shape, axes), pick(region.steps, axes)};
    return broadcast(inner.read(x.node().input(0)), region.shape, axes);
  }
  if (x.is(kDelta) || x.is(kEmbedDiagonal))
    return slice_of_diagonal(region, *as_diagonal(in_order(x)), node.types()[0]);
  const Node& earlier = x.is(kReshape) ? x.node().input(0).node() : x.node();
  return earlier.is(kSlice) ? slice_of_slice(region, x, earlier) : Value();
}

/// Whether `a` and `b` are filled with the same zeros or literal.
bool same_fill(const Value& a, const Value& b) {
  const std::optional<Scalar> first = uniform_value(a);
  const std::optional<Scalar> second = uniform_value(b);
  return first && second && identical(*first, *second) && a.is(kZeros) == b.is(kZeros);
}

/// Updates that tile their base along one axis are a concatenation, which needs no base.
Value as_concat(const Node& node) {
  const Ints axes = sliced_axes(node);
  if (axes.size() != 1) return {};
  const int64_t axis = axes[0];
  std::map<int64_t, Value> by_start;
  Size covered = 0;
  for (const Node* update = &node; update->is(kUpdateSlice); update = &update->input(0).node()) {
    const std::optional<int64_t> start = (*update)[attr::starts][axis].known();
    const bool is_piece = start && sliced_axes(*update) == axes && (*update)[attr::steps][axis] == 1;
    if (!is_piece || by_start.size() == kLongestSearch || !by_start.emplace(*start, update->input(1)).second) return {};
    covered += update->input(1).shape()[axis];
    if (!provably_equal(covered, node.types()[0].shape[axis])) continue;

    Values parts;
    Size end = 0;
    for (const auto& [begin, part] : by_start) {
      if (!provably_equal(begin, end)) return {};
      end += part.shape()[axis];
      parts.push_back(part);
    }
    return concat(parts, axis);
  }
  return {};
}

/// Whether `part` is what `base` holds in `region`.
bool is_part_of(const Value& part, const Value& base, const Region& region) {
  return same_fill(base, part) ||
         (part.is(kSlice) && part.node().input(0) == base && region.equals(Region::of(part.node())));
}

Value of_update(const Node& node) {
  const Value& base = node.input(0);
  const Value& update = node.input(1);
  const Region region = Region::of(node);
  if (provably_equal(numel(update.shape()), 0) || is_part_of(update, base, region)) return base;
  if (sliced_axes(node).empty()) return update;
  // Indexing several axes slices one after another, and its gradient updates them so.
  if (update.is(kUpdateSlice) && is_part_of(update.node().input(0), base, region)) {
    const Region inner = region.holding(Region::of(update.node()));
    return update_slice(base, update.node().input(1), inner.starts, inner.steps);
  }
  if (base.is(kUpdateSlice) && Region::of(base.node()).within(region)) {
    return reapply(node, {base.node().input(0), update})[0];
  }
  return as_concat(node);
}

Value of_concat(const Node& node) {
  const int64_t axis = node[attr::axis];
  Values parts = node.inputs();
  std::erase_if(parts, [&](const Value& part) { return provably_equal(part.shape()[axis], 0); });
  if (parts.size() == 1) return parts[0];
  if (parts.size() < node.inputs().size()) return concat(parts, axis);
  if (!std::ranges::all_of(parts, [&](const Value& part) { return same_fill(part, parts[0]); })) return {};
  return place(peel(in_order(parts[0])), range(parts[0].rank()), node.types()[0].shape);
}

/// Adding an update of zeros changes only that region, so a loop over elements sums to one chain of updates.
Value add_update(const Node& node, int term) {
  const Indexed padded = peel(in_order(node.input(term)));
  const Node& update = padded.value.node();
  const bool is_whole = padded.value.rank() == node.output().rank();
  if (!is_whole || !update.is(kUpdateSlice)) return {};
  // The liveness masks of those gradients are written into plain false.
  if (!update.input(0).is(kZeros) && !(node.is(kOr) && is_uniform(update.input(0), false))) return {};

  const Value total = transpose(node.input(1 - term), padded.labels);
  const Region region = Region::of(update);
  const Value changed = apply(node.primitive(), {region.read(total), update.input(1)});
  return transpose(update_slice(total, changed, region.starts, region.steps), inverse_permutation(padded.labels));
}

/// Whether `x` is structural zeros outside the slices that `padded`, an update of zeros, takes of its axes.
bool is_zero_outside(const Value& x, const Indexed& padded) {
  const Indexed own = peel(in_order(x));
  if (!is_mostly_zeros(own.value)) return false;
  const Region inner = Region::of(own.value.node());
  const Region outer = Region::of(padded.value.node());
  return std::ranges::all_of(sliced_axes(padded.value.node()), [&](int64_t axis) {
    const int64_t same = position(own.labels, padded.labels[axis]);
    return same >= 0 && inner.along(same).equals(outer.along(axis));
  });
}

/// An operation that keeps zeros runs only where its input `which` has been written into structural zeros.
Value on_update(const Node& node, int64_t which) {
  const Indexed padded = peel(in_order(node.input(which)));
  const Node& update = padded.value.node();
  if (!is_mostly_zeros(padded.value)) return {};
  if (node.primitive().elementwise) {
    Flags zero;
    for (int64_t i = 0; i < std::ssize(node.inputs()); ++i) {
      zero.push_back(counts_as_zero(node, i) || is_zero_outside(node.input(i), padded));
    }
    if (!yields_zero(node, zero)) return {};
  } else if (!node.is(kContract) && !is_sum(node)) {
    return {};
  }

  // The axes of the update are the first labels.
  const Ints all = range(node.input(which).rank());
  auto labels_of = [&](int64_t i) { return node.is(kContract) ? node[i == 0 ? attr::left : attr::right] : all; };
  const Ints result = node.is(kContract) ? node[attr::result] : is_sum(node) ? without(all, node[attr::axes]) : all;
  const Ints names = either(either(pick(labels_of(which), padded.labels), labels_of(0)), labels_of(1));
  const Region region = Region::of(update);
  const Ints cut = sliced_axes(update);
  Values inputs = node.inputs();
  for (int64_t i = 0; i < std::ssize(inputs); ++i)
    inputs[i] = region.cut({inputs[i], positions(names, labels_of(i))}, cut).value;

  const Ints kept = both(cut, positions(names, result));
  const Ints axes = positions(result, pick(names, kept));
  return update_slice(zeros(node.types()[0]), reapply(node, std::move(inputs))[0],
                      placed(Shape(result.size(), 0), axes, pick(region.starts, kept)),
                      placed(Ints(result.size(), 1), axes, pick(region.steps, kept)));
}

}  // namespace

Value slicing_identities(const Node& node) {
  if (node.is(kSlice)) return of_slice(node);
  if (node.is(kUpdateSlice)) return of_update(node);
  if (node.is(kConcat)) return of_concat(node);
  for (int64_t i = 0; i < std::ssize(node.inputs()); ++i) {
    if (Value narrower = on_update(node, i)) return narrower;
  }
  if (!is_any(node, {&kAdd, &kOr, &kSub})) return {};
  const Value chained = add_update(node, 1);
  return chained || node.is(kSub) ? chained : add_update(node, 0);
}

}  // namespace plait::rewrite
