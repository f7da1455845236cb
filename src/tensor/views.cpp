#include "tensor/views.h"

#include <algorithm>

#include "plait/tensor/grad_mode.h"
#include "primitives/builder.h"
#include "tensor/contents.h"
#include "tensor/operation.h"
#include "tensor/overlap.h"
#include "tensor/recording.h"
#include "transforms/custom_call.h"

// Each view states its logical layout, how it reads its parent, and how a write to it changes the parent.

namespace plait::view {
namespace {

using ir::Value;
using enum View::Kind;

struct Layout {
  DType dtype;
  Shape shape;
  Shape strides;
  Size offset;
};

Layout layout_of(const Tensor& x) { return {x.dtype(), x.shape(), x.strides(), x.storage_offset()}; }

ImplRef make_impl(Layout layout) {
  auto impl = std::make_shared<Tensor::Impl>();
  impl->type = {layout.dtype, std::move(layout.shape)};
  impl->strides = std::move(layout.strides);
  impl->offset = layout.offset;
  return impl;
}

Tensor chain(const Tensor& x, Layout layout, View view) {
  view.parent = x.impl().number ? make_base(value_of(x)) : x.impl().shared_from_this();
  view.base = view.parent->base().shared_from_this();
  view.is_addressable = view.is_strided && view.parent->is_addressable();
  const ImplRef impl = make_impl(std::move(layout));
  impl->view = std::make_unique<View>(std::move(view));
  if (Recording* recording = Recording::current()) recording->add(*impl);
  return Tensor(impl);
}

/// The view of `x` that has `layout`. `describe` gives its `View`, which a view of memory can do without.
template <typename Describe>
Tensor derive(const Tensor& x, Layout layout, const Describe& describe) {
  require<ShapeError>(std::ssize(layout.shape) <= kMaxRank, "a tensor may have at most {} dimensions, but got {}",
                      kMaxRank, layout.shape.size());
  const Tensor::Impl& base = x.impl().base();
  const bool tracing = is_tracing();
  if (!tracing && base.memory && x.impl().is_addressable()) {
    const Size bytes = layout.offset * itemsize(layout.dtype) - base.offset * itemsize(base.type.dtype);
    Array memory{{base.memory->data, base.memory->data.get() + bytes.value()},
                 layout.dtype,
                 to_ints(layout.shape),
                 to_ints(layout.strides),
                 base.memory->read_only};
    const ImplRef impl = make_impl(std::move(layout));
    impl->memory = std::move(memory);
    return Tensor(impl);
  }
  if (!tracing || is_grad_enabled() || !is_inexact(x.dtype())) return chain(x, std::move(layout), describe());
  const auto write = [](const Value& parent, const Value& part) { return keep_gradient(parent, part); };
  return chain(chain(x, layout_of(x), {detachment, &ir::stop_reverse, write}), std::move(layout), describe());
}

Ints by_falling_stride(const Ints& strides) {
  Ints axes = range(std::ssize(strides));
  std::ranges::stable_sort(axes, std::greater(), [&](int64_t axis) { return strides[axis]; });
  return axes;
}

Value update_axis(const Value& parent, const Value& part, int64_t axis, Size start, int64_t step = 1) {
  Shape starts(parent.rank(), 0);
  Ints steps(parent.rank(), 1);
  starts[axis] = start;
  steps[axis] = step;
  return ir::update_slice(parent, part, starts, steps);
}

View reshaping(const Shape& shape) {
  return {movement, [shape](const Value& parent) { return ir::reshape(parent, shape); },
          [](const Value& parent, const Value& part) { return ir::reshape(part, parent.shape()); }};
}

Value split_parts(const Value& z) {
  const Value column = ir::reshape(z, join(z.shape(), {1}));
  return ir::concat({ir::real(column), ir::imag(column)}, z.rank());
}

/// One of the two entries along the last axis.
Value entry_of(const Value& pairs, int64_t which) {
  const int64_t last = pairs.rank() - 1;
  return ir::reshape(ir::slice_axis(pairs, last, which, 1), omit(pairs.shape(), {last}));
}

Value join_parts(const Value& pairs) { return ir::complex(entry_of(pairs, 0), entry_of(pairs, 1)); }

Value same_bits(const Value& x, DType dtype) {
  return is_floating(dtype) || is_floating(x.dtype()) ? ir::reinterpret(x, dtype) : ir::convert(x, dtype);
}

/// The bytes along the last axis, lowest first, as integers of `dtype` that have `shape`. A mask follows its bytes.
Value regrouped(const Value& x, DType dtype, const Shape& shape, int64_t ratio, bool splits) {
  const Shape parts = join(splits ? x.shape() : shape, {ratio});
  const Ints last{x.rank()};
  const Value aligned = splits ? ir::broadcast(x, parts, range(x.rank())) : ir::reshape(x, parts);
  if (x.dtype() == bool_) return splits ? ir::reshape(aligned, shape) : ir::reduce(aligned, last, ir::Combiner::max);
  const int64_t width = 8 * itemsize(splits ? dtype : x.dtype());
  const Value shifts = ir::iota(parts, x.rank()) * width;
  const Value wide = ir::convert(aligned, int64);
  if (splits) return ir::reshape(ir::convert(ir::shift_right(wide, shifts), dtype), shape);
  return ir::convert(ir::sum(ir::shift_left(wide & ((int64_t{1} << width) - 1), shifts), last), dtype);
}

/// The strides under which `shape` reads the elements of `x` in row-major order, if there are any.
std::optional<Shape> strides_for(const Tensor& x, const Shape& shape) {
  if (x.is_contiguous()) return row_major_strides(shape);
  // From the innermost axis out, each run of evenly spaced elements has to be filled by whole new axes.
  const Shape old_strides = x.strides();
  Shape strides(shape.size(), 1);
  int64_t axis = std::ssize(shape) - 1;
  for (int64_t old_axis = x.dim() - 1; old_axis >= 0;) {
    const Size stride = old_strides[old_axis];
    Size run = x.shape()[old_axis--];
    if (run == 1) continue;
    while (old_axis >= 0 && (old_strides[old_axis] == stride * run || x.shape()[old_axis] == 1)) {
      run *= x.shape()[old_axis--];
    }
    Size filled = 1;
    for (; axis >= 0 && (provably_equal(shape[axis], 1) || filled != run); --axis) {
      strides[axis] = stride * filled;
      filled *= shape[axis];
    }
    if (filled != run) return std::nullopt;
  }
  return strides;
}

Tensor part_of(const Tensor& z, bool imaginary) {
  Layout layout = layout_of(z);
  layout.dtype = real_dtype(layout.dtype);
  for (Size& stride : layout.strides) stride *= 2;
  layout.offset = layout.offset * 2 + (imaginary ? 1 : 0);
  return derive(z, std::move(layout), [&] {
    return View{elementwise, [=](const Value& parent) { return imaginary ? ir::imag(parent) : ir::real(parent); },
                [=](const Value& parent, const Value& part) {
                  return imaginary ? ir::complex(ir::real(parent), part) : ir::complex(part, ir::imag(parent));
                }};
  });
}

}  // namespace

Tensor transpose(const Tensor& x, const Ints& axes) {
  return derive(x, {x.dtype(), pick(x.shape(), axes), pick(x.strides(), axes), x.storage_offset()}, [&] {
    return View{movement, [axes](const Value& parent) { return ir::transpose(parent, axes); },
                [axes](const Value&, const Value& part) { return ir::transpose(part, inverse_permutation(axes)); }};
  });
}

Tensor slice(const Tensor& x, int64_t axis, Size start, Size size, int64_t step) {
  Layout layout = layout_of(x);
  layout.offset += start * layout.strides[axis];
  layout.shape[axis] = size;
  if (provably_less(size, 2)) step = 1;  // It is never taken, and may be too large to multiply.
  layout.strides[axis] *= step;
  return derive(x, std::move(layout), [&] {
    return View{movement, [=](const Value& parent) { return ir::slice_axis(parent, axis, start, size, step); },
                [=](const Value& parent, const Value& part) { return update_axis(parent, part, axis, start, step); }};
  });
}

Tensor select(const Tensor& x, int64_t axis, Size index) {
  Layout layout = layout_of(x);
  layout.offset += index * layout.strides[axis];
  layout.shape.erase(layout.shape.begin() + axis);
  layout.strides.erase(layout.strides.begin() + axis);
  return derive(x, std::move(layout), [&] {
    return View{movement,
                [=](const Value& parent) {
                  return ir::reshape(ir::slice_axis(parent, axis, index, 1), omit(parent.shape(), {axis}));
                },
                [=](const Value& parent, const Value& part) {
                  Shape kept = parent.shape();
                  kept[axis] = 1;
                  return update_axis(parent, ir::reshape(part, kept), axis, index);
                }};
  });
}

Tensor expand(const Tensor& x, const Shape& shape) {
  const int64_t added = std::ssize(shape) - x.dim();
  const Shape old_strides = x.strides();
  Shape strides(shape.size(), 0);
  for (int64_t axis = 0; axis < x.dim(); ++axis) {
    const Size extent = x.shape()[axis];
    const Size wanted = shape[added + axis];
    if (provably_equal(extent, wanted) || (!provably_equal(extent, 1) && extent == wanted)) {
      strides[added + axis] = old_strides[axis];
    }
  }
  return derive(x, {x.dtype(), shape, std::move(strides), x.storage_offset()}, [&] {
    if (provably_equal(numel(shape), x.numel()) && !provably_equal(x.numel(), 0)) return reshaping(shape);
    return View{repetition, [shape](const Value& parent) { return ir::broadcast_to(parent, shape); }};
  });
}

std::optional<Tensor> reshape(const Tensor& x, const Shape& shape) {
  std::optional<Shape> strides = strides_for(x, shape);
  if (!strides) return std::nullopt;
  return derive(x, {x.dtype(), shape, std::move(*strides), x.storage_offset()}, [&] { return reshaping(shape); });
}

Tensor diagonal(const Tensor& x, int64_t offset, int64_t first, int64_t second) {
  const Size row = offset < 0 ? min(-Size(offset), x.shape()[first]) : Size(0);
  const Size column = offset > 0 ? min(offset, x.shape()[second]) : Size(0);
  const Size length = min(x.shape()[first] - row, x.shape()[second] - column);
  const Tensor square = slice(slice(x, first, row, length, 1), second, column, length, 1);

  const int64_t low = std::min(first, second);
  const int64_t high = std::max(first, second);
  const Shape strides = square.strides();
  Layout layout{x.dtype(), join(omit(x.shape(), {low, high}), {length}),
                join(omit(strides, {low, high}), {strides[low] + strides[high]}),
                provably_equal(length, 0) ? x.storage_offset() : square.storage_offset()};
  return derive(square, std::move(layout), [&] {
    return View{
        movement,
        [=](const Value& parent) { return ir::move_axis(ir::diagonal(parent, low, high), low, parent.rank() - 2); },
        [=](const Value& parent, const Value& part) {
          const Shape& shape = parent.shape();
          const Value spread =
              ir::broadcast(ir::move_axis(part, part.rank() - 1, low), shape, complement({high}, parent.rank()));
          return ir::where(ir::equal(ir::iota(shape, low), ir::iota(shape, high)), spread, parent);
        }};
  });
}

Tensor windows(const Tensor& x, int64_t axis, Size size, int64_t step) {
  Layout layout = layout_of(x);
  layout.shape[axis] = (layout.shape[axis] - size) / step + 1;
  layout.shape.push_back(size);
  layout.strides.push_back(layout.strides[axis]);
  layout.strides[axis] *= step;
  return derive(x, std::move(layout), [&] {
    return View{repetition, [=](const Value& parent) { return ir::windows(parent, {axis}, {size}, {step}, {1}); }};
  });
}

Tensor strided(const Tensor& x, const Ints& shape, const Ints& strides, int64_t offset) {
  // Going past a detachment would bring back the derivatives that it hides.
  ImplRef root = x.impl().shared_from_this();
  while (root->view && root->view->is_strided && root->type.dtype == root->view->parent->type.dtype &&
         (root->view->kind == movement || root->view->kind == repetition)) {
    root = root->view->parent;
  }
  const Tensor whole(root);
  const Tensor in_order = transpose(whole, by_falling_stride(to_ints(whole.strides())));
  const int64_t count = whole.numel().value();
  require<ValueError>(in_order.is_contiguous(), "expected a view of a dense tensor, but its base has strides {}",
                      whole.strides());

  const int64_t first = offset - whole.storage_offset().value();
  Size span = 1;
  bool may_overlap = false;
  const Ints axes = by_falling_stride(strides);
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    may_overlap |= shape[*axis] > 1 && strides[*axis] < span;
    span += Size(shape[*axis] - 1) * strides[*axis];
  }
  require<IndexError>(contains(shape, 0) || (first >= 0 && span + first <= count),
                      "sizes {}, strides {} and offset {} reach beyond the {} elements of the base", shape, strides,
                      offset, count);

