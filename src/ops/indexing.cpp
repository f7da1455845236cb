// Reads and writes along one dimension.

#include "plait/ops/indexing.h"

#include "ops/define.h"
#include "ops/pure.h"
#include "ops/support.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

using ir::Combiner;
using ir::Value;

void require_index_dtype(const Tensor& index) {
  require<TypeError>(index.dtype() == int64 || index.dtype() == int32 || provably_equal(index.numel(), 0),
                     "expected an index of int32 or int64, but got {}", index.dtype());
}

/// The positions along one axis of a tensor that a read or a write names. A 0-d tensor counts as a vector.
class Places {
 public:
  /// Whole entries, named by a vector.
  static Places entries(const Tensor& input, int64_t dim, const Tensor& index, Negative negative = Negative::invalid) {
    require_rank(atleast_1d(index), "index", 1);
    return {input, dim, index, negative, /*whole_entries=*/true};
  }

  /// Single elements, named by an index of the input's rank that may be smaller in the other dimensions.
  static Places elements(const Tensor& input, int64_t dim, const Tensor& index) {
    Places places(input, dim, index, Negative::invalid, /*whole_entries=*/false);
    if (provably_equal(index.numel(), 0)) {
      places.index_ = reshape(places.index_, Shape(places.table_.rank(), 0));
    }
    places.require_covered_by(places.table_, "input", {places.axis_});
    return places;
  }

  /// The shape of what is read or written.
  Shape shape() const { return whole_entries_ ? placed(table_.shape(), {axis_}, {index_.shape()[0]}) : index_.shape(); }

  /// `source` as what is written.
  Value values_from(const Tensor& source, std::string_view name) const {
    if (bare_number(source)) return filled(source);
    require<TypeError>(source.dtype() == table_.dtype(), "expected {} to be {}, as input is, but it is {}", name,
                       table_.dtype(), source.dtype());
    const Value values = at_least_vector(value_of(source));
    if (whole_entries_) {
      require<ShapeError>(values.shape() == shape(), "expected {} of shape {}, but got {}", name, shape(),
                          source.shape());
      return values;
    }
    if (provably_equal(numel(shape()), 0)) return filled(0);
    require_covered_by(values, name, {});
    return corner(values, shape());
  }

  Value filled(const Tensor& value) const { return ir::broadcast(fill_value_as(value, table_.dtype()), shape(), {}); }

  Value read() const {
    if (whole_entries_) return move_axis(gather(move_axis(table_, axis_, 0), index_, 0), 0, axis_);
    return take_along(reached(table_), index_, axis_);
  }

  /// `table`, which has the input's shape, with `values` combined into it.
  Value written(const Value& table, const Value& values, Combiner combiner) const {
    if (whole_entries_) {
      return move_axis(scatter(move_axis(table, axis_, 0), index_, move_axis(values, axis_, 0), 0, combiner), 0, axis_);
    }
    const Value updated = put_along(reached(table), index_, values, axis_, combiner);
    return update_slice(table, updated, Shape(table.rank(), 0), Ints(table.rank(), 1));
  }

  /// The input with `values` combined into it. Half precision accumulates in float32.
  Tensor result(const Value& values, Combiner combiner, bool include_self = true) const {
    return finished(combined(values, combiner, include_self));
  }

  Tensor averaged(const Value& values, bool include_self) const {
    const Value total = combined(values, Combiner::add, include_self);
    const DType counting = is_integer(total.dtype()) ? int64 : real_dtype(total.dtype());
    const Value writes = written(ir::full(total.shape(), 0, counting), ir::full(shape(), 1, counting), Combiner::add);
    const Value count = include_self ? writes + 1 : maximum(writes, 1);
    if (counting != int64) return finished(total / convert(count, total.dtype()));
    const Value whole = convert(total, int64);
    return finished(whole / count - convert(rem(whole, count) < 0, int64));
  }

 private:
  Places(const Tensor& input, int64_t dim, const Tensor& index, Negative negative, bool whole_entries)
      : input_shape_(input.shape()),
        table_(at_least_vector(value_of(input))),
        axis_(wrap_dim(dim, input.dim())),
        whole_entries_(whole_entries) {
    require_index_dtype(index);
    index_ = at_least_vector(checked_index(to(index, int64), table_.shape()[axis_], negative));
  }

