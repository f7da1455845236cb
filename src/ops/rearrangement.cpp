#include "plait/ops/rearrangement.h"

#include "ops/define.h"
#include "ops/pure.h"
#include "ops/support.h"
#include "plait/ops/indexing.h"
#include "plait/ops/views.h"
#include "primitives/matrices.h"
#include "tensor/views.h"

namespace plait {
namespace {

using ir::Value;
using ir::Values;

/// Unlike arithmetic, joining counts 0-d tensors in full.
DType common_dtype(const Tensors& tensors) {
  require<ValueError>(!tensors.empty(), "expected at least one tensor");
  DType dtype = bool_;
  for (const Tensor& tensor : tensors) dtype = promote_types(dtype, result_type({tensor}));
  return dtype;
}

Tensors each(Tensors tensors, Tensor (*function)(const Tensor&)) {
  for (Tensor& tensor : tensors) tensor = function(tensor);
  return tensors;
}

Value rolled(const Value& x, int64_t axis, Size shift) {
  const Size size = x.shape()[axis];
  if (size == 0) return x;
  const Size tail = shift >= 0 && shift <= size ? shift : shift % size;
  return ir::concat({slice_axis(x, axis, size - tail, tail), slice_axis(x, axis, 0, size - tail)}, axis);
}

/// How far each element of the last two dimensions lies above the main diagonal.
Value heights(const Tensor& input) {
  require_min_rank(input, "input", 2);
  return ir::diagonal_offsets(input.size(-2), input.size(-1));
}

/// A copy of `input` in which `src` replaces the view that `part_of` takes.
template <typename View>
Tensor with_part(std::string_view name, const Tensor& input, const Tensor& src, const View& part_of) {
  return operation(name, [&] {
    Tensor copy = clone(input);
    const Tensor part = part_of(copy);
    require<ShapeError>(src.shape() == part.shape(), "expected src of shape {}, but got {}", part.shape(), src.shape());
    view::write(part, value_as(src, input.dtype()));
    return copy;
  });
}

}  // namespace

Tensor cat(const Tensors& tensors, int64_t dim) {
  if (!is_recording()) return eagerly("cat", &cat, tensors, dim);
  return operation("cat", [&] {
    const DType dtype = common_dtype(tensors);
    Values parts;
    for (const Tensor& tensor : tensors) {
      require_min_rank(tensor, "each tensor", 1);
      // As in PyTorch, an empty vector joins tensors of any shape.
      if (!provably_equal(tensor.shape(), {0})) parts.push_back(value_as(tensor, dtype));
    }
    if (parts.empty()) return value_as(tensors[0], dtype);
    const int64_t axis = wrap_dim(dim, parts[0].rank());
    const Shape others = omit(parts[0].shape(), {axis});
    for (const Value& part : parts) {
      require<ShapeError>(part.rank() == parts[0].rank() && omit(part.shape(), {axis}) == others,
                          "the shapes {} and {} differ outside dimension {}", parts[0].shape(), part.shape(), axis);
    }
    return ir::concat(parts, axis);
  });
}

Tensor stack(const Tensors& tensors, int64_t dim) {
  if (!is_recording()) return eagerly("stack", &stack, tensors, dim);
  return operation("stack", [&] {
    const DType dtype = common_dtype(tensors);
    const int64_t axis = wrap_dim(dim, tensors[0].dim() + 1);
    Values parts;
    for (const Tensor& tensor : tensors) {
      require<ShapeError>(tensor.shape() == tensors[0].shape(), "expected tensors of one shape, but got {} and {}",
                          tensors[0].shape(), tensor.shape());
      parts.push_back(keep_dims(value_as(tensor, dtype), {axis}));
    }
    return ir::concat(parts, axis);
  });
}

Tensor hstack(const Tensors& tensors) {
  const ErrorContext context("hstack");
  return cat(each(tensors, atleast_1d), tensors.empty() || tensors[0].dim() < 2 ? 0 : 1);
}

Tensor vstack(const Tensors& tensors) {
  const ErrorContext context("vstack");
  return cat(each(tensors, atleast_2d), 0);
}

Tensor dstack(const Tensors& tensors) {
  const ErrorContext context("dstack");
  return cat(each(tensors, atleast_3d), 2);
}

Tensor column_stack(const Tensors& tensors) {
  const ErrorContext context("column_stack");
  return cat(each(tensors, [](const Tensor& x) { return x.dim() < 2 ? reshape(x, {x.numel(), 1}) : x; }), 1);
}

Tensor block_diag(const Tensors& tensors) {
  return operation("block_diag", [&] {
    const DType dtype = common_dtype(tensors);
    const Tensors blocks = each(tensors, atleast_2d);
    Size width = 0;
    for (const Tensor& block : blocks) {
      require_rank(block, "each block", 2);
      width += block.size(1);
    }
    Values bands;
    Size left = 0;
    for (const Tensor& block : blocks) {
      bands.push_back(pad(value_as(block, dtype), {0, left}, {0, width - left - block.size(1)}, 0));
      left += block.size(1);
    }
    return ir::concat(bands, 0);
  });
}

Tensor repeat(const Tensor& input, const Shape& repeats) {
  if (!is_recording()) return eagerly("repeat", &repeat, input, repeats);
  return operation("repeat", [&] {
    const int64_t added = std::ssize(repeats) - input.dim();
    require<ShapeError>(added >= 0, "the repeats {} are fewer than the dimensions of {}", repeats, input.shape());
    Shape copies;
    Shape merged;
    Ints own_axes;
    for (int64_t axis = 0; axis < std::ssize(repeats); ++axis) {
      require<ValueError>(repeats[axis] >= 0, "the repeats {} include a negative one", repeats);
      if (!ir::is_one(repeats[axis])) copies.push_back(repeats[axis]);
      merged.push_back(repeats[axis]);
      if (axis < added) continue;
      own_axes.push_back(std::ssize(copies));
      copies.push_back(input.size(axis - added));
      merged.back() *= copies.back();
    }
    return reshape(broadcast(value_of(input), copies, own_axes), merged);
  });
}

Tensor tile(const Tensor& input, const Shape& dims) {
  const ErrorContext context("tile");
  return repeat(input, join(Shape(std::max<int64_t>(input.dim() - std::ssize(dims), 0), 1), dims));
}

Tensor repeat_interleave(const Tensor& input, Size repeats, std::optional<int64_t> dim) {
  if (!is_recording()) return eagerly("repeat_interleave", &repeat_interleave, input, repeats, dim);
  return operation("repeat_interleave", [&] {
    require<ValueError>(repeats >= 0, "expected at least 0 repeats, but got {}", repeats);
    const int64_t axis = dim ? existing_axis(input, *dim) : 0;
    const Value x = value_of(dim ? input : flatten(input));
    const Value copies = spread(x, inserted(x.shape(), axis + 1, repeats), {axis + 1});
    return reshape(copies, placed(x.shape(), {axis}, {x.shape()[axis] * repeats}));
  });
}

Tensor repeat_interleave_each(const Tensor& input, const Tensor& repeats, std::optional<int64_t> dim) {
  return operation("repeat_interleave", [&] {
    require<TypeError>(is_integer(repeats.dtype()), "expected integer repeats, but got {}", repeats.dtype());
    require_rank(atleast_1d(repeats), "repeats", 1);
    const std::vector<int64_t> counts = repeats.to_vector<int64_t>();
    if (counts.size() == 1) return repeat_interleave(input, Size(counts[0]), dim);
    const int64_t axis = dim ? existing_axis(input, *dim) : 0;
    const Tensor source = dim ? input : flatten(input);
    require<ShapeError>(source.size(axis) == std::ssize(counts), "expected repeats for {} entries, but got {}",
                        source.size(axis), counts.size());
    Size total = 0;
    for (int64_t count : counts) {
      require<ValueError>(count >= 0, "expected at least 0 repeats, but got {}", count);
      total += count;
    }
    const Array positions = Array::allocate(int64, {total.value()});
    auto* next = positions.as<int64_t>();
    for (int64_t i = 0; i < std::ssize(counts); ++i) next = std::fill_n(next, counts[i], i);
    return index_select(source, axis, Tensor(positions));
  });
}

Tensor flip(const Tensor& input, const Ints& dims) {
  if (!is_recording()) return eagerly("flip", &flip, input, dims);
  return operation("flip", [&] {
    return reshape(flip(at_least_vector(value_of(input)), wrap_dims(dims, input.dim())), input.shape());
  });
}

Tensor roll(const Tensor& input, const Shape& shifts, const IntOrInts& dims) {
  if (!is_recording()) return eagerly("roll", &roll, input, shifts, dims);
  return operation("roll", [&] {
    require<ValueError>(shifts.size() == std::max<size_t>(dims.size(), 1), "the shifts {} do not match the dims {}",
                        shifts, Ints(dims));
    if (dims.empty()) return reshape(rolled(value_of(flatten(input)), 0, shifts[0]), input.shape());
    Value x = value_of(input);
    for (size_t i = 0; i < dims.size(); ++i) x = rolled(x, existing_axis(input, dims[i]), shifts[i]);
    return x;
  });
}

Tensor rot90(const Tensor& input, int64_t k, const Ints& dims) {
  return operation("rot90", [&] {
    require<ValueError>(dims.size() == 2, "expected two dims, but got {}", dims);
    const Ints axes = wrap_dims(dims, input.dim());
    if (k % 4 == 0) return clone(input);
    if (k % 2 == 0) return flip(input, axes);
    return flip(transpose(input, axes[0], axes[1]), {axes[(k & 3) == 1 ? 0 : 1]});
  });
}

Tensor tril(const Tensor& input, int64_t diagonal) {
  if (!is_recording()) return eagerly("tril", &tril, input, diagonal);
  return operation("tril", [&] { return where(heights(input) <= diagonal, value_of(input), 0); });
}

Tensor triu(const Tensor& input, int64_t diagonal) {
  if (!is_recording()) return eagerly("triu", &triu, input, diagonal);
  return operation("triu", [&] { return where(heights(input) >= diagonal, value_of(input), 0); });
}

Tensor diag(const Tensor& input, int64_t diagonal) {
  const ErrorContext context("diag");
  require<ShapeError>(input.dim() == 1 || input.dim() == 2, "expected a vector or a matrix, but the shape is {}",
                      input.shape());
  return input.dim() == 1 ? diag_embed(input, diagonal) : clone(plait::diagonal(input, diagonal));
}

Tensor diag_embed(const Tensor& input, int64_t offset, int64_t dim1, int64_t dim2) {
  if (!is_recording()) return eagerly("diag_embed", &diag_embed, input, offset, dim1, dim2);
  return operation("diag_embed", [&] {
    require_min_rank(input, "input", 1);
    const int64_t rank = input.dim() + 1;
    const Ints axes = wrap_dims({dim1, dim2}, rank);
    const Size above = max(offset, Size(0));
    const Size below = above - offset;
    const Shape none(rank - 2, 0);
    const Value square = embed_diagonal(value_of(input), rank - 2, rank - 1);
    const Value shifted = pad(square, join(none, {below, above}), join(none, {above, below}), 0);
    return transpose(shifted, inverse_permutation(join(complement(axes, rank), axes)));
  });
}

Tensor select_scatter(const Tensor& input, const Tensor& src, int64_t dim, Size index) {
  return with_part("select_scatter", input, src, [&](const Tensor& x) { return select(x, dim, index); });
}

Tensor slice_scatter(const Tensor& input, const Tensor& src, int64_t dim, std::optional<Size> start,
                     std::optional<Size> end, int64_t step) {
  return with_part("slice_scatter", input, src, [&](const Tensor& x) { return slice(x, dim, start, end, step); });
}

Tensor diagonal_scatter(const Tensor& input, const Tensor& src, int64_t offset, int64_t dim1, int64_t dim2) {
  return with_part("diagonal_scatter", input, src, [&](const Tensor& x) { return diagonal(x, offset, dim1, dim2); });
}

namespace {

template <typename Repeats, auto function>
Tensor interleaved(const Tensor& input, const Repeats& repeats, std::optional<int64_t> dim,
                   std::optional<Size> output_size) {
  Tensor result = function(input, repeats, dim);
  const Size size = result.size(dim.value_or(0));
  require<ShapeError>(output_size.value_or(size) == size, "the result has size {}, not output_size={}", size,
                      output_size.value_or(size));
  return result;
}

const registry::Family kRearrangement(
    "Joining and rearranging",
    {
        {"cat|concat|concatenate(tensors, dim=0)", &cat},
        {"stack(tensors, dim=0)", &stack},
        {"hstack(tensors)", &hstack},
        {"vstack|row_stack(tensors)", &vstack},
        {"dstack(tensors)", &dstack},
        {"column_stack(tensors)", &column_stack},
        {"block_diag(*tensors)", &block_diag},
        {"repeat(input, *repeats)", &repeat},
        {"tile(input, *dims)", &tile},
        {"repeat_interleave(input, repeats, dim=None, *, output_size=None)", &interleaved<Size, &repeat_interleave>},
        {"repeat_interleave(input, repeats, dim=None, *, output_size=None)",
         &interleaved<Tensor, &repeat_interleave_each>},
        {"flip(input, *dims)", &flip},
        {"roll(input, shifts, dims=None)", &roll},
        {"rot90(input, k=1, dims=(0, 1))", &rot90},
        {"tril(input, diagonal=0)", &tril, kInPlace},
        {"triu(input, diagonal=0)", &triu, kInPlace},
        {"diag(input, diagonal=0)", &diag},
        {"diag_embed(input, offset=0, dim1=-2, dim2=-1)", &diag_embed},
        {"select_scatter(input, src, dim, index)", &select_scatter},
        {"slice_scatter(input, src, dim=0, start=None, end=None, step=1)", &slice_scatter},
        {"diagonal_scatter(input, src, offset=0, dim1=0, dim2=1)", &diagonal_scatter},
    });

}  // namespace
}  // namespace plait
