// Python's square brackets, and the other operators that take masks.

#include "cpu/library/nonzero.h"
#include "ops/define.h"
#include "ops/nested_list.h"
#include "ops/pure.h"
#include "ops/support.h"
#include "plait/ops/indexing.h"
#include "plait/ops/sorting.h"
#include "plait/ops/views.h"
#include "tensor/overlap.h"
#include "tensor/views.h"

namespace plait {
namespace {

using ir::Combiner;
using ir::Value;

bool is_mask(const Tensor& tensor) { return tensor.dtype() == bool_ || tensor.dtype() == uint8; }

/// How many dimensions of the input an item names.
int64_t dims_named(const Index& item) {
  if (const auto* tensor = std::get_if<Tensor>(&item.value)) return is_mask(*tensor) ? tensor->dim() : 1;
  return std::holds_alternative<Size>(item.value) || std::holds_alternative<Slice>(item.value) ? 1 : 0;
}

std::optional<Size> entry_of(const Index& item) {
  if (const auto* entry = std::get_if<Size>(&item.value)) return *entry;
  const auto* tensor = std::get_if<Tensor>(&item.value);
  return tensor && !is_mask(*tensor) ? fixed_integer(*tensor) : std::nullopt;
}

/// The view that the items which are not tensors select, and the tensors that are left to apply to it.
struct Subscript {
  Tensor base;
  Tensors pickers;
  /// The first axis that each indexes.
  Ints axes;

  Subscript(Tensor base, Tensors pickers, Ints axes)
      : base(std::move(base)), pickers(std::move(pickers)), axes(std::move(axes)) {}

  Subscript(const Tensor& input, const Indices& indices) : base(input) {
    int64_t unnamed = input.dim();
    for (const Index& item : indices) unnamed -= dims_named(item);
    require<IndexError>(unnamed >= 0, "{} indices are too many for the shape {}", input.dim() - unnamed, input.shape());
    int64_t axis = 0;
    for (const Index& item : indices) {
      if (const std::optional<Size> entry = entry_of(item)) {
        base = select(base, axis, *entry);
      } else if (const auto* span = std::get_if<Slice>(&item.value)) {
        if (span->start || span->stop || span->step != 1) base = slice(base, axis, span->start, span->stop, span->step);
        ++axis;
      } else if (const auto* tensor = std::get_if<Tensor>(&item.value)) {
        axis += add_picker(*tensor, axis);
      } else if (std::holds_alternative<NewAxis>(item.value)) {
        base = unsqueeze(base, axis++);
      } else {
        axis += std::exchange(unnamed, 0);
      }
    }
  }