  static Value corner(const Value& x, const Shape& shape) {
    return slice(x, Shape(x.rank(), 0), shape, Ints(x.rank(), 1));
  }

  /// The part of `table` that single elements can name.
  Value reached(const Value& table) const {
    return corner(table, placed(index_.shape(), {axis_}, {table.shape()[axis_]}));
  }

  void require_covered_by(const Value& x, std::string_view name, const Ints& exempt) const {
    require<ShapeError>(x.rank() == index_.rank(),
                        "expected index and {} to have the same rank, but the shapes are {} and {}", name,
                        index_.shape(), x.shape());
    for (int64_t axis : complement(exempt, x.rank())) {
      require<ShapeError>(index_.shape()[axis] <= x.shape()[axis],
                          "index of shape {} exceeds {} of shape {} in dimension {}", index_.shape(), name, x.shape(),
                          axis);
    }
  }

  Value combined(const Value& values, Combiner combiner, bool include_self) const {
    const DType dtype = combiner == Combiner::replace ? table_.dtype() : compute_dtype(table_.dtype());
    Value start = convert(table_, dtype);
    if (!include_self)
      start = written(start, ir::full(shape(), ir::identity_of(combiner, dtype), dtype), Combiner::replace);
    return written(start, convert(values, dtype), combiner);
  }

  Tensor finished(const Value& table) const { return tensor_of(reshape(convert(table, table_.dtype()), input_shape_)); }

  Shape input_shape_;
  Value table_;
  int64_t axis_;
  bool whole_entries_;
  Value index_;
};

Tensor reduced_into(const Places& places, const Value& values, std::string_view reduce, bool include_self) {
  if (reduce == "mean") return places.averaged(values, include_self);
  if (reduce == "sum") return places.result(values, Combiner::add, include_self);
  if (reduce == "prod") return places.result(values, Combiner::mul, include_self);
  require<ValueError>(reduce == "amax" || reduce == "amin",
                      "expected reduce to be 'sum', 'prod', 'mean', 'amax' or 'amin', but got '{}'", reduce);
  return places.result(values, reduce == "amax" ? Combiner::max : Combiner::min, include_self);
}

}  // namespace

Tensor index_select(const Tensor& input, int64_t dim, const Tensor& index) {
  if (!is_recording()) return eagerly("index_select", &index_select, input, dim, index);
  return operation("index_select", [&] {
    const Value entries = Places::entries(input, dim, index).read();
    return input.dim() == 0 ? reshape(entries, {}) : entries;
  });
}

Tensor index_copy(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source) {
  if (!is_recording()) return eagerly("index_copy", &index_copy, input, dim, index, source);
  return operation("index_copy", [&] {
    const Places places = Places::entries(input, dim, index);
    return places.result(places.values_from(source, "source"), Combiner::replace);
  });
}

Tensor index_add(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source, Scalar alpha) {
  if (!is_recording()) return eagerly("index_add", &index_add, input, dim, index, source, alpha);
  return operation("index_add", [&] {
    const Places places = Places::entries(input, dim, index);
    return places.result(scaled(places.values_from(source, "source"), alpha), Combiner::add);
  });
}

Tensor index_reduce(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                    std::string_view reduce, bool include_self) {
  return operation("index_reduce", [&] {
    const Places places = Places::entries(input, dim, index);
    return reduced_into(places, places.values_from(source, "source"), reduce, include_self);
  });
}

Tensor index_fill(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& value) {
  if (!is_recording()) return eagerly("index_fill", &index_fill, input, dim, index, value);
  return operation("index_fill", [&] {
    const Places places = Places::entries(input, dim, index, Negative::wraps);
    return places.result(places.filled(value), Combiner::replace);
  });
}

Tensor gather(const Tensor& input, int64_t dim, const Tensor& index) {
  if (!is_recording()) return eagerly("gather", &gather, input, dim, index);
  return operation("gather", [&] { return reshape(Places::elements(input, dim, index).read(), index.shape()); });
}

