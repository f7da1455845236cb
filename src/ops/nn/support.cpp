#include "ops/nn/support.h"

#include <limits>

namespace plait::nn {

using ir::Value;

int64_t choose(std::string_view name, std::string_view choice, std::initializer_list<std::string_view> choices) {
  const auto* found = std::find(choices.begin(), choices.end(), choice);
  if (found != choices.end()) return found - choices.begin();
  std::string listed;
  for (std::string_view each : choices) listed += text("{}'{}'", listed.empty() ? "" : ", ", each);
  fail<ValueError>("expected {} to be one of {}, but got '{}'", name, listed, choice);
}

Ints per_axis(const Ints& settings, std::string_view name, int64_t count, int64_t minimum) {
  require<ValueError>(settings.size() == 1 || std::ssize(settings) == count,
                      "expected {} to be one integer or one for each of {} dimensions, but got {}", name, count,
                      settings);
  for (int64_t setting : settings) {
    require<ValueError>(setting >= minimum, "expected {} to be at least {}, but got {}", name, minimum, settings);
  }
  return settings.size() == 1 ? Ints(count, settings[0]) : settings;
}

void require_shape(const Tensor& tensor, std::string_view name, const Shape& shape) {
  require<ShapeError>(tensor.shape() == shape, "expected {} to have shape {}, but got {}", name, shape, tensor.shape());
}

Ints last_axes(const Value& x, int64_t count) { return range(x.rank() - count, x.rank()); }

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

}  // namespace plait::nn
