#include "plait/ops/nn/embeddings.h"

#include "ops/define.h"
#include "ops/nn/maxima.h"
#include "ops/pure.h"
#include "plait/ops/norms.h"
#include "plait/ops/reduction.h"
#include "tensor/views.h"
#include "transforms/custom_call.h"

namespace plait {
namespace {

using ir::Value;
using ir::Values;

void require_indices(const Tensor& tensor, std::string_view name) {
  require<TypeError>(tensor.dtype() == int64 || tensor.dtype() == int32, "expected {} to be int32 or int64, but got {}",
                     name, tensor.dtype());
}

Value is_padding(const Value& index, int64_t padding_idx, Size count) {
  require<IndexError>(-count <= padding_idx && padding_idx < count, "padding_idx {} is out of range for {} rows",
                      padding_idx, count);
  return ir::equal(index, ir::size_value(wrap_index(padding_idx, count)));
}

Value for_each_column(const Value& x, Size width) { return spread(x, join(x.shape(), {width}), {x.rank()}); }

/// `x`, with its derivative multiplied by `factor`.
Value scale_derivative(const Value& x, const Value& factor) {
  ir::CustomRules rules{.name = "scale_derivative", .jvp = [](const Values& in, const Values&, const Values& d) {
                          return Values{d[0] ? d[0] * in[1] : Value()};
                        }};
  return ir::custom_call([](const Values& in) { return Values{in[0]}; }, {x, factor}, std::move(rules))[0];
}

/// For each element of `index`, how many elements equal it.
Value frequencies(const Value& index, Size count, DType dtype) {
  const Value ones = ir::full(index.shape(), 1, int64);
  const Value counts = ir::scatter(ir::full({count}, 0, int64), index, ones, 0, ir::Combiner::add);
  return ir::convert(nn::take(counts, index, 0), dtype);
}

/// Scales the rows that `index` names down to `max_norm`. Like an optimizer's step, it is outside differentiation.
void renormalize_rows(const Tensor& weight, const Value& index, double max_norm, double norm_type) {
  require_floating(weight, "weight");
  const Tensor frozen = view::detach(weight);
  const Value table = value_of(frozen);
  const Value rows = nn::take(table, index, 0);
  const Value norms = value_of(linalg::vector_norm(tensor_of(rows), norm_type, -1, true));
  const Value limited = ir::select(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows);
  view::write(frozen, ir::scatter(table, index, limited, 0, ir::Combiner::replace));
}

/// Which bag each index belongs to. A value of the members has the axes of the indices first.
class Bags {
 public:
  Bags(const Tensor& input, const std::optional<Tensor>& offsets, bool include_last_offset) {
    require<ShapeError>(input.dim() == (offsets ? 1 : 2),
                        "expected input to be [bags, length], or a vector with offsets, but got shape {} {} offsets",
                        input.shape(), offsets ? "with" : "without");
    if (!offsets) return;
    require_indices(*offsets, "offsets");
    require_rank(*offsets, "offsets", 1);
    slots_ = offsets->size(0);
    count_ = slots_ - (include_last_offset ? 1 : 0);
    require<ShapeError>(count_ >= 0, "include_last_offset needs at least one offset");

    const Size length = input.size(0);
    const Value starts = checked_index(*offsets, length + 1);
    const Value is_first = ir::equal(ir::iota(slots_), 0);
    const Value previous = nn::take(starts, ir::iota(slots_) - 1, 0);
    ir::check(ir::select(is_first, ir::equal(starts, 0), previous <= starts), ir::Failure::value,
              "expected offsets to start at 0 and never to fall, but one is {}", {starts});
    const Value openings =
        ir::scatter(ir::full({length + 1}, 0, int64), starts, ir::full_like(starts, 1), 0, ir::Combiner::add);
    bag_ = ir::slice_axis(ir::cumulate(openings, 0, ir::Combiner::add), 0, 0, length) - 1;
  }