 private:
  /// Gives the number of axes that it takes.
  int64_t add_picker(const Tensor& tensor, int64_t axis) {
    if (!is_mask(tensor)) {
      require<IndexError>(is_integer(tensor.dtype()), "expected integer or bool indices, but got {}", tensor.dtype());
      pickers.push_back(tensor);
      axes.push_back(axis);
      return 1;
    }
    if (tensor.dim() == 0) base = unsqueeze(base, axis);
    const Tensor mask = atleast_1d(tensor);
    const Shape covered = pick(base.shape(), range(axis, axis + mask.dim()));
    require<IndexError>(mask.shape() == covered, "a mask of shape {} does not match the sizes {}", mask.shape(),
                        covered);
    pickers.push_back(mask);
    axes.push_back(axis);
    return mask.dim();
  }
};

/// Reads which elements are not zero.
Array flags_of(const Tensor& mask) {
  const Array flags = to(mask, bool_).array();
  return flags.is_contiguous() ? flags : contiguous_copy(flags);
}

/// The row-major positions of the elements of `mask` that are not zero, which it reads.
Value true_positions(const Tensor& mask) {
  const Array flags = flags_of(mask);
  const Array column = cpu::true_coordinates({flags.data, bool_, {flags.numel()}, {1}});
  return value_of(Tensor(Array{column.data, int64, {column.shape[0]}, {1}}));
}

/// A subscript's tensors as one index into the rows of a table: the base with the indexed axes merged, in front.
class Rows {
 public:
  explicit Rows(const Subscript& subscript) : shape_(subscript.base.shape()) {
    Ints entry_axes;  // Those of 0-d tensors which, as in PyTorch, count as integers for the result's layout.
    for (size_t i = 0; i < subscript.pickers.size(); ++i) {
      const Tensor& tensor = subscript.pickers[i];
      const int64_t axis = subscript.axes[i];
      const Ints taken = range(axis, axis + (is_mask(tensor) ? tensor.dim() : 1));
      const Size size = numel(pick(shape_, taken));
      append(is_mask(tensor) ? true_positions(tensor) : checked_index(tensor, size, Negative::wraps), size);
      axes_ = join(axes_, taken);
      if (tensor.dim() == 0) entry_axes.push_back(axis);
    }
    // The index's dimensions stand where its tensors did, unless something lies between those.
    const Ints others = complement(axes_, std::ssize(shape_));
    std::optional<int64_t> common;
    for (int64_t axis : axes_) {
      if (contains(entry_axes, axis)) continue;
      const int64_t place = std::ranges::lower_bound(others, axis) - others.begin();
      common = common.value_or(place) == place ? place : 0;
    }
    const int64_t rank = index_.rank();
    layout_ = range(rank, rank + std::ssize(others));
    const Ints own = range(rank);
    layout_.insert(layout_.begin() + common.value_or(0), own.begin(), own.end());
  }

  const Ints& axes() const { return axes_; }
  Shape result_shape() const { return pick(join(index_.shape(), omit(shape_, axes_)), layout_); }

  Value read(const Value& base) const { return transpose(gather(table(base), index_, 0), layout_); }

  Value written(const Value& base, const Value& values, Combiner combiner) const {
    const Value updated = scatter(table(base), index_, transpose(values, inverse_permutation(layout_)), 0, combiner);
    return transpose(reshape(updated, pick(shape_, order())), inverse_permutation(order()));
  }

 private:
  void append(const Value& positions, Size size) {
    if (!index_) {
      index_ = positions;
      return;
    }
    try {
      index_ = index_ * ir::size_value(size) + positions;
    } catch (const ShapeError&) {
      fail<IndexError>("indices of the shapes {} and {} do not broadcast", index_.shape(), positions.shape());
    }
  }

  Ints order() const { return join(axes_, complement(axes_, std::ssize(shape_))); }

  Value table(const Value& base) const {
    return reshape(transpose(base, order()), join({numel(pick(shape_, axes_))}, omit(shape_, axes_)));
  }

  Shape shape_;
  Ints axes_;
  Value index_;
  /// The order in which the result has the axes of the rows: the index's, and then the others.
  Ints layout_;
};

/// `values` in `dtype`, without the leading dimensions of size 1 that a write ignores.
Value written_values(const Tensor& values, DType dtype) {
  const Shape& shape = values.shape();
  if (shape.empty()) return fill_value_as(values, dtype);
  return reshape(value_as(values, dtype), Shape(std::ranges::find_if_not(shape, ir::is_one), shape.end()));
}

Value written(const Subscript& subscript, const Tensor& values, bool accumulate) {
  const Value base = value_of(subscript.base);
  const Value update = written_values(values, base.dtype());
  auto replacement = [&](const Shape& shape) {
    const Value repeated = broadcast_argument(update, "the value", shape);
    return accumulate ? base + repeated : repeated;
  };
  if (subscript.pickers.empty()) return replacement(base.shape());

  if (values.dim() > 0) require_same_dtype(subscript.base, "input", values, "values");
  // What one mask selects need not be counted if every selected entry gets the same.
  const Tensor& first = subscript.pickers[0];
  const int64_t axis = subscript.axes[0];
  if (const int64_t end = axis + first.dim();
      subscript.pickers.size() == 1 && is_mask(first) && update.rank() <= base.rank() - end) {
    return where(broadcast(value_as(first, bool_), base.shape(), range(axis, end)), replacement(base.shape()), base);
  }
  const Rows rows(subscript);
  return rows.written(base, broadcast_argument(update, "the value", rows.result_shape()),
                      accumulate ? Combiner::add : Combiner::replace);
}

/// A row of coordinates in `shape` for each of a vector of row-major `positions`.
Value coordinates_of(const Value& positions, const Shape& shape) {
  if (shape.empty()) return ir::full({positions.shape()[0], 0}, 0, int64);
  ir::Values coordinates(shape.size());
  Value rest = keep_dims(positions, {1});
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    const Value size = ir::size_value(shape[axis]);
    coordinates[axis] = rem(rest, size);
    rest = rest / size;
  }
  return ir::concat(coordinates, 1);
}

}  // namespace

