#include "plait/ops/groups.h"

#include "ops/define.h"
#include "ops/support.h"
#include "plait/ops/indexing.h"
#include "plait/ops/sorting.h"
#include "plait/ops/views.h"
#include "transforms/control_flow.h"

namespace plait {
namespace {

using ir::Combiner;
using ir::Value;
using ir::Values;

/// The stable lexicographic order of a matrix's rows: one stable sort for each column, from the last.
Value order_of_rows(const Value& rows) {
  auto by_column = [](const Values& in) {
    return Values{gather(in[0], ir::argsort(gather(in[1], in[0], 0), false), 0)};
  };
  const Size width = rows.shape()[1];
  if (ir::is_one(width)) return ir::argsort(reshape(rows, {rows.shape()[0]}), false);
  return ir::scan(by_column, {ir::iota(rows.shape()[0])}, {transpose(rows, {1, 0})}, width, /*reverse=*/true)[0];
}

enum class Neighbours : uint8_t { as_given, sorted };

/// The values, and then those of the inverse and the counts that are asked for.
Tensors runs_of(const Tensor& input, std::optional<int64_t> dim, Neighbours neighbours, bool with_inverse,
                bool with_counts) {
  return operation(neighbours == Neighbours::sorted ? "unique" : "unique_consecutive", [&] {
    if (neighbours == Neighbours::sorted) require_real(input);
    const int64_t axis = dim ? existing_axis(input, *dim) : 0;
    const Value entries = move_axis(value_of(dim ? input : flatten(input)), axis, 0);
    const Size count = entries.shape()[0];
    const Value rows = reshape(detach(entries), {count, numel(omit(entries.shape(), {0}))});
    const Value order = neighbours == Neighbours::sorted ? order_of_rows(rows) : ir::iota(count);
    const Value sorted = gather(rows, order, 0);
    const Value differs = reduce(not_equal(sorted, gather(sorted, ir::iota(count) - 1, 0)), {1}, Combiner::max);
    const Value is_first = differs | equal(ir::iota(count), 0);
    const Value starts = value_of(flatten(nonzero(tensor_of(is_first))));

    Values results{move_axis(gather(entries, gather(order, starts, 0), 0), 0, axis)};
    if (with_inverse) {
      const Value groups = cumulate(convert(is_first, int64), 0, Combiner::add) - 1;
      const Value inverse = scatter(groups, order, groups, 0, Combiner::replace);
      results.push_back(dim ? inverse : reshape(inverse, input.shape()));
    }
    if (with_counts) {
      const Value bounds = ir::concat({starts, reshape(ir::size_value(count), {1})}, 0);
      results.push_back(slice_axis(bounds, 0, 1, starts.shape()[0]) - starts);
    }
    return tensors_of(results);
  });
}

Unique all_of_runs(const Tensor& input, std::optional<int64_t> dim, Neighbours neighbours) {
  const Tensors results = runs_of(input, dim, neighbours, /*with_inverse=*/true, /*with_counts=*/true);
  return {results[0], results[1], results[2]};
}

Combiner combiner_named(std::string_view reduce) {
  if (reduce == "sum" || reduce == "mean") return Combiner::add;
  if (reduce == "prod") return Combiner::mul;
  if (reduce == "max" || reduce == "amax") return Combiner::max;
  require<ValueError>(reduce == "min" || reduce == "amin",
                      "expected reduce to be 'sum', 'mean', 'prod', 'max' or 'min', but got '{}'", reduce);
  return Combiner::min;
}

/// The axis along which `bounds`, called `name`, cut `data`.
int64_t segmented_axis(const Tensor& data, const Tensor& bounds, std::string_view name) {
  require<TypeError>(is_integer(bounds.dtype()), "expected integer {}, but got {}", name, bounds.dtype());
  require_min_rank(bounds, name, 1);
  const int64_t axis = bounds.dim() - 1;
  require<ShapeError>(data.dim() > axis && pick(data.shape(), range(axis)) == omit(bounds.shape(), {axis}),
                      "expected {} to have the leading dimensions of data, but the shapes are {} and {}", name,
                      bounds.shape(), data.shape());
  return axis;
}

}  // namespace

Unique unique(const Tensor& input, std::optional<int64_t> dim) { return all_of_runs(input, dim, Neighbours::sorted); }

Unique unique_consecutive(const Tensor& input, std::optional<int64_t> dim) {
  return all_of_runs(input, dim, Neighbours::as_given);
}

Tensor segment_reduce(const Tensor& data, std::string_view reduce, const Tensor& offsets,
                      std::optional<Scalar> initial) {
  return operation("segment_reduce", [&] {
    require_floating(data, "data");
    const Combiner combiner = combiner_named(reduce);
    const int64_t axis = segmented_axis(data, offsets, "offsets");
    const Size count = offsets.size(axis) - 1;
    require<ShapeError>(count >= 0, "expected at least one offset, but their shape is {}", offsets.shape());
    const Value bounds = value_as(offsets, int64);
    const Value starts = slice_axis(bounds, axis, 0, count);
    const Value ends = slice_axis(bounds, axis, 1, count);
    const Value size = ir::size_value(data.size(axis));
    ir::check((starts >= 0) & (starts <= ends) & (ends <= size), ir::Failure::index,
              "the segment from {} to {} does not lie within size {}", {starts, ends, size});

    // What lies before the first segment or after the last lands in a spare slot at that end.
    const Tensor positions = tensor_of(ir::iota(pick(data.shape(), range(axis + 1)), axis));
    const Value slots = value_of(searchsorted(tensor_of(bounds), positions, /*right=*/true));
    const Value x = widened(data);
    const Value table = ir::full(placed(x.shape(), {axis}, {count + 2}),
                                 initial.value_or(ir::identity_of(combiner, x.dtype())), x.dtype());
    const Value totals = slice_axis(scatter(table, slots, x, axis, combiner), axis, 1, count);
    if (reduce != "mean") return convert(totals, data.dtype());
    const Value lengths = convert(initial ? maximum(ends - starts, 1) : ends - starts, x.dtype());
    return convert(totals / broadcast(lengths, totals.shape(), range(axis + 1)), data.dtype());
  });
}

namespace {

using registry::Argument;

Argument unpacked_if_alone(const Tensors& results) {
  return results.size() == 1 ? registry::to_argument(results[0]) : registry::to_argument(results);
}

/// PyTorch's form, which takes the segments' lengths too.
Tensor reduce_segments(const Tensor& data, std::string_view reduce, const std::optional<Tensor>& lengths,
                       const std::optional<Tensor>& indices, const std::optional<Tensor>& offsets, int64_t axis,
                       bool unsafe, std::optional<Scalar> initial) {
  return operation("segment_reduce", [&] {
    require<NotImplementedError>(!indices, "segments cannot be given by indices; give their lengths or offsets");
    require<ValueError>(lengths || offsets, "expected lengths or offsets");
    const int64_t last = segmented_axis(data, offsets ? *offsets : *lengths, offsets ? "offsets" : "lengths");
    require<ValueError>(wrap_dim(axis, data.dim()) == last, "expected axis {}, the last of the segments, but got {}",
                        last, axis);
    if (offsets) return segment_reduce(data, reduce, *offsets, initial);
    const Value counts = value_as(*lengths, int64);
    if (!unsafe) {
      const Value total = sum(counts, {last});
      const Value size = ir::size_value(data.size(last));
      ir::check(equal(total, size), ir::Failure::value, "the lengths add up to {}, not to {}", {total, size});
    }
    const Shape none(last + 1, 0);
    const Value bounds = ir::pad(cumulate(counts, last, Combiner::add), placed(none, {last}, {1}), none, 0);
    return segment_reduce(data, reduce, tensor_of(bounds), initial);
  });
}

const registry::Family kGroups(
    "Groups",
    {
        {"unique(input, sorted=True, return_inverse=False, return_counts=False, dim=None)",
         [](const Tensor& input, bool /*sorted*/, bool return_inverse, bool return_counts, std::optional<int64_t> dim) {
           return unpacked_if_alone(runs_of(input, dim, Neighbours::sorted, return_inverse, return_counts));
         }},
        {"unique_consecutive(input, return_inverse=False, return_counts=False, dim=None)",
         [](const Tensor& input, bool return_inverse, bool return_counts, std::optional<int64_t> dim) {
           return unpacked_if_alone(runs_of(input, dim, Neighbours::as_given, return_inverse, return_counts));
         }},
        {"segment_reduce(data, reduce, *, lengths=None, indices=None, offsets=None, axis=0, unsafe=False, "
         "initial=None)",
         &reduce_segments},
    });

}  // namespace
}  // namespace plait
