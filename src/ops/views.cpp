#include "plait/ops/views.h"

#include "core/limits.h"
#include "ops/define.h"
#include "ops/support.h"
#include "plait/ops/bits.h"
#include "plait/ops/math.h"
#include "tensor/aliasing.h"
#include "tensor/recording.h"
#include "tensor/views.h"

namespace plait {
namespace {

/// `shape`, with its -1 replaced so that it holds `count` elements.
Shape inferred(const Shape& shape, Size count) {
  Shape result = shape;
  Size* unknown = nullptr;
  for (Size& size : result) {
    if (provably_equal(size, -1)) {
      require<ShapeError>(!unknown, "only one size can be inferred, but got {}", shape);
      unknown = &size;
      size = 1;
    }
    require<ShapeError>(size >= 0, "the shape {} has a negative size", shape);
  }
  if (unknown) {
    const Size rest = numel(result);
    // Where it divides whatever the sizes are, a model can do without the error.
    const bool divides = !provably_equal(rest, 0) && provably_equal(count % rest, 0);
    const Deciding decision(divides ? Guard::Stake::error : Guard::Stake::result);
    require<ShapeError>(rest != 0, "the size -1 in {} is ambiguous, since another is 0", shape);
    *unknown = count / rest;
  }
  require<ShapeError>(numel(result) == count, "the shape {} is invalid for {} elements", shape, count);
  return result;
}

/// One of Python's slice bounds as a position in [0, size]. Assuming that a start lies inside keeps sizes simple.
Size clipped(Size bound, Size size) {
  if (bound >= 0) return bound <= size ? bound : size;
  return bound + size >= 0 ? bound + size : 0;
}

Tensor swapped(const Tensor& input, int64_t first, int64_t second) {
  Ints order = range(input.dim());
  if (first != second) std::swap(order[first], order[second]);
  return view::transpose(input, order);
}

Tensors pieces(const Tensor& input, int64_t axis, const Shape& sizes) {
  Tensors views;
  views.reserve(sizes.size());
  Size start = 0;
  for (Size size : sizes) {
    views.push_back(view::slice(input, axis, start, size, 1));
    start += size;
  }
  return views;
}

}  // namespace

Tensor reshape(const Tensor& input, const Shape& shape) {
  const ErrorContext context("reshape");
  const Shape sizes = inferred(shape, input.numel());
  return view_or_copy(input, [&] {
    if (std::optional<Tensor> viewed = view::reshape(input, sizes)) return *std::move(viewed);
    return operation("reshape", [&] { return ir::reshape(value_of(input), sizes); });
  });
}

Tensor reshape_view(const Tensor& input, const Shape& size) {
  const ErrorContext context("view");
  const Shape sizes = inferred(size, input.numel());
  return view_or_copy(input, [&] {
    std::optional<Tensor> viewed = view::reshape(input, sizes);
    if (!viewed) viewed = view::reshape_computed(input, sizes);
    if (!viewed) {
      fail<ShapeError>("a tensor of shape {} and strides {} cannot be viewed as {}; use reshape", input.shape(),
                       input.strides(), size);
    }
    return *std::move(viewed);
  });
}

Tensor flatten(const Tensor& input, int64_t start_dim, int64_t end_dim) {
  const ErrorContext context("flatten");
  const int64_t first = wrap_dim(start_dim, input.dim());
  const int64_t last = wrap_dim(end_dim, input.dim());
  require<ValueError>(first <= last, "start_dim={} comes after end_dim={}", start_dim, end_dim);
  if (input.dim() == 0) return reshape(input, {1});
  if (first == last) return input;
  const Ints merged = range(first, last + 1);
  return reshape(input, inserted(omit(input.shape(), merged), first, numel(pick(input.shape(), merged))));
}

Tensor unflatten(const Tensor& input, int64_t dim, const Shape& sizes) {
  const ErrorContext context("unflatten");
  const int64_t axis = existing_axis(input, dim);
  require<ValueError>(!sizes.empty(), "expected at least one size");
  const Shape parts = inferred(sizes, input.size(axis));
  Shape shape = omit(input.shape(), {axis});
  shape.insert(shape.begin() + axis, parts.begin(), parts.end());
  return reshape(input, shape);
}

Tensor squeeze(const Tensor& input) { return squeeze(input, range(input.dim())); }

Tensor squeeze(const Tensor& input, const IntOrInts& dim) {
  const ErrorContext context("squeeze");
  Ints axes = wrap_dims(dim, input.dim());
  std::erase_if(axes, [&](int64_t axis) { return input.dim() == 0 || input.size(axis) != 1; });
  if (std::ranges::none_of(pick(input.shape(), axes), &Size::is_symbolic)) {
    return reshape(input, omit(input.shape(), axes));
  }
  // A size that only a guard makes 1 cannot be reshaped away: the counts of elements would not provably agree.
  std::ranges::sort(axes, std::greater());
  Tensor result = input;
  for (int64_t axis : axes) result = view::select(result, axis, 0);
  return result;
}

Tensor unsqueeze(const Tensor& input, int64_t dim) {
  const ErrorContext context("unsqueeze");
  return reshape(input, inserted(input.shape(), wrap_dim(dim, input.dim() + 1), 1));
}

Tensor atleast_1d(const Tensor& input) { return input.dim() < 1 ? unsqueeze(input, 0) : input; }
Tensor atleast_2d(const Tensor& input) { return input.dim() < 2 ? unsqueeze(atleast_1d(input), 0) : input; }
Tensor atleast_3d(const Tensor& input) { return input.dim() < 3 ? unsqueeze(atleast_2d(input), 2) : input; }

Tensor permute(const Tensor& input, const Ints& dims) {
  const ErrorContext context("permute");
  require<ShapeError>(std::ssize(dims) == input.dim(), "expected an order of the {} dimensions of shape {}, but got {}",
                      input.dim(), input.shape(), dims);
  return view::transpose(input, wrap_dims(dims, input.dim()));
}

Tensor transpose(const Tensor& input, int64_t dim0, int64_t dim1) {
  const ErrorContext context("transpose");
  return swapped(input, wrap_dim(dim0, input.dim()), wrap_dim(dim1, input.dim()));
}

Tensor movedim(const Tensor& input, const IntOrInts& source, const IntOrInts& destination) {
  const ErrorContext context("movedim");
  const Ints from = wrap_dims(source, input.dim());
  const Ints to = wrap_dims(destination, input.dim());
  require<ValueError>(from.size() == to.size(), "source {} and destination {} differ in length", from, to);
  if (input.dim() == 0) return input;
  const Ints order = placed(Ints(input.dim()), to, from);
  return view::transpose(input, placed(order, complement(to, input.dim()), complement(from, input.dim())));
}

Tensor t(const Tensor& input) {
  const ErrorContext context("t");
  require<ShapeError>(input.dim() <= 2, "expected at most 2 dimensions, but the shape is {}", input.shape());
  return transpose(input, 0, -1);
}

Tensor mT(const Tensor& input) {
  const ErrorContext context("mT");
  if (input.dim() == 0) return input;
  require_min_rank(input, "input", 2);
  return transpose(input, -2, -1);
}

Tensor mH(const Tensor& input) {
  const ErrorContext context("mH");
  return conj(mT(input));
}

Tensor expand(const Tensor& input, const Shape& size) {
  const ErrorContext context("expand");
  const int64_t added = std::ssize(size) - input.dim();
  auto expect = [&](bool fits) { require<ShapeError>(fits, "cannot expand shape {} to {}", input.shape(), size); };
  expect(added >= 0);
  Shape shape = size;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (axis >= added) {
      const Size own = input.size(axis - added);
      if (provably_equal(shape[axis], -1)) shape[axis] = own;
      expect(ir::is_one(own) || own == shape[axis] || own == 1);
    }
    expect(shape[axis] >= 0);
  }
  return view::expand(input, shape);
}

