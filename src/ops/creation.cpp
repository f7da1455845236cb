#include "plait/ops/creation.h"

#include <cmath>
#include <limits>

#include "ops/define.h"
#include "ops/nested_list.h"
#include "ops/pure.h"
#include "ops/support.h"
#include "primitives/matrices.h"

namespace plait {
namespace {

using ir::Value;
using NestedItems = std::vector<NestedList>;

Shape checked_shape(Shape shape) {
  for (Size size : shape) require<ShapeError>(size >= 0, "the shape {} has a negative size", shape);
  return shape;
}

/// What nested lists hold: their shape, their numbers and tensors in order, and the dtype that holds those.
class Contents {
 public:
  explicit Contents(const NestedList& data) : shape_(shape_of(data)) { visit(data, 0); }

  DType dtype() const { return leaves_.empty() ? default_dtype() : dtype_; }

  Value value(DType dtype) const {
    if (has_tensors_ || shape_.empty()) return joined(dtype);
    const Array elements = Array::allocate(dtype, to_ints(shape_));
    std::byte* next = elements.data.get();
    for (const NestedList* leaf : leaves_) {
      const Scalar number = std::get<Scalar>(leaf->value);
      require_representable(number, dtype);
      number.store(next, dtype);
      next += itemsize(dtype);
    }
    return value_of(Tensor(elements));
  }

 private:
  static Shape shape_of(const NestedList& data) {
    if (const auto* tensor = std::get_if<Tensor>(&data.value)) return tensor->shape();
    const auto* items = std::get_if<NestedItems>(&data.value);
    if (!items) return {};
    return join({std::ssize(*items)}, items->empty() ? Shape() : shape_of(items->front()));
  }

  void visit(const NestedList& data, size_t depth) {
    auto expect = [&](bool fits) {
      if (fits) return;
      fail<ShapeError>("the lists are ragged: expected an item of shape {}, but got {}",
                       Shape(shape_.begin() + std::ptrdiff_t(depth), shape_.end()), shape_of(data));
    };
    if (const auto* items = std::get_if<NestedItems>(&data.value)) {
      expect(depth < shape_.size() && shape_[depth] == std::ssize(*items));
      for (const NestedList& item : *items) visit(item, depth + 1);
      return;
    }
    leaves_.push_back(&data);
    if (const auto* tensor = std::get_if<Tensor>(&data.value)) {
      expect(std::ranges::equal(tensor->shape(), std::span(shape_).subspan(depth)));
      dtype_ = promote_types(dtype_, result_type({*tensor}));
      has_tensors_ = true;
    } else {
      expect(depth == shape_.size());
      dtype_ = promote_types(dtype_, default_dtype_for(std::get<Scalar>(data.value)));
    }
  }

  Value joined(DType dtype) const {
    ir::Values parts;
    for (const NestedList* leaf : leaves_) {
      const auto* number = std::get_if<Scalar>(&leaf->value);
      if (number) require_representable(*number, dtype);
      const Value part = number ? ir::literal(*number, dtype) : value_as(std::get<Tensor>(leaf->value), dtype);
      if (leaves_.size() == 1) return reshape(part, shape_);
      parts.push_back(reshape(part, {numel(part.shape())}));
    }
    return reshape(ir::concat(parts, 0), shape_);
  }

