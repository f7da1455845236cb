#include "plait/ops/nn/layers.h"

#include <limits>

#include "ops/define.h"
#include "ops/nn/support.h"
#include "ops/pure.h"
#include "plait/ops/products.h"
#include "plait/ops/random.h"
#include "plait/ops/rearrangement.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

using ir::Value;

Value add_bias(const Value& product, const Tensor& input, const std::optional<Tensor>& bias) {
  if (!bias) return product;
  require_same_dtype(input, "input", *bias, "bias");
  return product + broadcast_argument(value_of(*bias), "bias", product.shape());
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

struct Attention {
  Tensor result;
  Value scores;
};

Attention attend(const Tensor& query, const Tensor& key, const Tensor& value, const std::optional<Tensor>& attn_mask,
                 double dropout_p, bool is_causal, std::optional<double> scale, bool enable_gqa) {
  require_floating(query, "query");
  require_same_dtype(query, "query", key, "key");
  require_same_dtype(query, "query", value, "value");
  require<ShapeError>(std::min({query.dim(), key.dim(), value.dim()}) >= 2 && query.size(-1) == key.size(-1) &&
                          key.size(-2) == value.size(-2),
                      "expected query [..., l, e], key [..., s, e] and value [..., s, v], but got {}, {} and {}",
                      query.shape(), key.shape(), value.shape());

  const DType dtype = compute_dtype(query.dtype());
  const Tensor keys = to(enable_gqa ? share_heads(key, "key", query) : key, dtype);
  const Tensor values = to(enable_gqa ? share_heads(value, "value", query) : value, dtype);
  const Value factor = scale ? ir::literal(*scale, dtype) : 1 / ir::sqrt(ir::size_value(query.size(-1), dtype));
  const Value products = value_of(matmul(tensor_of(widened(query) * factor), mT(keys)));
  const Value scores = mask_scores(products, attn_mask, is_causal, query.dtype());
  const Tensor weights = tensor_of(nn::Softmax(scores, scores.rank() - 1, nn::Softmax::Masked::zeros).probabilities());
  return {to(matmul(dropout(weights, dropout_p, /*training=*/true), values), query.dtype()), scores};
}

}  // namespace

Tensor linear(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias) {
  const auto body = [](const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias) {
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
  };
  return pure_operation("linear", body, input, weight, bias);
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

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const std::optional<Tensor>& attn_mask, double dropout_p, bool is_causal,
                                    std::optional<double> scale, bool enable_gqa) {
  if (!is_recording())
    return eagerly("scaled_dot_product_attention", &scaled_dot_product_attention, query, key, value, attn_mask,
                   dropout_p, is_causal, scale, enable_gqa);
  return operation("scaled_dot_product_attention", [&] {
    return attend(query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa).result;
  });
}

namespace {

/// With the logarithm of each query's normalizer, which is 0 for one that may attend to nothing.
TensorPair flash_attention(const Tensor& query, const Tensor& key, const Tensor& value, double dropout_p,
                           bool is_causal, const std::optional<Tensor>& attn_mask, std::optional<double> scale) {
  return operation("attention", [&] {
    const bool shares_heads = query.size(-3) != key.size(-3);
    const auto [result, scores] = attend(query, key, value, attn_mask, dropout_p, is_causal, scale, shares_heads);
    const Value normalizer = log_sum_exp(ir::detach(scores), nn::last_axes(scores, 1));
    const Value is_masked = ir::equal(normalizer, -std::numeric_limits<double>::infinity());
    return TensorPair{result, tensor_of(ir::select(is_masked, 0, normalizer))};
  });
}

const registry::Family kAtenLayers(
    nn::kAtenFamily, {{"aten._scaled_dot_product_flash_attention_for_cpu(query, key, value, dropout_p=0.0, "
                       "is_causal=False, *, attn_mask=None, scale=None) -> (output, logsumexp)",
                       &flash_attention}});

const registry::Family kLayers(
    "Layers", {
                  {"linear(input, weight, bias=None)", &linear},
                  {"bilinear(input1, input2, weight, bias=None)", &bilinear},
                  {"scaled_dot_product_attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, *, "
                   "scale=None, "
                   "enable_gqa=False)",
                   &scaled_dot_product_attention},
              });

}  // namespace
}  // namespace plait