Tensors broadcast_tensors(const Tensors& tensors) {
  const ErrorContext context("broadcast_tensors");
  Shape shape;
  for (const Tensor& tensor : tensors) shape = broadcast_shapes(shape, tensor.shape());
  Tensors views;
  for (const Tensor& tensor : tensors) views.push_back(view::expand(tensor, shape));
  return views;
}

Tensors meshgrid(const Tensors& tensors, std::string_view indexing) {
  const ErrorContext context("meshgrid");
  require<ValueError>(!tensors.empty(), "expected at least one tensor");
  require<ValueError>(indexing == "ij" || indexing == "xy", "expected indexing to be 'ij' or 'xy', but got '{}'",
                      indexing);
  const int64_t rank = std::ssize(tensors);
  Tensors lines;
  for (int64_t i = 0; i < rank; ++i) {
    require_rank(atleast_1d(tensors[i]), "each tensor", 1);
    require_same_dtype(tensors[0], "the first tensor", tensors[i], "each other");
    const int64_t axis = indexing == "xy" && rank > 1 && i < 2 ? 1 - i : i;
    lines.push_back(reshape(tensors[i], placed(Shape(rank, 1), {axis}, {tensors[i].numel()})));
  }
  return broadcast_tensors(lines);
}

Tensor select(const Tensor& input, int64_t dim, Size index) {
  const ErrorContext context("select");
  const int64_t axis = existing_axis(input, dim);
  return view::select(input, axis, wrap_index(index, input.size(axis)));
}