  Value combine(const Value& members, ir::Combiner combiner) const {
    if (!bag_) return ir::reduce(members, {1}, combiner);
    const Value start = ir::full(join({slots_}, omit(members.shape(), {0})), ir::identity_of(combiner, members.dtype()),
                                 members.dtype());
    return ir::slice_axis(ir::scatter(start, bag_, members, 0, combiner), 0, 0, count_);
  }

  /// The maxima of the `rows` that are `counted`. The first to attain one takes its derivative.
  Value maxima(const Value& rows, const Value& counted) const {
    const Size width = rows.shape().back();
    const Size members = numel(counted.shape());
    const Value present = for_each_column(counted, width);
    const Value values = ir::select(present, ir::detach(rows), ir::identity_of(ir::Combiner::max, rows.dtype()));
    const Value largest = combine(values, ir::Combiner::max);
    const Value own = bag_ ? nn::take(largest, bag_, 0) : spread(largest, rows.shape(), {1});
    const Value attains = present & (ir::equal(values, own) | is_nan(values));
    const Value order = for_each_column(nn::flat_positions(counted.shape()), width);
    const Value first = combine(ir::select(attains, order, ir::size_value(members)), ir::Combiner::min);
    const Value found = ir::take_along(ir::reshape(rows, {members, width}), first, 0, ir::Unread::zero);
    return ir::select(first < ir::size_value(members), found, 0);
  }

