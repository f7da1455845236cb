#pragma once

#include "plait/func/flat.h"

/// Branches and loops on flat lists of tensors. Each function passed in is called exactly once, on recorded tensors.
/// It may read tensors from outside, but not write to them.
namespace plait::flat {

using Branch = std::function<Tensors()>;
using Condition = std::function<Tensor(const Tensors&)>;

/// The results of one of two branches, which give the same dtypes and shapes. `predicate` is a bool with one element.
Tensors cond(const Tensor& predicate, const Branch& if_true, const Branch& if_false);

struct ScanOptions {
  /// The number of steps. It is needed only without sequences.
  std::optional<Size> length;
  /// Whether to go through the sequences from the end. Results stay in the sequences' order.
  bool reverse = false;
};

/// `step` maps the carries and one entry of each sequence to the next carries and any further results. Gives the last
/// carries, and then the further results stacked along a new leading dimension.
Tensors scan(const Function& step, const Tensors& carries, const Tensors& sequences, const ScanOptions& options = {});

/// Replaces `carries` by `step(carries)` for as long as `condition(carries)` holds.
Tensors while_loop(const Condition& condition, const Function& step, const Tensors& carries);

/// `function()`, which reverse mode runs again instead of saving what it computed.
Tensors checkpoint(const Branch& function);

}  // namespace plait::flat
