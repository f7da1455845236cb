#pragma once

#include "ir/graph.h"

namespace plait::ir {

struct Batched {
  Values values;
  /// Which of them have the leading batch axis. The others do not depend on the example, and are unchanged.
  Flags batched;
};

/// Rebuilds `outputs` and `effects` over a batch: each of the parameters `examples` stands for one entry along the
/// leading axis, of `size`, of its counterpart in `batches`. The effects join the current scope.
Batched batch(const Values& examples, const Values& batches, Size size, const Values& outputs, const Values& effects);

/// `function`, which is written for one example, over the leading axis of the `batched` arguments.
/// Null arguments and results stay null.
Batched batch(const Function& function, const Values& arguments, const Flags& batched, Size size);
/// As above, with the batch axis on every result.
Values batch_all(const Function& function, const Values& arguments, const Flags& batched, Size size);

}  // namespace plait::ir