Tensor narrow(const Tensor& input, int64_t dim, Size start, Size length) {
  const ErrorContext context("narrow");
  const int64_t axis = existing_axis(input, dim);
  const Size size = input.size(axis);
  const Size first = start < 0 ? start + size : start;
  require<IndexError>(first >= 0 && first <= size, "start={} is out of range for size {}", start, size);
  require<ShapeError>(length >= 0 && length <= size - first, "length={} from start={} does not fit size {}", length,
                      start, size);
  return view::slice(input, axis, first, length, 1);
}

Tensor slice(const Tensor& input, int64_t dim, std::optional<Size> start, std::optional<Size> end, int64_t step) {
  const ErrorContext context("slice");
  const int64_t axis = existing_axis(input, dim);
  require<ValueError>(step > 0, "expected a positive step, but got {}; use flip to reverse", step);
  const Size size = input.size(axis);
  const Size first = start ? clipped(*start, size) : 0;
  const Size last = end ? clipped(*end, size) : size;
  // A step this long is seldom taken, and its product with a symbolic size or a stride could overflow.
  constexpr int64_t kLongStep = int64_t{1} << 31;
  const Size length = last >= first ? last - first : 0;
  if (step >= kLongStep && length <= step) return view::slice(input, axis, first, min(length, 1), 1);
  return view::slice(input, axis, first, ceil_div(length, step), step);
}

Tensor diagonal(const Tensor& input, int64_t offset, int64_t dim1, int64_t dim2) {
  const ErrorContext context("diagonal");
  const Ints axes = wrap_dims({dim1, dim2}, input.dim());
  return view::diagonal(input, offset, axes[0], axes[1]);
}

Tensor as_strided(const Tensor& input, const Ints& size, const Ints& stride, std::optional<int64_t> storage_offset) {
  const ErrorContext context("as_strided");
  require<ValueError>(size.size() == stride.size(), "the sizes {} and the strides {} differ in number", size, stride);
  require<ValueError>(std::ranges::none_of(join(size, stride), [](int64_t each) { return each < 0; }),
                      "expected no negative size or stride, but got sizes {} and strides {}", size, stride);
  if (Recording* recording = Recording::current()) {
    recording->reads_strides = true;
    recording->reads_offsets |= storage_offset.has_value();
  }
  return view::strided(input, size, stride, storage_offset ? *storage_offset : input.storage_offset().value());
}

Tensor unfold(const Tensor& input, int64_t dimension, Size size, int64_t step) {
  const ErrorContext context("unfold");
  const int64_t axis = wrap_dim(dimension, input.dim());
  const Tensor line = atleast_1d(input);
  require<ValueError>(step > 0, "expected a positive step, but got {}", step);
  require<ShapeError>(size >= 0 && size <= line.size(axis), "a window of size {} does not fit a dimension of size {}",
                      size, line.size(axis));
  return input.dim() == 0 ? view::slice(line, 0, 0, size, 1) : view::windows(input, axis, size, step);
}

