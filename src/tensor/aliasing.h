#pragma once

#include "core/symbols.h"
#include "tensor/impl.h"

// Whether a reshape is a view or a copy can depend on sizes: with a batch of 1, a transposed tensor may be contiguous.
// Only a write shows the difference, so a trace keeps the guards of such choices only if it makes one.

namespace plait {

/// Has a later write to either tensor make the guards on aliasing count.
void watch_aliases(const Tensor& source, const Tensor& result);
void note_write(Tensor::Impl& base);

/// Gives `choose()`, which has the elements of `source`, as a view or as a copy.
template <typename Choose>
Tensor view_or_copy(const Tensor& source, const Choose& choose) {
  const Deciding decision(Guard::Stake::aliasing);
  Tensor result = choose();
  if (GuardScope::current() && (decision.has_assumed() || &result.impl().base() != &source.impl().base())) {
    watch_aliases(source, result);
  }
  return result;
}

}  // namespace plait