  const auto positions = [=] {
    Value sum = ir::full(to_shape(shape), first, int64);
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) sum = sum + ir::iota(sum.shape(), axis) * strides[axis];
    return sum;
  };
  return derive(*reshape(in_order, {count}), {x.dtype(), to_shape(shape), to_shape(strides), offset}, [&] {
    const auto read = [=](const Value& parent) { return ir::gather(parent, positions(), 0); };
    if (may_overlap) return View{repetition, read};
    return View{movement, read, [=](const Value& parent, const Value& part) {
                  return ir::scatter(parent, positions(), part, 0, ir::Combiner::replace);
                }};
  });
}

Tensor real(const Tensor& z) { return part_of(z, false); }
Tensor imag(const Tensor& z) { return part_of(z, true); }

// A movement also carries the bool mask of what was written.

Tensor as_real(const Tensor& z) {
  Layout layout{real_dtype(z.dtype()), join(z.shape(), {2}), z.strides(), z.storage_offset() * 2};
  for (Size& stride : layout.strides) stride *= 2;
  layout.strides.emplace_back(1);
  return derive(z, std::move(layout), [] {
    return View{movement, &split_parts, [](const Value&, const Value& part) {
                  return part.dtype() == bool_ ? entry_of(part, 0) | entry_of(part, 1) : join_parts(part);
                }};
  });
}