Tensors split(const Tensor& input, Size split_size, int64_t dim) {
  const ErrorContext context("split");
  const int64_t axis = existing_axis(input, dim);
  const Size size = input.size(axis);
  require<ValueError>(split_size > 0 || (split_size == 0 && size == 0), "cannot split size {} into pieces of size {}",
                      size, split_size);
  const int64_t full_pieces = size <= split_size ? 0 : ceil_div(size, split_size).value() - 1;
  require_tensor_count(full_pieces + 1);
  return pieces(input, axis, join(Shape(full_pieces, split_size), {size - split_size * full_pieces}));
}

Tensors split_with_sizes(const Tensor& input, const Shape& split_sizes, int64_t dim) {
  const ErrorContext context("split_with_sizes");
  const int64_t axis = existing_axis(input, dim);
  Size total = 0;
  for (Size size : split_sizes) {
    require<ValueError>(size >= 0, "the sizes {} include a negative one", split_sizes);
    total += size;
  }
  require<ShapeError>(total == input.size(axis), "the sizes {} do not add up to {}", split_sizes, input.size(axis));
  return pieces(input, axis, split_sizes);
}

Tensors chunk(const Tensor& input, int64_t chunks, int64_t dim) {
  const ErrorContext context("chunk");
  const int64_t axis = existing_axis(input, dim);
  require<ValueError>(chunks > 0, "expected a positive number of chunks, but got {}", chunks);
  if (input.size(axis) == 0) return tensor_split(input, chunks, axis);
  return split(input, ceil_div(input.size(axis), chunks), axis);
}

Tensors tensor_split(const Tensor& input, int64_t sections, int64_t dim) {
  const ErrorContext context("tensor_split");
  const int64_t axis = existing_axis(input, dim);
  require<ValueError>(sections > 0, "expected a positive number of sections, but got {}", sections);
  require_tensor_count(sections);
  Shape sizes;
  for (int64_t i = 0; i < sections; ++i) sizes.push_back(ceil_div(input.size(axis) - i, sections));
  return pieces(input, axis, sizes);
}

Tensors unbind(const Tensor& input, int64_t dim) {
  const ErrorContext context("unbind");
  const int64_t axis = existing_axis(input, dim);
  require_tensor_count(input.size(axis).value());
  Tensors entries;
  for (int64_t i : range(input.size(axis).value())) entries.push_back(view::select(input, axis, i));
  return entries;
}