Tensor take_along_dim(const Tensor& input, const Tensor& indices, std::optional<int64_t> dim) {
  if (!is_recording()) return eagerly("take_along_dim", &take_along_dim, input, indices, dim);
  return operation("take_along_dim", [&] {
    if (!dim) return take(input, flatten(indices));
    require_dtype(indices, "indices", int64);
    require_rank(indices, "indices", input.dim());
    const int64_t axis = existing_axis(input, *dim);
    const Shape lines = broadcast_shapes(omit(input.shape(), {axis}), omit(indices.shape(), {axis}));
    auto along_lines = [&](const Value& x) { return broadcast_to(x, inserted(lines, axis, x.shape()[axis])); };
    const Value positions = along_lines(checked_index(indices, input.size(axis), Negative::wraps));
    return tensor_of(take_along(along_lines(value_of(input)), positions, axis));
  });
}

Tensor scatter(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src) {
  if (!is_recording()) return eagerly("scatter", &scatter, input, dim, index, src);
  return operation("scatter", [&] {
    const Places places = Places::elements(input, dim, index);
    return places.result(places.values_from(src, "src"), Combiner::replace);
  });
}

Tensor scatter_add(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src) {
  if (!is_recording()) return eagerly("scatter_add", &scatter_add, input, dim, index, src);
  const ErrorContext context("scatter_add");
  return scatter_reduce(input, dim, index, src, "sum");
}

Tensor scatter_reduce(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src, std::string_view reduce,
                      bool include_self) {
  if (!is_recording()) return eagerly("scatter_reduce", &scatter_reduce, input, dim, index, src, reduce, include_self);
  return operation("scatter_reduce", [&] {
    const Places places = Places::elements(input, dim, index);
    return reduced_into(places, places.values_from(src, "src"), reduce, include_self);
  });
}

Tensor take(const Tensor& input, const Tensor& index) {
  if (!is_recording()) return eagerly("take", &take, input, index);
  return operation("take", [&] {
    require_dtype(index, "index", int64);
    const Value positions = checked_index(index, input.numel(), Negative::wraps);
    return gather(value_of(flatten(input)), positions, 0);
  });
}

Tensor put(const Tensor& input, const Tensor& index, const Tensor& source, bool accumulate) {
  return operation("put", [&] {
    const Places places = Places::entries(flatten(input), 0, flatten(index), Negative::wraps);
    const Value values = places.values_from(flatten(source), "source");
    return reshape(places.result(values, accumulate ? Combiner::add : Combiner::replace), input.shape());
  });
}

namespace {

Tensor scatter_with(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src,
                    std::optional<std::string_view> reduce) {
  if (!reduce) return scatter(input, dim, index, src);
  require<ValueError>(*reduce == "add" || *reduce == "multiply",
                      "expected reduce to be 'add' or 'multiply', but got '{}'", *reduce);
  return scatter_reduce(input, dim, index, src, *reduce == "add" ? "sum" : "prod");
}

const registry::Family kIndexing(
    "Indexing", {
                    {"index_select(input, dim, index)", &index_select},
                    {"index_copy(input, dim, index, source)", &index_copy, kInPlace},
                    {"index_add(input, dim, index, source, *, alpha=1)", &index_add, kInPlace},
                    {"index_reduce(input, dim, index, source, reduce, *, include_self=True)", &index_reduce, kInPlace},
                    {"index_fill(input, dim, index, value)", &index_fill, kInPlace},
                    // A sparse gradient is the compiler's business.
                    {"gather(input, dim, index, *, sparse_grad=False)",
                     [](const Tensor& input, int64_t dim, const Tensor& index, bool /*sparse_grad*/) {
                       return gather(input, dim, index);
                     }},
                    {"take_along_dim(input, indices, dim=None)", &take_along_dim},
                    {"scatter(input, dim, index, src, *, reduce=None)", &scatter_with, kInPlace},
                    {"scatter(input, dim, index, value, *, reduce=None)", &scatter_with, kInPlace},
                    {"scatter_add(input, dim, index, src)", &scatter_add, kInPlace},
                    {"scatter_reduce(input, dim, index, src, reduce, *, include_self=True)", &scatter_reduce, kInPlace},
                    {"take(input, index)", &take},
                    {"put(input, index, source, accumulate=False)", &put, kInPlace},
                });

}  // namespace
}  // namespace plait