std::optional<Tensor> as_complex(const Tensor& pairs) {
  const int64_t last = pairs.dim() - 1;
  const Shape strides = pairs.strides();
  Layout layout{complex_dtype(pairs.dtype()), omit(pairs.shape(), {last}), {}, pairs.storage_offset() / 2};
  if (real_dtype(layout.dtype) != pairs.dtype() || strides[last] != 1 || layout.offset * 2 != pairs.storage_offset())
    return std::nullopt;
  for (int64_t axis = 0; axis < last; ++axis) {
    layout.strides.push_back(strides[axis] / 2);
    if (layout.strides[axis] * 2 != strides[axis] && layout.shape[axis] != 1) return std::nullopt;
  }
  return derive(pairs, std::move(layout), [&] {
    return View{movement, &join_parts, [last](const Value& parent, const Value& part) {
                  return part.dtype() == bool_ ? ir::broadcast(part, parent.shape(), range(last)) : split_parts(part);
                }};
  });
}

Tensor reinterpret(const Tensor& x, DType dtype) {
  return derive(x, {dtype, x.shape(), x.strides(), x.storage_offset()}, [&] {
    return View{elementwise, [dtype](const Value& parent) { return same_bits(parent, dtype); },
                [](const Value& parent, const Value& part) {
                  return keep_derivatives(parent, same_bits(part, parent.dtype()));
                }};
  });
}

