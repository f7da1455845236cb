#include "compiler/view.h"

#include <cstdlib>

#include "core/axes.h"
#include "primitives/movement.h"

namespace plait::compiler {
namespace {

namespace attr = ir::attr;

bool same_strides(const Shape& shape, const Shape& a, const Shape& b) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!is_one(shape[axis]) && !provably_equal(a[axis], b[axis])) return false;
  }
  return true;
}

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (int64_t axis = std::ssize(shape) - 1; axis > 0; --axis) {
    strides[axis - 1] = is_zero(shape[axis]) ? strides[axis] : strides[axis] * shape[axis];
  }
  return strides;
}

/// Nothing unless it is provable that the elements need not move.
std::optional<Shape> reshaped_strides(const View& view, const Shape& shape) {
  if (numel(shape).known().value_or(2) <= 1) return row_major_strides(shape);
  Shape strides(shape.size());
  // From the innermost axis out: `unspent` evenly spaced elements, `stride` apart, are not yet given to a new axis.
  Size unspent = 1;
  Size stride = 1;
  int64_t old_axis = std::ssize(view.shape) - 1;
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    for (; old_axis >= 0 && !is_zero(unspent % shape[axis]); --old_axis) {
      if (is_one(view.shape[old_axis])) continue;
      if (is_one(unspent)) stride = view.strides[old_axis];
      if (!provably_equal(view.strides[old_axis], stride * unspent)) return std::nullopt;
      unspent *= view.shape[old_axis];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    if (old_axis >= 0) unspent = unspent / shape[axis];
  }
  return strides;
}

View relaid(View view, Shape shape, Shape strides) {
  view.shape = std::move(shape);
  view.strides = std::move(strides);
  return view;
}

}  // namespace

View View::constant(Scalar number, DType dtype, const Shape& shape) {
  return {.source = Source::constant, .dtype = dtype, .shape = shape, .strides = Shape(shape.size()), .number = number};
}

View View::row_major(DType dtype, const Shape& shape) {
  return {.dtype = dtype, .shape = shape, .strides = row_major_strides(shape)};
}

bool View::is_contiguous() const {
  return source == Source::memory && same_strides(shape, strides, row_major_strides(shape));
}

bool View::coincides_with(const View& other) const {
  return source == Source::memory && other.source == Source::memory && buffer == other.buffer &&
         provably_equal(offset, other.offset) && provably_equal(shape, other.shape) &&
         same_strides(shape, strides, other.strides);
}

Ints addresses_of(const View& view) {
  Ints addresses = {view.offset.value()};
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    const int64_t extent = view.shape[axis].value();
    const int64_t stride = extent > 1 ? view.strides[axis].value() : 0;
    Ints longer;
    longer.reserve(addresses.size() * extent);
    for (int64_t start : addresses) {
      for (int64_t i = 0; i < extent; ++i) longer.push_back(start + i * stride);
    }
    addresses = std::move(longer);
  }
  return addresses;
}

Shape strides_in_order(const Shape& shape, const Ints& order) {
  return pick(row_major_strides(pick(shape, order)), inverse_permutation(order));
}

Ints memory_order(const std::vector<const Shape*>& layouts, int64_t rank) {
  std::vector<Ints> all_strides;
  all_strides.reserve(layouts.size());
  for (const Shape* strides : layouts) all_strides.push_back(estimates(*strides));
  // Positive if `a` belongs inside `b`. A zero stride says nothing, so this is no strict order and std::sort won't do.
  auto votes = [&](int64_t a, int64_t b) {
    int total = 0;
    for (const Ints& strides : all_strides) {
      const int64_t first = std::abs(strides[a]);
      const int64_t second = std::abs(strides[b]);
      if (first != 0 && second != 0) total += static_cast<int>(first < second) - static_cast<int>(first > second);
    }
    return total;
  };
  Ints order;
  for (int64_t axis = 0; axis < rank; ++axis) {
    auto place = order.end();
    for (auto other = order.end(); other != order.begin();) {
      const int vote = votes(*--other, axis);
      if (vote < 0) break;
      if (vote > 0) place = other;
    }
    order.insert(place, axis);
  }
  return order;
}

std::optional<View> view_through(const ir::Node& node, const View& input) {
  const Shape& shape = node.types()[0].shape;
  if (node.is(ir::kReshape)) return reshaped(input, shape);
  if (node.is(ir::kSlice)) return sliced(input, node[attr::starts], shape, node[attr::steps]);
  const Ints& axes = node[attr::axes];
  if (node.is(ir::kBroadcast)) return broadcast(input, shape, axes);
  if (node.is(ir::kTranspose)) return transposed(input, axes);
  if (node.is(ir::kDiagonal)) return diagonal(input, axes[0], axes[1]);
  return windows(input, shape, axes, node[attr::steps], node[attr::dilations]);
}

View broadcast(const View& view, const Shape& shape, const Ints& axes) {
  Shape strides(shape.size());
  for (size_t i = 0; i < axes.size(); ++i) strides[axes[i]] = view.strides[i];
  return relaid(view, shape, strides);
}

View transposed(const View& view, const Ints& axes) {
  return relaid(view, pick(view.shape, axes), pick(view.strides, axes));
}

std::optional<View> reshaped(const View& view, const Shape& shape) {
  if (view.source == View::Source::constant) return View::constant(view.number, view.dtype, shape);
  const std::optional<Shape> strides = reshaped_strides(view, shape);
  return strides ? std::optional(relaid(view, shape, *strides)) : std::nullopt;
}

View sliced(const View& view, const Shape& starts, const Shape& shape, const Ints& steps) {
  View result = relaid(view, shape, view.strides);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    result.offset += starts[axis] * view.strides[axis];
    result.strides[axis] *=
        shape[axis].known().value_or(2) > 1 ? steps[axis] : 1;  // A step past the end may be of any size.
  }
  return result;
}

View sliced(const View& view, int64_t axis, Size start, Size size) {
  View result = view;
  result.offset += start * view.strides[axis];
  result.shape[axis] = size;
  return result;
}

View diagonal(const View& view, int64_t first, int64_t second) {
  Shape strides = view.strides;
  strides[first] += strides[second];
  return relaid(view, omit(view.shape, {second}), omit(strides, {second}));
}

View windows(const View& view, const Shape& shape, const Ints& axes, const Ints& steps, const Ints& dilations) {
  Shape strides = view.strides;
  for (size_t i = 0; i < axes.size(); ++i) {
    strides.push_back(view.strides[axes[i]] * dilations[i]);
    strides[axes[i]] *= steps[i];
  }
  return relaid(view, shape, strides);
}

}  // namespace plait::compiler
