#include "plait/ops/nn/layers.h"

#include <limits>

#include "ops/define.h"
#include "ops/nn/support.h"
#include "plait/ops/norms.h"
#include "plait/ops/products.h"
#include "plait/ops/rearrangement.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"
#include "tensor/views.h"
#include "transforms/custom_call.h"

namespace plait {
namespace {

using ir::Value;
using ir::Values;

Value add_bias(const Value& product, const Tensor& input, const std::optional<Tensor>& bias) {
  if (!bias) return product;
  require_same_dtype(input, "input", *bias, "bias");
  return product + broadcast_argument(value_of(*bias), "bias", product.shape());
}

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

/// Repeats each of the heads of a key or a value for the queries that share it.
Tensor share_heads(const Tensor& shared, std::string_view name, const Tensor& query) {
  require_min_rank(query, "query", 3);
  require_min_rank(shared, name, 3);
  const Size heads = shared.size(-3);
  require<ShapeError>(heads > 0 && query.size(-3) % heads == 0, "the {} heads of {} do not divide the {} of query",
                      heads, name, query.size(-3));
  return repeat_interleave(shared, query.size(-3) / heads, -3);
}

Value mask_scores(Value scores, const std::optional<Tensor>& mask, bool is_causal, DType query_dtype) {
  constexpr double kNever = -std::numeric_limits<double>::infinity();
  const Shape shape = scores.shape();
  if (is_causal) {
    const Shape square = pick(shape, nn::last_axes(scores, 2));
    scores = ir::select(ir::iota(square, 1) <= ir::iota(square, 0), scores, kNever);
  }
  if (!mask) return scores;
  if (mask->dtype() == bool_)
    return ir::select(broadcast_argument(value_of(*mask), "attn_mask", shape), scores, kNever);
  require<TypeError>(mask->dtype() == query_dtype || mask->dtype() == float32,
                     "expected attn_mask to be bool, float32 or {} as query is, but got {}", query_dtype,
                     mask->dtype());
  return scores + broadcast_argument(value_as(*mask, scores.dtype()), "attn_mask", shape);
}

}  // namespace

Tensor linear(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias) {
  return operation("linear", [&] {
    require_min_rank(input, "input", 1);
    require_same_dtype(input, "input", weight, "weight");
    require<ShapeError>((weight.dim() == 1 || weight.dim() == 2) && weight.size(-1) == input.size(-1),
                        "expected weight to be [out, {}] for an input of shape {}, but got {}", input.size(-1),
                        input.shape(), weight.shape());
    const int64_t in = input.dim() - 1;
    const Ints out = weight.dim() == 2 ? Ints{in + 1} : Ints{};
    const Value product =
        ir::contract(value_of(input), range(in + 1), value_of(weight), join(out, {in}), join(range(in), out));
    return add_bias(product, input, bias);
  });
}

Tensor bilinear(const Tensor& input1, const Tensor& input2, const Tensor& weight, const std::optional<Tensor>& bias) {
  return operation("bilinear", [&] {
    require_min_rank(input1, "input1", 1);
    require_rank(weight, "weight", 3);
    require_same_dtype(input1, "input1", input2, "input2");
    require_same_dtype(input1, "input1", weight, "weight");
    const Ints batch = range(input1.dim() - 1);
    nn::require_shape(input1, "input1", join(pick(input1.shape(), batch), {weight.size(1)}));
    nn::require_shape(input2, "input2", join(pick(input1.shape(), batch), {weight.size(2)}));
    const int64_t out = input1.dim(), first = out + 1, second = out + 2;
    const Ints partial = join(batch, {out, second});
    const Value forms =
        ir::contract(widened(input1), join(batch, {first}), widened(weight), {out, first, second}, partial);
    const Value product = ir::contract(forms, partial, widened(input2), join(batch, {second}), join(batch, {out}));
    return add_bias(ir::convert(product, input1.dtype()), input1, bias);
  });
}

Tensor embedding(const Tensor& input, const Tensor& weight, std::optional<int64_t> padding_idx,
                 std::optional<double> max_norm, double norm_type, bool scale_grad_by_freq) {
  return operation("embedding", [&] {
    require_rank(weight, "weight", 2);
    require<TypeError>(input.dtype() == int64 || input.dtype() == int32, "expected int32 or int64 indices, but got {}",
                       input.dtype());
    const Size count = weight.size(0);
    const Value index = checked_index(input, count);
    if (max_norm) renormalize_rows(weight, index, *max_norm, norm_type);

    Value rows = nn::take(value_of(weight), index, 0);
    const auto for_each_column = [&](const Value& x) { return spread(x, rows.shape(), {index.rank()}); };
    if (padding_idx) {
      require<IndexError>(-count <= *padding_idx && *padding_idx < count, "padding_idx {} is out of range for {} rows",
                          *padding_idx, count);
      const Value is_padding = ir::equal(index, ir::size_value(wrap_index(*padding_idx, count)));
      rows = ir::select(for_each_column(is_padding), ir::detach(rows), rows);
    }
    if (scale_grad_by_freq && is_inexact(rows.dtype())) {
      rows = scale_derivative(rows, for_each_column(1 / frequencies(index, count, rows.dtype())));
    }
    return rows;
  });
}

Tensor one_hot(const Tensor& input, Size num_classes) {
  const ErrorContext context("one_hot");
  require_dtype(input, "input", int64);
  if (provably_equal(num_classes, -1)) {
    require<ValueError>(input.numel() > 0, "an empty input does not say how many classes there are: pass num_classes");
    num_classes = std::max<int64_t>(amax(input).item<int64_t>(), 0) + 1;
  }
  return operation("one_hot", [&] {
    require<ValueError>(num_classes > 0, "expected num_classes to be positive or -1, but got {}", num_classes);
    const Value index = spread(checked_index(input, num_classes), join(input.shape(), {num_classes}), {input.dim()});
    return ir::convert(ir::equal(index, ir::iota(num_classes)), int64);
  });
}

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const std::optional<Tensor>& attn_mask, double dropout_p, bool is_causal,
                                    std::optional<double> scale, bool enable_gqa) {
  return operation("scaled_dot_product_attention", [&] {
    require_floating(query, "query");
    require_same_dtype(query, "query", key, "key");
    require_same_dtype(query, "query", value, "value");
    require<ShapeError>(std::min({query.dim(), key.dim(), value.dim()}) >= 2 && query.size(-1) == key.size(-1) &&
                            key.size(-2) == value.size(-2),
                        "expected query [..., l, e], key [..., s, e] and value [..., s, v], but got {}, {} and {}",
                        query.shape(), key.shape(), value.shape());
    require<NotImplementedError>(dropout_p == 0, "dropout");

    const DType dtype = compute_dtype(query.dtype());
    const Tensor keys = to(enable_gqa ? share_heads(key, "key", query) : key, dtype);
    const Tensor values = to(enable_gqa ? share_heads(value, "value", query) : value, dtype);
    const Value factor = scale ? ir::literal(*scale, dtype) : 1 / ir::sqrt(ir::size_value(query.size(-1), dtype));
    const Value products = value_of(matmul(tensor_of(widened(query) * factor), mT(keys)));
    const Value scores = mask_scores(products, attn_mask, is_causal, query.dtype());
    const Tensor weights =
        tensor_of(nn::Softmax(scores, scores.rank() - 1, nn::Softmax::Masked::zeros).probabilities());
    return to(matmul(weights, values), query.dtype());
  });
}

namespace {

const registry::Family kLayers(
    "Layers", {
                  {"linear(input, weight, bias=None)", &linear},
                  {"bilinear(input1, input2, weight, bias=None)", &bilinear},
                  // A sparse gradient is the compiler's business.
                  {"embedding(input, weight, padding_idx=None, max_norm=None, norm_type=2.0, scale_grad_by_freq=False, "
                   "sparse=False)",
                   [](const Tensor& input, const Tensor& weight, std::optional<int64_t> padding_idx,
                      std::optional<double> max_norm, double norm_type, bool scale_grad_by_freq, bool /*sparse*/) {
                     return embedding(input, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq);
                   }},
                  {"one_hot(input, num_classes=-1)", &one_hot},
                  {"scaled_dot_product_attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, *, "
                   "scale=None, "
                   "enable_gqa=False)",
                   &scaled_dot_product_attention},
              });

}  // namespace
}  // namespace plait