std::optional<Tensor> regroup(const Tensor& x, DType dtype) {
  const DType from = x.dtype();
  Layout layout{dtype, x.shape(), x.strides(), x.storage_offset()};
  if (x.dim() == 0 || layout.strides.back() != 1) return std::nullopt;
  bool fits = true;
  auto rescale = [&](Size& count) {
    const Size bytes = count * itemsize(from);
    count = bytes / itemsize(dtype);
    fits = fits && count * itemsize(dtype) == bytes;
  };
  rescale(layout.shape.back());
  rescale(layout.offset);
  std::for_each(layout.strides.begin(), layout.strides.end() - 1, rescale);
  if (!fits) return std::nullopt;

  const bool splits = itemsize(dtype) < itemsize(from);
  const int64_t ratio = splits ? itemsize(from) / itemsize(dtype) : itemsize(dtype) / itemsize(from);
  const Shape shape = layout.shape;
  return derive(x, std::move(layout), [&] {
    return View{
        movement, [=](const Value& parent) { return regrouped(parent, dtype, shape, ratio, splits); },
        [=](const Value& parent, const Value& part) { return regrouped(part, from, parent.shape(), ratio, !splits); }};
  });
}

Tensor conj(const Tensor& z) {
  return derive(z, layout_of(z), [] {
    return View{elementwise, [](const Value& parent) { return ir::conj(parent); },
                [](const Value&, const Value& part) { return ir::conj(part); }, /*is_strided=*/false};
  });
}

bool is_conjugated(const Tensor& x) {
  bool conjugated = false;
  for (const Tensor::Impl* link = &x.impl(); !link->is_addressable(); link = link->view->parent.get()) {
    conjugated ^= link->view->kind == elementwise && !link->view->is_strided;
  }
  return conjugated && is_complex(x.dtype());
}

Tensor entry(const Tensor& x, const Ints& axes, Reader read, Writer write) {
  return derive(x, {x.dtype(), omit(x.shape(), axes), omit(x.strides(), axes), x.storage_offset()},
                [&] { return View{movement, std::move(read), std::move(write), /*is_strided=*/false}; });
}

Tensor run(const Tensor& x, int64_t axis, Size size, Reader read, Writer write) {
  Layout layout = layout_of(x);
  layout.shape[axis] = size;
  return derive(x, std::move(layout),
                [&] { return View{movement, std::move(read), std::move(write), /*is_strided=*/false}; });
}

std::optional<Tensor> reshape_computed(const Tensor& x, const Shape& shape) {
  const Tensor::Impl& base = x.impl().base();
  const bool is_computed = is_tracing() && base.recording == Recording::current()->id() && !base.memory && !base.link &&
                           !base.contents.value.node().is(ir::kParameter);
  const bool shows_all = provably_equal(x.numel(), numel(base.type.shape)) && !may_repeat(x.shape(), x.strides());
  if (!is_computed || !shows_all) return std::nullopt;
  return derive(x, {x.dtype(), shape, row_major_strides(shape), x.storage_offset()}, [&] {
    View view = reshaping(shape);
    view.is_strided = false;
    return view;
  });
}

Tensor detach(const Tensor& x) {
  return derive(x, layout_of(x), [] { return View{detachment, &ir::detach, &keep_derivatives}; });
}

}  // namespace plait::view