 private:
  /// Null where the bags are the rows of a matrix.
  Value bag_;
  /// One for each offset. What lies past a closing offset falls into the last, which is no bag.
  Size slots_;
  Size count_;
};

}  // namespace

Tensor embedding(const Tensor& input, const Tensor& weight, std::optional<int64_t> padding_idx,
                 std::optional<double> max_norm, double norm_type, bool scale_grad_by_freq) {
  if (!is_recording())
    return eagerly("embedding", &embedding, input, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq);
  return operation("embedding", [&] {
    require_rank(weight, "weight", 2);
    require_indices(input, "input");
    const Size count = weight.size(0), width = weight.size(1);
    const Value index = checked_index(input, count);
    if (max_norm) renormalize_rows(weight, index, *max_norm, norm_type);

    Value rows = nn::take(value_of(weight), index, 0);
    if (padding_idx)
      rows = ir::select(for_each_column(is_padding(index, *padding_idx, count), width), ir::detach(rows), rows);
    if (scale_grad_by_freq && is_inexact(rows.dtype())) {
      rows = scale_derivative(rows, for_each_column(1 / frequencies(index, count, rows.dtype()), width));
    }
    return rows;
  });
}

Tensor embedding_bag(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& offsets,
                     std::optional<double> max_norm, double norm_type, bool scale_grad_by_freq, std::string_view mode,
                     const std::optional<Tensor>& per_sample_weights, bool include_last_offset,
                     std::optional<int64_t> padding_idx) {
  return operation("embedding_bag", [&] {
    nn::choose("mode", mode, {"sum", "mean", "max"});
    require_floating(weight, "weight");
    require<ValueError>(!scale_grad_by_freq || mode != "max", "mode 'max' cannot scale the gradient by frequency");
    const Bags bags(input, offsets, include_last_offset);
    Value rows = widened(embedding(input, weight, {}, max_norm, norm_type, scale_grad_by_freq));
    const Size width = weight.size(1);
    if (per_sample_weights) {
      require<ValueError>(mode == "sum", "per_sample_weights need mode 'sum', but got '{}'", mode);
      require_same_dtype(weight, "weight", *per_sample_weights, "per_sample_weights");
      nn::require_shape(*per_sample_weights, "per_sample_weights", input.shape());
      rows = rows * for_each_column(widened(*per_sample_weights), width);
    }
    const Value counted = padding_idx ? ~is_padding(value_as(input, int64), *padding_idx, weight.size(0))
                                      : ir::full(input.shape(), true, bool_);
    if (mode == "max") return ir::convert(bags.maxima(rows, counted), weight.dtype());

    Value totals =
        bags.combine(padding_idx ? ir::select(for_each_column(counted, width), rows, 0) : rows, ir::Combiner::add);
    if (mode == "mean") {
      const Value sizes = bags.combine(ir::convert(counted, int64), ir::Combiner::add);
      totals = totals / for_each_column(ir::convert(ir::maximum(sizes, 1), totals.dtype()), width);
    }
    return ir::convert(totals, weight.dtype());
  });
}

Tensor one_hot(const Tensor& input, Size num_classes) {
  if (!is_recording()) return eagerly("one_hot", &one_hot, input, num_classes);
  const ErrorContext context("one_hot");
  require_dtype(input, "input", int64);
  if (provably_equal(num_classes, -1)) {
    require<ValueError>(input.numel() > 0, "an empty input does not say how many classes there are: pass num_classes");
    num_classes = max(Size(amax(input).item<int64_t>()), Size(0)) + 1;
  }
  return operation("one_hot", [&] {
    require<ValueError>(num_classes > 0, "expected num_classes to be positive or -1, but got {}", num_classes);
    const Value index = spread(checked_index(input, num_classes), join(input.shape(), {num_classes}), {input.dim()});
    return ir::convert(ir::equal(index, ir::iota(num_classes)), int64);
  });
}

namespace {

using Optional = const std::optional<Tensor>&;

/// ATen's spelling, in which -1 is no padding index.
Tensor look_up(const Tensor& weight, const Tensor& indices, int64_t padding_idx, bool scale_grad_by_freq,
               bool /*sparse*/) {
  return embedding(indices, weight, padding_idx < 0 ? std::nullopt : std::optional(padding_idx), {}, 2,
                   scale_grad_by_freq);
}

Tensor look_up_backward(const Tensor& grad_output, const Tensor& indices, Size num_weights, int64_t padding_idx,
                        bool scale_grad_by_freq) {
  return nn::pull_back_linear(grad_output, {num_weights, grad_output.size(-1)}, [&](const Tensor& weight) {
    return look_up(weight, indices, padding_idx, scale_grad_by_freq, /*sparse=*/false);
  });
}

const registry::Family kEmbeddings(
    "Embeddings",
    {
        // A sparse gradient is the compiler's business.
        {"embedding(input, weight, padding_idx=None, max_norm=None, norm_type=2.0, scale_grad_by_freq=False, "
         "sparse=False)",
         [](const Tensor& input, const Tensor& weight, std::optional<int64_t> padding_idx,
            std::optional<double> max_norm, double norm_type, bool scale_grad_by_freq, bool /*sparse*/) {
           return embedding(input, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq);
         }},
        {"embedding_bag(input, weight, offsets=None, max_norm=None, norm_type=2.0, scale_grad_by_freq=False, "
         "mode='mean', sparse=False, per_sample_weights=None, include_last_offset=False, padding_idx=None)",
         [](const Tensor& input, const Tensor& weight, Optional offsets, std::optional<double> max_norm,
            double norm_type, bool scale_grad_by_freq, std::string_view mode, bool /*sparse*/,
            Optional per_sample_weights, bool include_last_offset, std::optional<int64_t> padding_idx) {
           return embedding_bag(input, weight, offsets, max_norm, norm_type, scale_grad_by_freq, mode,
                                per_sample_weights, include_last_offset, padding_idx);
         }},
        {"one_hot(input, num_classes=-1)", &one_hot},
    });

const registry::Family kAtenEmbeddings(
    nn::kAtenFamily,
    {
        {"aten.embedding(weight, indices, padding_idx=-1, scale_grad_by_freq=False, sparse=False)", &look_up},
        {"aten.embedding_dense_backward(grad_output, indices, num_weights, padding_idx, scale_grad_by_freq)",
         &look_up_backward},
    });

}  // namespace
}  // namespace plait