Tensor index(const Tensor& input, const Indices& indices) {
  const ErrorContext context("index");
  const Subscript subscript(input, indices);
  if (subscript.pickers.empty()) return subscript.base;
  const auto picks_one = [](const Tensor& picker) { return picker.dim() == 0 && !is_mask(picker); };
  if (is_tracing() && std::ranges::all_of(subscript.pickers, picks_one)) {
    const Rows rows(subscript);
    return view::entry(
        subscript.base, rows.axes(), [rows](const Value& base) { return rows.read(base); },
        [rows](const Value& base, const Value& part) { return rows.written(base, part, Combiner::replace); });
  }
  const auto body = [](const Tensor& base, const Tensors& pickers, const Ints& axes) {
    return Rows({base, pickers, axes}).read(value_of(base));
  };
  return pure_operation("index", body, subscript.base, subscript.pickers, subscript.axes);
}

Tensor index_put_(const Tensor& input, const Indices& indices, const Tensor& values, bool accumulate) {
  const ErrorContext context("index_put_");
  const Subscript subscript(input, indices);
  const Tensor& target = subscript.base;
  if (!view::is_plain_memory(target)) {
    operation("index_put_", [&] {
      view::write(target, written(subscript, values, accumulate));
      return input;
    });
  } else if (subscript.pickers.empty() && !accumulate && bare_number(values)) {
    fill_(target, values);
  } else if (!subscript.pickers.empty() || accumulate || !view::try_store(target, values)) {
    const auto body = [](const Tensor& base, const Tensors& pickers, const Ints& axes, const Tensor& values,
                         bool accumulate) { return written({base, pickers, axes}, values, accumulate); };
    eagerly_into(target, "index_put_", +body, target, subscript.pickers, subscript.axes, values, accumulate);
  }
  return input;
}

Tensor index_put(const Tensor& input, const Indices& indices, const Tensor& values, bool accumulate) {
  return operation("index_put", [&] { return index_put_(clone(input), indices, values, accumulate); });
}

Tensor nonzero(const Tensor& input) {
  const ErrorContext context("nonzero");
  const Tensor coordinates(cpu::true_coordinates(flags_of(input)));
  // A trace would otherwise keep the memory, and see what one call wrote to it in the next.
  return is_recording() ? tensor_of(value_of(coordinates)) : coordinates;
}

Tensor nonzero_static(const Tensor& input, Size size, int64_t fill_value) {
  return operation("nonzero_static", [&] {
    require<ValueError>(size >= 0, "expected a size of at least 0, but got {}", size);
    const Value counts = cumulate(convert(not_equal(value_of(flatten(input)), 0), int64), 0, Combiner::add);
    const Value positions = value_of(searchsorted(tensor_of(counts), tensor_of(ir::iota(size)), /*right=*/true));
    const Value is_found = keep_dims(positions < ir::size_value(input.numel()), {1});
    return select(is_found, coordinates_of(positions, input.shape()), fill_value);
  });
}

