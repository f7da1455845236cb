#include "ops/nn/support.h"

#include <limits>

#include "plait/tensor/grad_mode.h"
#include "transforms/derivatives.h"

namespace plait::nn {

using ir::Value;

int64_t choose(std::string_view name, std::string_view choice, std::initializer_list<std::string_view> choices) {
  const auto* found = std::find(choices.begin(), choices.end(), choice);
  if (found != choices.end()) return found - choices.begin();
  std::string listed;
  for (std::string_view each : choices) listed += text("{}'{}'", listed.empty() ? "" : ", ", each);
  fail<ValueError>("expected {} to be one of {}, but got '{}'", name, listed, choice);
}

void require_shape(const Tensor& tensor, std::string_view name, const Shape& shape) {
  require<ShapeError>(tensor.shape() == shape, "expected {} to have shape {}, but got {}", name, shape, tensor.shape());
}

Ints last_axes(const Value& x, int64_t count) { return range(x.rank() - count, x.rank()); }

Shape last_sizes(const Shape& shape, int64_t count) { return {shape.end() - count, shape.end()}; }

void require_images(const Tensor& input, int64_t dims) {
  require<ShapeError>(input.dim() == dims + 1 || input.dim() == dims + 2,
                      "expected input to have {} dimensions, or {} with a batch, but got shape {}", dims + 1, dims + 2,
                      input.shape());
}

void require_poolable(const Tensor& input, int64_t dims) {
  require_images(input, dims);
  require<TypeError>(is_floating(input.dtype()) || is_integer(input.dtype()),
                     "expected a floating or integer input, but got {}", input.dtype());
  for (Size size : last_sizes(input.shape(), dims)) {
    require<ShapeError>(size > 0, "expected input to have positions, but got shape {}", input.shape());
  }
}

Value pad_last(const Value& x, const Shape& before, const Shape& after, Scalar fill) {
  const Shape none(before.size(), 0);
  if (provably_equal(before, none) && provably_equal(after, none)) return x;
  const Shape leading(x.rank() - before.size(), 0);
  return ir::pad(x, join(leading, before), join(leading, after), fill);
}

Value take(const Value& x, const Value& index, int64_t axis) {
  const Shape shape = join(pick(x.shape(), range(axis)), index.shape());
  return ir::gather(x, ir::broadcast_to(index, shape), axis, ir::Unread::zero);
}

Value clip(const Value& x, const ir::Operand& low, const ir::Operand& high) {
  return ir::select(x <= low, low, ir::select(x >= high, high, x));
}

Value softplus_tail(const Value& x) { return ir::log1p(ir::exp(ir::select(x > 0, -x, x))); }

Value log1p_exp(const Value& x) { return ir::select(x > 0, x, 0) + softplus_tail(x); }

Softmax::Softmax(const Value& logits, int64_t axis, Masked masked) : axis(axis) {
  // The result does not depend on the shift, so neither does any derivative.
  Value peak = ir::reduce(ir::detach(logits), {axis}, ir::Combiner::max);
  Value is_masked;
  if (masked == Masked::zeros) {
    is_masked = ir::equal(peak, -std::numeric_limits<double>::infinity());
    peak = ir::select(is_masked, 0, peak);
  }
  shifted = logits - spread(peak, logits.shape(), {axis});
  terms = ir::exp(shifted);
  total = ir::sum(terms, {axis});
  if (is_masked) total = ir::select(is_masked, 1, total);
}

Value Softmax::probabilities() const { return terms * spread(1 / total, terms.shape(), {axis}); }

Value Softmax::log_probabilities() const { return shifted - spread(ir::log(total), terms.shape(), {axis}); }

Tensors pull_back(const Tensor& cotangent, const OptionalTensors& inputs, const std::vector<bool>& wanted,
                  const std::function<Tensor(const OptionalTensors&)>& forward) {
  require<ValueError>(wanted.size() == inputs.size(), "expected output_mask to hold {} flags, but got {}",
                      inputs.size(), wanted.size());
  Ints chosen;
  const Tensors found = operation("backward", [&] {
    ir::Values variables;
    const Value result = [&] {
      const GradMode own_gradients(true);  // A custom backward usually runs without.
      OptionalTensors arguments = inputs;
      for (int64_t i = 0; i < std::ssize(inputs); ++i) {
        if (!inputs[i] || !wanted[i]) continue;
        require_inexact(*inputs[i]);
        chosen.push_back(i);
        variables.push_back(ir::variable(value_of(*inputs[i])));
        arguments[i] = tensor_of(variables.back());
      }

      return value_of(forward(arguments));
    }();
    const Value seed = broadcast_argument(value_as(cotangent, result.dtype()), "grad_output", result.shape());
    return tensors_of(ir::vjp(variables, {result}, {seed}));
  });
  Tensors cotangents(inputs.size());
  for (size_t i = 0; i < chosen.size(); ++i) cotangents[chosen[i]] = found[i];
  return cotangents;
}

Tensor pull_back(const Tensor& cotangent, const Tensor& input, const std::function<Tensor(const Tensor&)>& forward) {
  return pull_back(cotangent, {input}, {true}, [&](const OptionalTensors& in) { return forward(*in[0]); })[0];
}

Tensor pull_back_linear(const Tensor& cotangent, const Shape& shape,
                        const std::function<Tensor(const Tensor&)>& forward) {
  return operation("backward",
                   [&] { return pull_back(cotangent, tensor_of(ir::full(shape, 0, cotangent.dtype())), forward); });
}

}  // namespace plait::nn
