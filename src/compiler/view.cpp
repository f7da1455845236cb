#include "compiler/view.h"

#include <cstdlib>

#include "core/axes.h"
#include "primitives/movement.h"

namespace plait::compiler {
namespace {

namespace attr = ir::attr;

bool same_strides(const Ints& shape, const Ints& a, const Ints& b) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && a[axis] != b[axis]) return false;
  }
  return true;
}

View relaid(View view, Ints shape, Ints strides) {
  view.shape = std::move(shape);
  view.strides = std::move(strides);
  return view;
}

}  // namespace

View View::constant(Scalar number, DType dtype, const Ints& shape) {
  return {.source = Source::constant, .dtype = dtype, .shape = shape, .strides = Ints(shape.size()), .number = number};
}

bool View::is_contiguous() const {
  return source == Source::memory && same_strides(shape, strides, contiguous_strides(shape));
}

bool View::coincides_with(const View& other) const {
  return source == Source::memory && other.source == Source::memory && buffer == other.buffer &&
         offset == other.offset && shape == other.shape && same_strides(shape, strides, other.strides);
}

Ints addresses_of(const View& view) {
  Ints addresses = {view.offset};
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    Ints longer;
    longer.reserve(addresses.size() * view.shape[axis]);
    for (int64_t start : addresses) {
      for (int64_t i = 0; i < view.shape[axis]; ++i) longer.push_back(start + i * view.strides[axis]);
    }
    addresses = std::move(longer);
  }
  return addresses;
}

Ints strides_in_order(const Ints& shape, const Ints& order) {
  return pick(contiguous_strides(pick(shape, order)), inverse_permutation(order));
}

Ints memory_order(const std::vector<const Ints*>& layouts, int64_t rank) {
  // Positive if `a` belongs inside `b`. A zero stride says nothing, so this is no strict order and std::sort won't do.
  auto votes = [&](int64_t a, int64_t b) {
    int total = 0;
    for (const Ints* strides : layouts) {
      const int64_t first = std::abs((*strides)[a]);
      const int64_t second = std::abs((*strides)[b]);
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

bool is_view(const ir::Node& node) {
  return node.is(ir::kBroadcast) || node.is(ir::kTranspose) || node.is(ir::kReshape) || node.is(ir::kSlice) ||
         node.is(ir::kDiagonal) || node.is(ir::kWindows);
}

std::optional<View> view_through(const ir::Node& node, const View& input) {
  const Ints shape = to_ints(node.types()[0].shape);
  if (node.is(ir::kReshape)) return reshaped(input, shape);
  if (node.is(ir::kSlice)) return sliced(input, to_ints(node[attr::starts]), shape, node[attr::steps]);
  const Ints& axes = node[attr::axes];
  if (node.is(ir::kBroadcast)) return broadcast(input, shape, axes);
  if (node.is(ir::kTranspose)) return transposed(input, axes);
  if (node.is(ir::kDiagonal)) return diagonal(input, axes[0], axes[1]);
  return windows(input, shape, axes, node[attr::steps], node[attr::dilations]);
}

View broadcast(const View& view, const Ints& shape, const Ints& axes) {
  Ints strides(shape.size());
  for (size_t i = 0; i < axes.size(); ++i) strides[axes[i]] = view.strides[i];
  return relaid(view, shape, strides);
}

View transposed(const View& view, const Ints& axes) {
  return relaid(view, pick(view.shape, axes), pick(view.strides, axes));
}

std::optional<View> reshaped(const View& view, const Ints& shape) {
  if (view.source == View::Source::constant) return View::constant(view.number, view.dtype, shape);
  const std::optional<Ints> strides = reshape_strides(view.shape, view.strides, shape);
  return strides ? std::optional(relaid(view, shape, *strides)) : std::nullopt;
}

View sliced(const View& view, const Ints& starts, const Ints& shape, const Ints& steps) {
  View result = relaid(view, shape, view.strides);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    result.offset += starts[axis] * view.strides[axis];
    result.strides[axis] *= shape[axis] > 1 ? steps[axis] : 1;  // A step past the end may be of any size.
  }
  return result;
}

View sliced(const View& view, int64_t axis, int64_t start, int64_t size) {
  View result = view;
  result.offset += start * view.strides[axis];
  result.shape[axis] = size;
  return result;
}

View diagonal(const View& view, int64_t first, int64_t second) {
  Ints strides = view.strides;
  strides[first] += strides[second];
  return relaid(view, omit(view.shape, {second}), omit(strides, {second}));
}

View windows(const View& view, const Ints& shape, const Ints& axes, const Ints& steps, const Ints& dilations) {
  Ints strides = view.strides;
  for (size_t i = 0; i < axes.size(); ++i) {
    strides.push_back(view.strides[axes[i]] * dilations[i]);
    strides[axes[i]] *= steps[i];
  }
  return relaid(view, shape, strides);
}

}  // namespace plait::compiler