Tensor masked_select(const Tensor& input, const Tensor& mask) {
  return operation("masked_select", [&] {
    require_dtype(mask, "mask", bool_);
    const Tensors both = broadcast_tensors({input, mask});
    return index(both[0], {both[1]});
  });
}

Tensor masked_scatter(const Tensor& input, const Tensor& mask, const Tensor& source) {
  return operation("masked_scatter", [&] {
    require_dtype(mask, "mask", bool_);
    require_same_dtype(input, "input", source, "source");
    const Tensors both = broadcast_tensors({input, mask});
    const Value chosen = value_of(flatten(both[1]));
    const Value counted = cumulate(convert(chosen, int64), 0, Combiner::add);
    const Value available = ir::size_value(source.numel());
    ir::check(counted <= available, ir::Failure::value, "the mask selects more than the {} elements of source",
              {available});
    const Value taken = gather(value_of(flatten(source)), counted - 1, 0);
    return reshape(where(chosen, taken, value_of(flatten(both[0]))), both[0].shape());
  });
}

template <>
struct registry::Converter<Index> {
  static std::string annotation() { return "int | slice | Tensor | Sequence | EllipsisType | None"; }

  static bool accepts(const Argument& argument) {
    if (argument.is<Scalar>()) return !is_inexact(argument.as<Scalar>().dtype());
    return argument.is<std::monostate>() || argument.is<Slice>() || argument.is<Ellipsis>() ||
           Converter<NestedList>::accepts(argument);
  }

  static Index from(const Argument& argument) {
    if (argument.is<std::monostate>()) return new_axis;
    if (argument.is<Slice>()) return argument.as<Slice>();
    if (argument.is<Ellipsis>()) return ellipsis;
    if (argument.is<Tensor>()) return argument.as<Tensor>();
    if (Converter<Size>::accepts(argument)) return Converter<Size>::from(argument);
    const Tensor listed = tensor(Converter<NestedList>::from(argument));
    return listed.numel() == 0 ? to(listed, int64) : listed;
  }
};

namespace {

using registry::Argument;

/// ATen's list of indices, in which None takes a whole dimension.
template <auto put>
Tensor put_at(const Tensor& input, const std::vector<std::optional<Tensor>>& tensors, const Tensor& values,
              bool accumulate) {
  static const Index whole = Slice{};
  Indices indices;
  for (const std::optional<Tensor>& tensor : tensors) indices.push_back(tensor ? Index(*tensor) : whole);
  return put(input, indices, values, accumulate);
}

Tensor set_item(const Tensor& input, const Indices& indices, const NestedList& value) {
  if (const auto* number = std::get_if<Scalar>(&value.value)) return index_put_(input, indices, *number);
  const auto* given = std::get_if<Tensor>(&value.value);
  return index_put_(input, indices, given ? *given : tensor(value, input.dtype()));
}

Argument nonzero_as(const Tensor& input, bool as_tuple) {
  return as_tuple ? registry::to_argument(unbind(nonzero(atleast_1d(input)), 1))
                  : registry::to_argument(nonzero(input));
}

const registry::Family kSubscripts("Indexing",
                                   {
                                       {"__getitem__(input, indices)", &index},
                                       {"__setitem__(input, indices, value)", &set_item},
                                       {"index_put(input, indices, values, accumulate=False)", &put_at<&index_put>},
                                       {"index_put_(input, indices, values, accumulate=False)", &put_at<&index_put_>},
                                       {"nonzero(input, *, as_tuple=False)", &nonzero_as},
                                       {"nonzero_static(input, *, size, fill_value=-1)", &nonzero_static},
                                       {"argwhere(input)", &nonzero},
                                       {"masked_select(input, mask)", &masked_select},
                                       {"masked_scatter(input, mask, source)", &masked_scatter, kInPlace},
                                   });

}  // namespace
}  // namespace plait