  Shape shape_;
  std::vector<const NestedList*> leaves_;
  DType dtype_ = bool_;
  bool has_tensors_ = false;
};

std::optional<Size> as_size(const Number& number) {
  if (const auto* size = std::get_if<Size>(&number.value)) return *size;
  const auto& scalar = std::get<Scalar>(number.value);
  return is_inexact(scalar.dtype()) ? std::nullopt : std::optional<Size>(scalar.to_int());
}

double as_double(const Number& number) {
  if (const std::optional<Size> size = as_size(number)) return static_cast<double>(size->value());
  const auto& scalar = std::get<Scalar>(number.value);
  require<TypeError>(scalar.dtype() == float64, "expected real numbers, but got {}", scalar);
  return scalar.to_double();
}

template <typename T>
void require_progress(T start, T end, T step) {
  require<ValueError>(step != 0, "the step cannot be 0");
  require<ValueError>(step > 0 ? end >= start : end <= start, "steps of {} do not lead from {} to {}", step, start,
                      end);
}

Value whole_range(Size start, Size end, Size step) {
  require_progress(start, end, step);
  Value positions = ir::iota(step > 0 ? ceil_div(end - start, step) : ceil_div(start - end, -step));
  if (!ir::is_one(step)) positions = positions * ir::size_value(step);
  return provably_equal(start, 0) ? positions : positions + ir::size_value(start);
}

/// As in PyTorch, the numbers themselves set the length, and for integer elements are then truncated.
Value real_range(double start, double end, double step, DType dtype) {
  require<ValueError>(std::isfinite(start) && std::isfinite(end), "expected finite ends, but got {} and {}", start,
                      end);
  require_progress(start, end, step);
  const double count = std::ceil((end - start) / step);
  require<ShapeError>(count < 0x1p62, "{} elements are too many", count);
  const Value positions = convert(ir::iota(static_cast<int64_t>(count)), float64);
  if (is_integer(dtype)) return convert(std::trunc(start) + positions * std::trunc(step), dtype);
  return convert(start + positions * step, dtype);
}

/// In double precision, and counted from the nearer end, so that both are exact.
Value evenly_spaced(const Tensor& start, const Tensor& end, Size steps, DType dtype) {
  require_rank(start, "start", 0);
  require_rank(end, "end", 0);
  require<ValueError>(steps >= 0, "expected at least 0 steps, but got {}", steps);
  require<TypeError>(is_complex(dtype) || !is_complex(result_type({start, end})), "{} cannot hold complex ends", dtype);
  const DType wide = promote_types(dtype, float64);
  const Value first = value_as(start, wide);
  const Value last = value_as(end, wide);
  const Value intervals = ir::size_value(max(steps - 1, 1));
  const Value step = (last - first) / convert(intervals, wide);
  const Value position = ir::iota(steps);
  const Value in_front = position * 2 < intervals;
  return select(in_front, first, last) + step * convert(select(in_front, position, position - intervals), wide);
}

DType spacing_dtype(const Tensor& start, const Tensor& end, std::optional<DType> dtype) {
  return dtype.value_or(is_complex(result_type({start, end})) ? complex_dtype(default_dtype()) : default_dtype());
}

Tensor filled(std::string_view name, const Shape& size, const Tensor& fill_value, DType dtype) {
  if (!is_recording()) return eagerly(name, &filled, name, size, fill_value, dtype);
  return operation(name, [&] { return ir::broadcast(fill_value_as(fill_value, dtype), checked_shape(size), {}); });
}

/// How many elements of a matrix lie at most `highest` above the diagonal.
int64_t count_up_to(int64_t rows, int64_t columns, int64_t highest) {
  // The lengths of the first `n` rows of a triangle, cut off at `columns`.
  auto staircase = [&](__int128 n) {
    const __int128 rising = std::clamp<__int128>(n, 0, columns);
    return rising * (rising + 1) / 2 + std::max<__int128>(n - rising, 0) * columns;
  };
  return static_cast<int64_t>(staircase(__int128{rows} + highest) - staircase(highest));
}

/// The coordinates of the elements that lie from `lowest` to `highest` above the diagonal.
Tensor band_indices(int64_t rows, int64_t columns, int64_t lowest, int64_t highest, DType dtype) {
  numel(checked_shape({rows, columns}));  // Throws if it overflows.
  require<TypeError>(dtype == int32 || dtype == int64, "expected int32 or int64, but got {}", dtype);
  lowest = std::clamp(lowest, -rows, columns);
  highest = std::clamp(highest, -rows, columns);
  auto first = [&](int64_t row) { return std::clamp(lowest, -row, columns - row) + row; };
  auto end = [&](int64_t row) { return std::clamp(highest, -row - 1, columns - row - 1) + row + 1; };
  const int64_t count = count_up_to(rows, columns, highest) - count_up_to(rows, columns, lowest - 1);
  const Array coordinates = Array::allocate(int64, {2, count});
  auto* next = coordinates.as<int64_t>();
  for (int64_t row = std::max<int64_t>(-highest, 0); next != coordinates.as<int64_t>() + count; ++row) {
    for (int64_t column = first(row); column < end(row); ++column, ++next) {
      next[0] = row;
      next[count] = column;
    }
  }
  return to(Tensor(coordinates), dtype, /*copy=*/true);
}

}  // namespace

Tensor tensor(const NestedList& data, std::optional<DType> dtype) {
  return operation("tensor", [&] {
    const Contents contents(data);
    return contents.value(dtype.value_or(contents.dtype()));
  });
}

Tensor zeros(const Shape& size, std::optional<DType> dtype) {
  return filled("zeros", size, 0, dtype.value_or(default_dtype()));
}
Tensor ones(const Shape& size, std::optional<DType> dtype) {
  return filled("ones", size, 1, dtype.value_or(default_dtype()));
}
Tensor empty(const Shape& size, std::optional<DType> dtype) {
  return filled("empty", size, 0, dtype.value_or(default_dtype()));
}
Tensor full(const Shape& size, const Tensor& fill_value, std::optional<DType> dtype) {
  return filled("full", size, fill_value, dtype.value_or(result_type({fill_value})));
}

Tensor zeros_like(const Tensor& input, std::optional<DType> dtype) { return new_zeros(input, input.shape(), dtype); }
Tensor ones_like(const Tensor& input, std::optional<DType> dtype) { return new_ones(input, input.shape(), dtype); }
Tensor empty_like(const Tensor& input, std::optional<DType> dtype) { return new_empty(input, input.shape(), dtype); }
Tensor full_like(const Tensor& input, const Tensor& fill_value, std::optional<DType> dtype) {
  return filled("full_like", input.shape(), fill_value, dtype.value_or(input.dtype()));
}

Tensor new_zeros(const Tensor& input, const Shape& size, std::optional<DType> dtype) {
  return filled("new_zeros", size, 0, dtype.value_or(input.dtype()));
}
Tensor new_ones(const Tensor& input, const Shape& size, std::optional<DType> dtype) {
  return filled("new_ones", size, 1, dtype.value_or(input.dtype()));
}
Tensor new_empty(const Tensor& input, const Shape& size, std::optional<DType> dtype) {
  return filled("new_empty", size, 0, dtype.value_or(input.dtype()));
}
Tensor new_full(const Tensor& input, const Shape& size, const Tensor& fill_value, std::optional<DType> dtype) {
  return filled("new_full", size, fill_value, dtype.value_or(input.dtype()));
}

Tensor arange(Number start, Number end, Number step, std::optional<DType> dtype) {
  if (!is_recording())
    return eagerly("arange", overload<Number, Number, Number, std::optional<DType>>(&arange), start, end, step, dtype);
  return operation("arange", [&] {
    const std::optional<Size> first = as_size(start);
    const std::optional<Size> last = as_size(end);
    const std::optional<Size> stride = as_size(step);
    if (first && last && stride) return convert(whole_range(*first, *last, *stride), dtype.value_or(int64));
    return real_range(as_double(start), as_double(end), as_double(step), dtype.value_or(default_dtype()));
  });
}

Tensor arange(Number end, std::optional<DType> dtype) { return arange(0, end, 1, dtype); }

Tensor linspace(const Tensor& start, const Tensor& end, Size steps, std::optional<DType> dtype) {
  if (!is_recording()) return eagerly("linspace", &linspace, start, end, steps, dtype);
  return operation("linspace", [&] {
    const DType result = spacing_dtype(start, end, dtype);
    auto whole_if_due = [&](const Tensor& bound) { return is_integer(result) ? to(bound, result) : bound; };
    return convert(evenly_spaced(whole_if_due(start), whole_if_due(end), steps, result), result);
  });
}

Tensor logspace(const Tensor& start, const Tensor& end, Size steps, double base, std::optional<DType> dtype) {
  return operation("logspace", [&] {
    const DType result = spacing_dtype(start, end, dtype);
    return convert(pow(base, evenly_spaced(start, end, steps, result)), result);
  });
}

Tensor eye(Size n, std::optional<Size> m, std::optional<DType> dtype) {
  if (!is_recording()) return eagerly("eye", &eye, n, m, dtype);
  return operation("eye", [&] {
    const Shape shape = checked_shape({n, m.value_or(n)});
    if (provably_equal(shape[0], shape[1])) return ir::delta(n, dtype.value_or(default_dtype()));
    return ir::identity_matrix(shape, dtype.value_or(default_dtype()));
  });
}

Tensor tril_indices(int64_t row, int64_t col, int64_t offset, DType dtype) {
  const ErrorContext context("tril_indices");
  return band_indices(row, col, std::numeric_limits<int64_t>::min(), offset, dtype);
}

Tensor triu_indices(int64_t row, int64_t col, int64_t offset, DType dtype) {
  const ErrorContext context("triu_indices");
  return band_indices(row, col, offset, std::numeric_limits<int64_t>::max(), dtype);
}

namespace registry {

bool Converter<NestedList>::accepts(const Argument& argument) {
  if (!argument.is<Argument::List>()) return Converter<Tensor>::accepts(argument);
  return std::ranges::all_of(argument.as<Argument::List>(), accepts);
}

NestedList Converter<NestedList>::from(const Argument& argument) {
  if (argument.is<Scalar>()) return argument.as<Scalar>();
  if (!argument.is<Argument::List>()) return Converter<Tensor>::from(argument);
  return NestedList(Converter<NestedItems>::from(argument));
}

}  // namespace registry

namespace {

using OptionalDType = std::optional<DType>;

const registry::Family kCreation("Creation",
                                 {
                                     {"tensor(data, *, dtype=None)",
                                      [](const NestedList& data, OptionalDType dtype) { return tensor(data, dtype); }},
                                     {"zeros(*size, dtype=None)", &zeros},
                                     {"ones(*size, dtype=None)", &ones},
                                     {"empty(*size, dtype=None)", &empty},
                                     {"full(size, fill_value, *, dtype=None)", &full},
                                     {"zeros_like(input, *, dtype=None)", &zeros_like},
                                     {"ones_like(input, *, dtype=None)", &ones_like},
                                     {"empty_like(input, *, dtype=None)", &empty_like},
                                     {"full_like(input, fill_value, *, dtype=None)", &full_like},
                                     {"new_zeros(input, *size, dtype=None)", &new_zeros},
                                     {"new_ones(input, *size, dtype=None)", &new_ones},
                                     {"new_empty(input, *size, dtype=None)", &new_empty},
                                     {"new_full(input, size, fill_value, *, dtype=None)", &new_full},
                                     {"arange(end, *, dtype=None)", overload<Number, OptionalDType>(&arange)},
                                     {"arange(start, end, step=1, *, dtype=None)",
                                      overload<Number, Number, Number, OptionalDType>(&arange)},
                                     {"linspace(start, end, steps, *, dtype=None)", &linspace},
                                     {"logspace(start, end, steps, base=10.0, *, dtype=None)", &logspace},
                                     {"tril_indices(row, col, offset=0, *, dtype=int64)", &tril_indices},
                                     {"triu_indices(row, col, offset=0, *, dtype=int64)", &triu_indices},
                                     {"eye(n, m=None, *, dtype=None)", &eye},
                                 });

}  // namespace
}  // namespace plait
