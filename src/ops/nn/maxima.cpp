#include "ops/nn/maxima.h"

#include <limits>

#include "transforms/custom_call.h"

namespace plait::nn {
namespace {

using ir::Value;
using ir::Values;

/// The entry of `labels` at the winner of each window. Comparisons find it, since they fuse where a gather and its
/// scatter would not.
Value at_winners(const Candidates& candidates, const Value& maxima, const Value& labels) {
  const auto& [values, axes, present] = candidates;
  const Shape& shape = values.shape();
  const Shape window = pick(shape, axes);
  // Lanes of the ranks are as wide as those of the values, where that is wide enough.
  constexpr int64_t kNarrowLimit = std::numeric_limits<int32_t>::max();
  const DType dtype = itemsize(values.dtype()) < 8 && provably_less(numel(window), kNarrowLimit) ? int32 : int64;
  const Value order = ir::broadcast(ir::convert(flat_positions(window), dtype), shape, axes);

  Value attains = ir::equal(values, spread(maxima, shape, axes));
  if (!ir::uniform_value(present)) attains = attains & present;
  const Value rank =
      ir::select(is_nan(values), ~order, ir::select(attains, order, ir::size_value(numel(window), dtype)));
  const Value wins = ir::equal(rank, spread(ir::reduce(rank, axes, ir::Combiner::min), shape, axes));
  return ir::sum(ir::select(wins, labels, 0), axes);
}

}  // namespace

Value Candidates::maxima() const {
  const auto body = [axes = axes](const Values& in) { return Values{ir::reduce(in[0], axes, ir::Combiner::max)}; };
  if (!is_floating(values.dtype())) return body({values})[0];
  const bool is_padded = !ir::uniform_value(present);
  const auto jvp = [axes = axes](const Values& in, const Values& out, const Values& d) {
    Candidates candidates{ir::detach(in[0]), axes};
    if (in.size() > 1) candidates.present = in[1];
    return Values{at_winners(candidates, ir::detach(out[0]), d[0])};
  };
  return ir::custom_call(body, is_padded ? Values{values, present} : Values{values},
                         {.name = "window_maxima", .jvp = jvp})[0];
}

Value Candidates::at_maxima(const Value& labels) const {
  const Candidates frozen{ir::detach(values), axes, present};
  return at_winners(frozen, ir::reduce(frozen.values, axes, ir::Combiner::max), labels);
}

Value flat_positions(const Shape& shape) { return ir::reshape(ir::iota(numel(shape)), shape); }

}  // namespace plait::nn
