#include "tensor/overlap.h"

#include "core/address_range.h"
#include "core/require.h"
#include "cpu/program.h"
#include "ir/graph.h"
#include "primitives/builder.h"

namespace plait {
namespace {

int64_t address_of(const Array& array) { return reinterpret_cast<int64_t>(array.data.get()); }

ir::Value positions(const Shape& shape, const Ints& strides, int64_t offset) {
  ir::Value index = ir::full(shape, offset, int64);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) index = index + ir::iota(shape, axis) * strides[axis];
  return index;
}

/// The index of each element of `memory`, or of its real part, among the real numbers that start at `origin`.
ir::Value positions(const Array& memory, const Shape& shape, int64_t origin) {
  const int64_t unit = itemsize(real_dtype(memory.dtype));
  Ints strides = memory.strides;
  for (int64_t& stride : strides) stride *= itemsize(memory.dtype) / unit;
  return positions(shape, strides, (address_of(memory) - origin) / unit);
}

ir::Value store(const ir::Value& span, const ir::Value& index, const ir::Value& elements) {
  const ir::Value stored = ir::scatter(span, index, ir::real(elements), 0, ir::Combiner::replace);
  if (!is_complex(elements.dtype())) return stored;
  return ir::scatter(stored, index + 1, ir::imag(elements), 0, ir::Combiner::replace);
}

}  // namespace

bool may_overlap(const Array& a, const Array& b) { return address_range(a).meets(address_range(b)); }

ir::Value after_write(const Array& memory, const ir::Value& elements, const Array& target, const ir::Value& written) {
  if (memory.data == target.data && memory.strides == target.strides &&
      ir::provably_equal(elements.type(), written.type())) {
    return written;
  }
  const DType dtype = real_dtype(memory.dtype);
  require<NotImplementedError>(
      dtype == real_dtype(target.dtype) && (address_of(memory) - address_of(target)) % itemsize(dtype) == 0,
      "cannot read as {} the memory that was written as {} in the same transform", memory.dtype, target.dtype);
  // The positions hold for these sizes only.
  to_ints(join(elements.shape(), written.shape()));

  const int64_t begin = std::min(address_range(memory).begin, address_range(target).begin);
  const int64_t end = std::max(address_range(memory).end, address_range(target).end);
  const ir::Value index = positions(memory, elements.shape(), begin);
  ir::Value span = ir::full({(end - begin) / itemsize(dtype)}, 0, dtype);
  span = store(store(span, index, elements), positions(target, written.shape(), begin), written);
  const ir::Value real = ir::gather(span, index, 0);
  return is_complex(memory.dtype) ? ir::complex(real, ir::gather(span, index + 1, 0)) : real;
}

bool may_repeat(const Shape& shape, const Shape& strides) {
  Ints axes = range(std::ssize(shape));
  std::ranges::sort(axes, {}, [&](int64_t axis) { return std::abs(estimate(strides[axis])); });
  Size covered = 1;
  for (const int64_t axis : axes) {
    const Size stride = max(strides[axis], -strides[axis]);
    if (!provably_equal(stride, covered) && shape[axis] > 1 && stride < covered) return numel(shape) > 0;
    covered += (shape[axis] - 1) * stride;
  }
  return false;
}

ir::Value after_repeating_write(const Shape& strides, const ir::Value& before, const ir::Value& after,
                                const ir::Value& written) {
  const Shape& shape = before.shape();
  const auto [low, high] = element_range(to_ints(shape), to_ints(strides));
  const ir::Value index = positions(shape, to_ints(strides), -low);
  // The elements that were not written land in a spare slot.
  ir::Value span = ir::scatter(ir::full({high - low + 1}, 0, before.dtype()), index, before, 0, ir::Combiner::replace);
  span = ir::scatter(span, ir::select(written, index, high - low), after, 0, ir::Combiner::replace);
  return ir::gather(span, index, 0);
}

void require_writable(const Array& array) {
  require<ValueError>(!array.read_only,
                      "cannot write to a read-only array of shape {}. Pass a copy, or write to a clone", array.shape);
}

Array contiguous_copy(const Array& array) {
  Array copy = Array::allocate(array.dtype, array.shape);
  cpu::copy(copy, array);
  return copy;
}

ir::Values on_copies_of_captures(const ir::Values& roots) {
  ir::Values captures;
  ir::Values copies;
  for (const ir::Node* node : ir::nodes_behind(roots)) {
    if (!node->is(ir::kCapture)) continue;
    captures.push_back(node->output());
    copies.push_back(ir::capture(contiguous_copy(ir::captured_array(*node))));
  }
  const ir::EffectScope already_recorded;
  return ir::call(ir::Graph(captures, roots), copies);
}

Array allocate_strided(DType dtype, const Ints& shape, const Ints& strides) {
  const auto [low, high] = element_range(shape, strides);
  const Array span = Array::allocate(dtype, {high - low});
  return {{span.data, span.data.get() - low * itemsize(dtype)}, dtype, shape, strides};
}

}  // namespace plait
