// Movement of rectangular parts: slice, update_slice and concat.

#include "primitives/builder.h"
#include "primitives/rules.h"
#include "primitives/tangent.h"

namespace plait::ir {
namespace {

void require_slice(const Shape& shape, const Shape& starts, const Shape& extent, const Ints& steps) {
  require<ShapeError>(starts.size() == shape.size() && extent.size() == shape.size() && steps.size() == shape.size(),
                      "a slice of shape {} cannot have starts {}, sizes {} and steps {}", shape, starts, extent, steps);
  require_extents(extent);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    require<ValueError>(steps[axis] != 0, "a slice's steps must not be zero, but got {}", steps);
    if (!provably_less(0, extent[axis])) continue;
    for (Size index : {starts[axis], starts[axis] + (extent[axis] - 1) * steps[axis]}) {
      require<IndexError>(!provably_less(index, 0) && !provably_less(shape[axis] - 1, index),
                          "index {} is out of range for axis {} of shape {}", index, axis, shape);
    }
  }
}

/// The axes along which a slice is not provably everything, in order.
Ints cut_axes(const Shape& shape, const Shape& starts, const Shape& extent, const Ints& steps) {
  require_slice(shape, starts, extent, steps);
  Ints axes;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    bool whole = provably_equal(starts[axis], 0) && provably_equal(extent[axis], shape[axis]) &&
                 (steps[axis] == 1 || is_one(shape[axis]));
    if (!whole) axes.push_back(axis);
  }
  return axes;
}

bool is_all_live(const Tangent& t) { return !t.is_zero() && !t.live; }
bool is_zeroed(const Tangent& t) { return !t.live || t.zeroed; }

/// The extents that the masks of `parts` share, with 1 along the axes that are `cut`.
Shape shared_mask_shape(const Tangents& parts, int64_t rank, const Ints& cut) {
  Shape shape(rank, 1);
  for (const Tangent& part : parts) {
    for (int64_t axis : complement(cut, rank)) {
      if (varies_along(part.live, {axis})) shape[axis] = part.live.shape()[axis];
    }
  }
  return shape;
}

}  // namespace

constinit const Primitive kSlice{
    .name = "slice",
    .infer = [](const Values& inputs, const Attributes& a) -> Types {
      require_slice(inputs[0].shape(), a[attr::starts], a[attr::shape], a[attr::steps]);
      return {{inputs[0].dtype(), a[attr::shape]}};
    },
    .jvp = [](const Node& node, const Tangents& t, Mode) -> Tangents {
      return {slice(t[0], node[attr::starts], node[attr::shape], node[attr::steps])};
    },
    .transpose = [](const Node& node, const Tangents& ct, const Flags&) -> Tangents {
      const Shape& shape = node.input(0).shape();
      const Ints& steps = node[attr::steps];
      if (!provably_equal(shape, node[attr::shape])) {
        return {update_slice({}, shape, ct[0], node[attr::shape], node[attr::starts], steps)};
      }
      return {slice(ct[0], node[attr::starts], shape, steps)};  // A flip is its own transpose.
    },
    .batch = [](const Node& node, const Values& inputs, const Flags&, Size size) -> Values {
      return {slice(inputs[0], inserted(node[attr::starts], 0, 0), inserted(node[attr::shape], 0, size),
                    inserted(node[attr::steps], 0, 1))};
    },
};

Value slice(const Value& x, const Shape& starts, const Shape& shape, const Ints& steps) {
  if (cut_axes(x.shape(), starts, shape, steps).empty()) return x;
  return apply(kSlice, {x}, {attr::starts(starts), attr::shape(shape), attr::steps(steps)});
}

Tangent slice(const Tangent& t, const Shape& starts, const Shape& shape, const Ints& steps) {
  if (t.is_zero()) return t;
  Tangent result{slice(t.value, starts, shape, steps), {}, t.zeroed};
  if (t.live) {
    Ints constant;
    for (int64_t axis = 0; axis < t.live.rank(); ++axis) {
      if (!varies_along(t.live, {axis})) constant.push_back(axis);
    }
    result.live = slice(t.live, placed(starts, constant, Shape(constant.size(), 0)),
                        placed(shape, constant, Shape(constant.size(), 1)), steps);
  }
  return result;
}

Value slice_axis(const Value& x, int64_t axis, Size start, Size size, int64_t step) {
  require_axis(axis, x.rank());
  return slice(x, placed(Shape(x.rank(), 0), {axis}, {start}), placed(x.shape(), {axis}, {size}),
               placed(Ints(x.rank(), 1), {axis}, {step}));
}

Value flip(const Value& x, const Ints& axes) {
  Shape starts(x.rank(), 0);
  Ints steps(x.rank(), 1);
  for (int64_t axis : axes) {
    require_axis(axis, x.rank());
    starts[axis] = x.shape()[axis] - 1;
    steps[axis] = -1;
  }
  return slice(x, starts, x.shape(), steps);
}

