#include "primitives/rules.h"

#include "primitives/builder.h"

namespace plait::ir {

void require_axis(int64_t axis, int64_t rank) {
  require<IndexError>(axis >= 0 && axis < rank, "axis {} is out of range for rank {}", axis, rank);
}

void require_ascending_axes(const Ints& axes, int64_t rank) {
  for (size_t i = 0; i < axes.size(); ++i) {
    require_axis(axes[i], rank);
    require<ValueError>(i == 0 || axes[i - 1] < axes[i], "expected ascending axes, but got {}", axes);
  }
}

void require_shape(const Shape& shape, const Shape& expected) {
  require<ShapeError>(shape == expected, "expected shape {}, but got {}", expected, shape);
}

void require_dtype(DType dtype, DType expected) {
  require<TypeError>(dtype == expected, "expected dtype {}, but got {}", expected, dtype);
}

void require_combinable(Combiner combiner, DType dtype) {
  bool compares = combiner == Combiner::max || combiner == Combiner::min;
  require<TypeError>(!compares || !is_complex(dtype), "{} values have no order", dtype);
}

void require_extents(const Shape& shape) {
  for (Size size : shape) require<ShapeError>(!provably_less(size, 0), "shape {} has a negative size", shape);
}

void require_linear(bool holds, const Node& node) {
  require<TraceError>(holds,
                      "a jvp rule uses its tangent in a nonlinear `{}`, so reverse mode cannot transpose it. Make the "
                      "rule linear in its tangents, or give a backward rule",
                      node.primitive().name);
}

Value with_batch_axis(const Value& x, bool batched, Size size) {
  return batched ? x : broadcast(x, inserted(x.shape(), 0, size), range(1, x.rank() + 1));
}

Values with_batch_axis(const Values& values, const Flags& batched, Size size) {
  Values results;
  results.reserve(values.size());
  for (size_t i = 0; i < values.size(); ++i) results.push_back(with_batch_axis(values[i], batched[i], size));
  return results;
}

Values batch_along_leading_axis(const Node& node, const Values& inputs, const Flags& batched, Size size) {
  Attributes attributes = node.attributes();
  for (const Attribute& item : node.attributes().items()) {
    if (item.name == attr::axis.name) attributes = attributes.with(attr::axis(node[attr::axis] + 1));
    if (item.name == attr::axes.name) attributes = attributes.with(attr::axes(shifted(node[attr::axes], 1)));
  }
  return apply_all(node.primitive(), with_batch_axis(inputs, batched, size), std::move(attributes));
}

Value is_finite(const Value& x) { return equal(x * 0, 0); }

Shape doubling_shifts(Size length) {
  constexpr int64_t kLongestAxis = int64_t{1} << 40;
  Shape shifts;
  for (int64_t shift = 1; shift < kLongestAxis && !provably_less(length, shift + 1); shift *= 2) {
    shifts.push_back(min(shift, length));
  }
  return shifts;
}

}  // namespace plait::ir
