#include <limits>

#include "ops/define.h"
#include "ops/nn/support.h"
#include "plait/ops/creation.h"
#include "plait/ops/nn/losses.h"
#include "transforms/control_flow.h"

namespace plait {
namespace {

using ir::Value;
using ir::Values;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Value lengths_of(const Tensor& lengths, std::string_view name, Size batch, Size longest) {
  require<TypeError>(is_integer(lengths.dtype()), "expected {} to hold integers, but got {}", name, lengths.dtype());
  require<ShapeError>(lengths.numel() == batch, "expected {} {}, but got shape {}", batch, name, lengths.shape());
  const Value each = ir::reshape(value_as(lengths, int64), {batch});
  ir::check((each >= 0) & (each <= ir::size_value(longest)), ir::Failure::value,
            text("expected {} to lie in [0, {{}}], but one is {{}}", name), {ir::size_value(longest), each});
  return each;
}

/// The states [batch, 2 * width + 1] that an alignment passes through: each label, with blanks before and after.
Value states_of(const Tensor& targets, const Value& lengths, Size width, int64_t blank) {
  const Shape shape{lengths.shape()[0], 2 * width + 1};
  const Value place = ir::iota(shape, 1) / 2;
  const Value labels = value_as(targets, int64);
  Value read;
  if (labels.rank() == 2) {
    read = ir::gather(labels, place, 1);
  } else {
    const Value ends = ir::cumulate(lengths, 0, ir::Combiner::add);
    ir::check(ends <= ir::size_value(targets.size(0)), ir::Failure::value,
              "target_lengths reach {}, past the end of targets", {ends});
    read = ir::gather(labels, spread(ends - lengths, shape, {1}) + place, 0);
  }
  return ir::select(ir::equal(ir::iota(shape, 1) & 1, 1) & (place < spread(lengths, shape, {1})), read, blank);
}

/// Each state's predecessor at `distance`.
Value earlier(const Value& x, Size distance, Scalar fill) {
  return ir::slice_axis(nn::pad_last(x, {distance}, {0}, fill), 1, 0, x.shape()[1]);
}

Value log_sum(Values terms) {
  for (Value& term : terms) term = ir::reshape(term, join({1}, term.shape()));
  return log_sum_exp(ir::concat(terms, 0), {0});
}

/// The log-probability of ending in each state, summed over the alignments. `active` is [steps, batch].
Value forward_variables(const Value& log_probs, const Value& states, const Value& active) {
  const Shape& shape = states.shape();
  const Size steps = log_probs.shape()[0];
  const Value emissions = ir::gather(log_probs, ir::broadcast_to(states, join({steps}, shape)), 2, ir::Unread::zero);
  // A blank may be left out between two labels that differ.
  const Value may_skip = ir::not_equal(states, earlier(states, 2, -1));
  const auto step = [&](const Values& in) {
    const Value& before = in[0];
    const Value skipping = ir::select(may_skip, earlier(before, 2, -kInfinity), -kInfinity);
    const Value after = log_sum({before, earlier(before, 1, -kInfinity), skipping}) + in[1];
    return Values{ir::select(spread(in[2], shape, {1}), after, before)};
  };
  const Value start = ir::select(ir::equal(ir::iota(shape, 1), 0), ir::literal(0, log_probs.dtype()), -kInfinity);
  return ir::scan(step, {start}, {emissions, active}, steps)[0];
}

}  // namespace

Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, int64_t blank, std::string_view reduction, bool zero_infinity) {
  return operation("ctc_loss", [&] {
    nn::choose("reduction", reduction, {"none", "mean", "sum"});
    require_floating(log_probs, "log_probs");
    require<ShapeError>(log_probs.dim() == 2 || log_probs.dim() == 3,
                        "expected log_probs to be [steps, batch, classes] or [steps, classes], but got {}",
                        log_probs.shape());
    const Size steps = log_probs.size(0), batch = log_probs.dim() == 3 ? log_probs.size(1) : 1,
               classes = log_probs.size(-1);
    require<ShapeError>(targets.dim() == 1 || (targets.dim() == 2 && targets.size(0) == batch),
                        "expected targets to be [{}, length] or a vector, but got {}", batch, targets.shape());
    require<IndexError>(blank >= 0 && blank < classes, "blank {} is out of range for {} classes", blank, classes);

    const Value x = ir::reshape(widened(log_probs), {steps, batch, classes});
    const Value active = ir::iota({steps, batch}, 0) < lengths_of(input_lengths, "input_lengths", batch, steps);
    const Value lengths = lengths_of(target_lengths, "target_lengths", batch, targets.size(-1));
    const Size width = min(targets.size(-1), steps);  // No alignment is longer.
    const Value states = checked_index(tensor_of(states_of(targets, lengths, width, blank)), classes);
    const Value last = spread(2 * lengths, states.shape(), {1});
    const Value is_final =
        ir::equal(ir::iota(states.shape(), 1), last) | ir::equal(ir::iota(states.shape(), 1), last - 1);
    Value losses = -log_sum_exp(ir::select(is_final, forward_variables(x, states, active), -kInfinity), {1});

    // PyTorch's gradient is that by the logits. It has this term, which is 0 and which a `log_softmax` cancels.
    const Value mass = ir::sum(ir::select(spread(active, x.shape(), {2}), ir::exp(x), 0), {0, 2});
    const Value drift = mass - ir::detach(mass);
    // An impossible target has no finite derivative either.
    const Value is_impossible = ir::equal(losses, kInfinity);
    const Value offset = ir::convert(is_impossible, x.dtype());
    losses = zero_infinity
                 ? ir::select(is_impossible, 0, losses + drift)
                 : losses + (drift + offset) * ir::select(is_impossible, kInfinity, ir::literal(1, x.dtype()));

    if (reduction == "mean") losses = mean_over(losses / ir::convert(ir::maximum(lengths, 1), x.dtype()), {0});
    if (reduction == "sum") losses = ir::sum(losses, {0});
    return ir::convert(log_probs.dim() == 2 ? ir::reshape(losses, {}) : losses, log_probs.dtype());
  });
}

namespace {

const registry::Family kAlignment(
    "Losses",
    {
        {"ctc_loss(log_probs, targets, input_lengths, target_lengths, blank=0, reduction='mean', zero_infinity=False)",
         &ctc_loss},
        {"ctc_loss(log_probs, targets, input_lengths, target_lengths, blank=0, reduction='mean', zero_infinity=False)",
         [](const Tensor& log_probs, const Tensor& targets, const Ints& input_lengths, const Ints& target_lengths,
            int64_t blank, std::string_view reduction, bool zero_infinity) {
           return ctc_loss(log_probs, targets, tensor(input_lengths), tensor(target_lengths), blank, reduction,
                           zero_infinity);
         }},
    });

}  // namespace
}  // namespace plait