constinit const Primitive kUpdateSlice{
    .name = "update_slice",
    .infer = [](const Values& inputs, const Attributes& a) -> Types {
      require_dtype(inputs[1].dtype(), inputs[0].dtype());
      require_slice(inputs[0].shape(), a[attr::starts], inputs[1].shape(), a[attr::steps]);
      return {inputs[0].type()};
    },
    .jvp = [](const Node& node, const Tangents& t, Mode) -> Tangents {
      return {update_slice(t[0], node.input(0).shape(), t[1], node.input(1).shape(), node[attr::starts],
                           node[attr::steps])};
    },
    .transpose =
        [](const Node& node, const Tangents& ct, const Flags& linear) {
          const Shape& extent = node.input(1).shape();
          Tangents cotangents(2);
          // The read comes first, so that the write can be made in place.
          if (linear[1]) cotangents[1] = slice(ct[0], node[attr::starts], extent, node[attr::steps]);
          if (linear[0]) {
            cotangents[0] =
                update_slice(ct[0], node.input(0).shape(), {}, extent, node[attr::starts], node[attr::steps]);
          }
          return cotangents;
        },
    .batch = [](const Node& node, const Values& inputs, const Flags& batched, Size size) -> Values {
      Values both = with_batch_axis(inputs, batched, size);
      return {update_slice(both[0], both[1], inserted(node[attr::starts], 0, 0), inserted(node[attr::steps], 0, 1))};
    },
};

Value update_slice(const Value& base, const Value& update, const Shape& starts, const Ints& steps) {
  require_dtype(update.dtype(), base.dtype());
  if (cut_axes(base.shape(), starts, update.shape(), steps).empty()) return update;
  if (provably_equal(numel(update.shape()), 0)) return base;
  return apply(kUpdateSlice, {base, update}, {attr::starts(starts), attr::steps(steps)});
}

Tangent update_slice(const Tangent& base, const Shape& shape, const Tangent& update, const Shape& extent,
                     const Shape& starts, const Ints& steps) {
  if (base.is_zero() && update.is_zero()) return {};
  DType dtype = (base.is_zero() ? update : base).value.dtype();
  Value value = update_slice(base.is_zero() ? zeros({dtype, shape}) : base.value,
                             update.is_zero() ? zeros({dtype, extent}) : update.value, starts, steps);
  if (is_all_live(base) && is_all_live(update)) return {value};

  int64_t rank = value.rank();
  Ints cut = cut_axes(shape, starts, extent, steps);
  Shape shared = shared_mask_shape({base, update}, rank, cut);
  Value live =
      update_slice(broadcast_to(explicit_mask(base, rank), placed(shared, cut, pick(shape, cut))),
                   broadcast_to(explicit_mask(update, rank), placed(shared, cut, pick(extent, cut))), starts, steps);
  return {value, live, is_zeroed(base) && is_zeroed(update)};
}

Value pad(const Value& x, const Shape& before, const Shape& after, Scalar fill) {
  require<ShapeError>(std::ssize(before) == x.rank() && std::ssize(after) == x.rank(),
                      "cannot pad shape {} by {} and {}", x.shape(), before, after);
  Shape padded;
  Shape cropped;
  Shape kept;
  Shape starts;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    padded.push_back(before[axis] + x.shape()[axis] + after[axis]);
    cropped.push_back(max(-before[axis], 0));
    kept.push_back(max(x.shape()[axis] - cropped.back() + min(after[axis], 0), 0));
    starts.push_back(max(before[axis], 0));
  }
  Ints steps(x.rank(), 1);
  return update_slice(full(padded, fill, x.dtype()), slice(x, cropped, kept, steps), starts, steps);
}

constinit const Primitive kConcat{
    .name = "concat",
    .infer = [](const Values& parts, const Attributes& a) -> Types {
      int64_t axis = a[attr::axis];
      Type type = parts[0].type();
      require_axis(axis, parts[0].rank());
      for (size_t i = 1; i < parts.size(); ++i) {
        const Shape& shape = parts[i].shape();
        require_dtype(parts[i].dtype(), type.dtype);
        require<ShapeError>(shape.size() == type.shape.size() && omit(shape, {axis}) == omit(type.shape, {axis}),
                            "cannot join shapes {} and {} along axis {}", parts[0].shape(), shape, axis);
        type.shape[axis] += shape[axis];
      }
      return {type};
    },
    .jvp = [](const Node& node, const Tangents& t, Mode) -> Tangents {
      int64_t axis = node[attr::axis];
      Values values;
      for (size_t i = 0; i < t.size(); ++i) values.push_back(t[i].is_zero() ? zeros(node.input(i).type()) : t[i].value);
      Value value = concat(values, axis);
      if (std::all_of(t.begin(), t.end(), is_all_live)) return {{value}};

      Shape shape = shared_mask_shape(t, value.rank(), {axis});
      Values masks;
      for (size_t i = 0; i < t.size(); ++i) {
        shape[axis] = values[i].shape()[axis];
        masks.push_back(broadcast_to(explicit_mask(t[i], value.rank()), shape));
      }
      return {{value, concat(masks, axis), std::all_of(t.begin(), t.end(), is_zeroed)}};
    },
    .transpose =
        [](const Node& node, const Tangents& ct, const Flags& linear) {
          int64_t axis = node[attr::axis];
          Shape starts(ct[0].value.rank(), 0);
          Tangents cotangents(linear.size());
          for (size_t i = 0; i < linear.size(); ++i) {
            const Shape& shape = node.input(i).shape();
            if (linear[i]) cotangents[i] = slice(ct[0], starts, shape, Ints(shape.size(), 1));
            starts[axis] += shape[axis];
          }
          return cotangents;
        },
    .batch = batch_along_leading_axis,
};

Value concat(const Values& parts, int64_t axis) {
  require<ValueError>(!parts.empty(), "expected at least one value to join");
  return parts.size() == 1 ? parts[0] : apply(kConcat, parts, {attr::axis(axis)});
}

}  // namespace plait::ir
