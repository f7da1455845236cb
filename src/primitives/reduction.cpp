#include <limits>

#include "primitives/builder.h"
#include "primitives/rules.h"
#include "primitives/tangent.h"

namespace plait::ir {
namespace {

void require_associative(Combiner combiner, DType dtype) {
  require<ValueError>(combiner != Combiner::replace, "only `scatter` can combine by replacing");
  require_combinable(combiner, dtype);
}

/// The largest or the smallest value of `dtype`.
Scalar extreme_of(DType dtype, bool largest) {
  if (is_inexact(dtype)) return (largest ? 1 : -1) * std::numeric_limits<double>::infinity();
  if (dtype == bool_) return largest;
  if (dtype == uint8) return largest ? std::numeric_limits<uint8_t>::max() : 0;
  int64_t top = std::numeric_limits<int64_t>::max() >> (64 - 8 * itemsize(dtype));
  return largest ? top : -top - 1;
}

/// `x` moved one place on along `axis`, with a 1 in front.
Value delayed(const Value& x, int64_t axis) {
  Shape none(x.rank(), 0);
  Value longer = pad(x, placed(none, {axis}, {1}), none, 1);
  return slice_axis(longer, axis, 0, x.shape()[axis]);
}

/// For each element, the product of the others along `axes`: those before it times those after it. Nothing is
/// divided, so zeros need no care.
Value product_of_others(const Value& x, const Ints& axes) {
  Ints order = join(complement(axes, x.rank()), axes);
  Value lines = reshape(transpose(x, order), join(omit(x.shape(), axes), {numel(pick(x.shape(), axes))}));
  int64_t last = lines.rank() - 1;
  auto before = [&](const Value& y) { return delayed(cumulate(y, last, Combiner::mul), last); };
  Value earlier = before(lines);
  Value others = earlier * flip(before(flip(lines, {last})), {last});
  return transpose(reshape(others, pick(x.shape(), order)), inverse_permutation(order));
}

/// Each element's share of the extremum `y` of `x`; NaN where that is NaN.
Value shares_of_extremum(const Value& x, const Value& y, const Ints& axes) {
  auto spread = [&](const Value& reduced) { return broadcast(reduced, x.shape(), complement(axes, x.rank())); };
  Value hits = convert(equal(x, spread(y)), compute_dtype(x.dtype()));
  return convert(hits * spread(1 / sum(hits, axes)), x.dtype());
}

Tangent flip(const Tangent& t, int64_t axis) {
  const Shape& shape = t.value.shape();
  return slice(t, placed(Shape(shape.size(), 0), {axis}, {shape[axis] - 1}), shape,
               placed(Ints(shape.size(), 1), {axis}, {-1}));
}

Tangent running_sum(const Tangent& t, int64_t axis) {
  if (!varies_along(t.live, {axis})) return {cumulate(t.value, axis, Combiner::add), t.live, t.zeroed};
  return {cumulate(dense(t), axis, Combiner::add), cumulate(t.live, axis, Combiner::max), true};
}

/// Solves s[i] = factor[i] * s[i - 1] + term[i] along `axis`, by doubling the span that each element has summed.
Tangent linear_recurrence(Value factor, Tangent term, int64_t axis) {
  const Shape shape = factor.shape();
  const Shape origin(shape.size(), 0);
  const Ints steps(shape.size(), 1);
  for (Size shift : doubling_shifts(shape[axis])) {
    Shape starts = placed(origin, {axis}, {shift});
    Shape extent = placed(shape, {axis}, {shape[axis] - shift});
    Value later = slice(factor, starts, extent, steps);
    Tangent carried = slice(term, origin, extent, steps) * later;
    term = update_slice(term, shape, slice(term, starts, extent, steps) + carried, extent, starts, steps);
    factor = update_slice(factor, later * slice(factor, origin, extent, steps), starts, steps);
  }
  return term;
}

/// The tangent of the latest element that attains the running extremum `y`.
Tangent running_extremum(const Tangent& t, const Value& x, const Value& y, int64_t axis) {
  Value attains = equal(x, y) | not_equal(x, x);
  Value source = cumulate(select(attains, iota(x.shape(), axis), 0), axis, Combiner::max);
  Value live = varies_along(t.live, {axis}) ? take_along(broadcast_to(t.live, x.shape()), source, axis) : t.live;
  return {take_along(t.value, source, axis, Unread::zero), live, t.zeroed};
}

}  // namespace

const Primitive& elementwise_of(Combiner combiner) {
  switch (combiner) {
    case Combiner::add:
      return kAdd;
    case Combiner::mul:
      return kMul;
    case Combiner::max:
      return kMaximum;
    case Combiner::min:
      return kMinimum;
    case Combiner::replace:
      break;
  }
  fail<ValueError>("replacing is not an elementwise primitive");
}

Scalar identity_of(Combiner combiner, DType dtype) {
  require_associative(combiner, dtype);
  if (combiner == Combiner::max || combiner == Combiner::min) return extreme_of(dtype, combiner == Combiner::min);
  return Scalar(combiner == Combiner::mul ? 1 : 0).rounded_to(dtype);
}

constinit const Primitive kReduce{
    .name = "reduce",
    .infer = [](const Values& inputs, const Attributes& a) -> Types {
      require_ascending_axes(a[attr::axes], inputs[0].rank());
      require_associative(a[attr::combiner], inputs[0].dtype());
      return {{inputs[0].dtype(), omit(inputs[0].shape(), a[attr::axes])}};
    },
    .jvp = [](const Node& node, const Tangents& t, Mode) -> Tangents {
      const Ints& axes = node[attr::axes];
      switch (node[attr::combiner]) {
        case Combiner::add:
          return {sum(t[0], axes)};
        case Combiner::mul:
          return {sum(t[0] * product_of_others(node.input(0), axes), axes)};
        default:
          return {sum(t[0] * shares_of_extremum(node.input(0), node.output(), axes), axes)};
      }
    },
    .transpose = [](const Node& node, const Tangents& ct, const Flags&) -> Tangents {
      require_linear(node[attr::combiner] == Combiner::add, node);
      return {broadcast(ct[0], node.input(0).shape(), complement(node[attr::axes], node.input(0).rank()))};
    },
    .batch = batch_along_leading_axis,
};

Value reduce(const Value& x, const Ints& axes, Combiner combiner) {
  return axes.empty() ? x : apply(kReduce, {x}, {attr::axes(axes), attr::combiner(combiner)});
}

Tangent sum(const Tangent& t, const Ints& axes) {
  if (t.is_zero() || axes.empty()) return t;
  if (!varies_along(t.live, axes)) return {sum(t.value, axes), any_live(t.live, axes), t.zeroed};
  return {sum(dense(t), axes), any_live(t.live, axes), true};
}

constinit const Primitive kCumulate{
    .name = "cumulate",
    .infer = [](const Values& inputs, const Attributes& a) -> Types {
      require_axis(a[attr::axis], inputs[0].rank());
      require_associative(a[attr::combiner], inputs[0].dtype());
      return {inputs[0].type()};
    },
    .jvp = [](const Node& node, const Tangents& t, Mode) -> Tangents {
      int64_t axis = node[attr::axis];
      switch (node[attr::combiner]) {
        case Combiner::add:
          return {running_sum(t[0], axis)};
        case Combiner::mul:  // y[i] = x[i] * y[i - 1]
          return {linear_recurrence(node.input(0), t[0] * delayed(node.output(), axis), axis)};
        default:
          return {running_extremum(t[0], node.input(0), node.output(), axis)};
      }
    },
    .transpose = [](const Node& node, const Tangents& ct, const Flags&) -> Tangents {
      require_linear(node[attr::combiner] == Combiner::add, node);
      int64_t axis = node[attr::axis];
      return {flip(running_sum(flip(ct[0], axis), axis), axis)};
    },
    .batch = batch_along_leading_axis,
};

Value cumulate(const Value& x, int64_t axis, Combiner combiner) {
  return apply(kCumulate, {x}, {attr::axis(axis), attr::combiner(combiner)});
}

constinit const Primitive kArgsort{
    .name = "argsort",
    .infer = [](const Values& inputs, const Attributes& a) -> Types {
      require_axis(0, inputs[0].rank());
      require_combinable(Combiner::max, inputs[0].dtype());
      const Size count = a[attr::count];
      require<ShapeError>(!provably_less(count, 0) && !provably_less(inputs[0].shape().back(), count),
                          "cannot take the first {} of the last axis of shape {}", count, inputs[0].shape());
      return {{int64, placed(inputs[0].shape(), {inputs[0].rank() - 1}, {count})}};
    },
    .batch = batch_along_leading_axis,
};

Value argsort(const Value& x, bool descending, std::optional<Size> count, bool stable) {
  require_axis(0, x.rank());
  return apply(kArgsort, {x},
               {attr::descending(descending), attr::count(count.value_or(x.shape().back())), attr::stable(stable)});
}

}  // namespace plait::ir