namespace {

using registry::StrictTensor;

Tensor reverse_dims(const Tensor& input) {
  Ints order = range(input.dim());
  std::ranges::reverse(order);
  return view::transpose(input, order);
}

/// A start that a transform computes gives a copy.
Tensor narrow_from(const Tensor& input, int64_t dim, const StrictTensor& start, Size length) {
  if (const std::optional<Size> fixed = fixed_integer(start)) return narrow(input, dim, *fixed, length);
  return operation("narrow", [&] {
    require_rank(start, "start", 0);
    const int64_t axis = existing_axis(input, dim);
    const Size size = input.size(axis);
    require<ShapeError>(length >= 0 && length <= size, "length={} does not fit size {}", length, size);
    require<TypeError>(is_integer(start.dtype()), "expected an integer start, but got {}", start.dtype());
    const ir::Value given = value_as(start, int64);
    const ir::Value first = select(given < 0, given + ir::size_value(size), given);
    ir::check((first >= 0) & (first <= ir::size_value(size - length)), ir::Failure::index,
              "length={} from start={} does not fit size {}", {ir::size_value(length), given, ir::size_value(size)});
    const ir::Value index = first + ir::iota(length);
    const auto read = [=](const ir::Value& whole) {
      return move_axis(gather(move_axis(whole, axis, 0), index, 0), 0, axis);
    };
    const auto write = [=](const ir::Value& whole, const ir::Value& part) {
      const ir::Value rows = move_axis(whole, axis, 0);
      return move_axis(ir::scatter(rows, index, move_axis(part, axis, 0), 0, ir::Combiner::replace), 0, axis);
    };
    return view::run(input, axis, length, read, write);
  });
}

Tensors split_at(const Tensor& input, const Shape& indices, int64_t dim) {
  Tensors views;
  std::optional<Size> start;
  for (Size end : indices) views.push_back(slice(input, dim, std::exchange(start, end), end));
  views.push_back(slice(input, dim, start));
  return views;
}

const registry::Family kViews(
    "Views", {
                 {"reshape(input, *shape)", &reshape},
                 {"reshape_as(input, other)",
                  [](const Tensor& input, const StrictTensor& other) { return reshape(input, other.shape()); }},
                 {"view(input, *size)", &reshape_view},
                 {"view(input, dtype)", &reinterpret_view},
                 {"view_as(input, other)",
                  [](const Tensor& input, const StrictTensor& other) { return reshape_view(input, other.shape()); }},
                 {"flatten(input, start_dim=0, end_dim=-1)", &flatten},
                 {"ravel(input)", [](const Tensor& input) { return flatten(contiguous(input)); }},
                 {"unflatten(input, dim, sizes)", &unflatten},
                 {"squeeze(input)", overload<const Tensor&>(&squeeze)},
                 {"squeeze(input, *dim)", [](const Tensor& input, const Ints& dim) { return squeeze(input, dim); }},
                 {"unsqueeze(input, dim)", &unsqueeze},
                 {"atleast_1d(input)", &atleast_1d},
                 {"atleast_2d(input)", &atleast_2d},
                 {"atleast_3d(input)", &atleast_3d},
                 {"permute(input, *dims)", &permute},
                 {"transpose|swapdims(input, dim0, dim1)", &transpose},
                 {"swapaxes(input, axis0, axis1)", &transpose},
                 {"movedim|moveaxis(input, source, destination)", &movedim},
                 {"t(input)", &t},
                 {"T(input)", &reverse_dims},
                 {"H(input)", [](const Tensor& input) { return conj(t(input)); }},
                 {"mT(input)", &mT},
                 {"mH|adjoint(input)", &mH},
                 {"expand|broadcast_to(input, *size)", &expand},
                 {"expand_as(input, other)",
                  [](const Tensor& input, const StrictTensor& other) { return expand(input, other.shape()); }},
                 {"broadcast_tensors(*tensors)", &broadcast_tensors},
                 {"meshgrid(*tensors, indexing=None)",
                  [](const Tensors& tensors, std::optional<std::string_view> indexing) {
                    return meshgrid(tensors, indexing.value_or("ij"));
                  }},
                 {"select(input, dim, index)", &select},
                 {"narrow(input, dim, start, length)", &narrow_from},
                 {"narrow(input, dim, start, length)", &narrow},
                 {"slice(input, dim=0, start=None, end=None, step=1)", &slice},
                 {"diagonal(input, offset=0, dim1=0, dim2=1)", &diagonal},
                 {"linalg.diagonal(A, *, offset=0, dim1=-2, dim2=-1)", &diagonal},
                 {"as_strided(input, size, stride, storage_offset=None)", &as_strided},
                 {"unfold(input, dimension, size, step)", &unfold},
                 {"split(input, split_size, dim=0)", &split},
                 {"split|split_with_sizes(input, split_sizes, dim=0)", &split_with_sizes},
                 {"chunk(input, chunks, dim=0)", &chunk},
                 {"tensor_split(input, sections, dim=0)", &tensor_split},
                 {"tensor_split(input, indices, dim=0)", &split_at},
                 {"tensor_split(input, tensor_indices_or_sections, dim=0)",
                  [](const Tensor& input, const StrictTensor& indices, int64_t dim) {
                    require_rank(indices, "the indices", 1);
                    require_dtype(indices, "the indices", int64);
                    return split_at(input, to_shape(indices.to_vector<int64_t>()), dim);
                  }},
                 {"unbind(input, dim=0)", &unbind},
             });

}  // namespace
}  // namespace plait
