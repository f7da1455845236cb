#include "tensor/aliasing.h"

namespace plait {
namespace {

/// The base that a write to `base` ends in. Null for all that have memory, since those may overlap.
ImplRef owner_of(Tensor::Impl& base) {
  if (base.link) return owner_of(base.link->source.impl().base());
  return base.memory ? nullptr : base.shared_from_this();
}

}  // namespace

void watch_aliases(const Tensor& source, const Tensor& result) {
  if (!source.numel().is_symbolic()) return;
  for (const Tensor* tensor : {&source, &result}) GuardScope::current()->watch(owner_of(tensor->impl().base()));
}

void note_write(Tensor::Impl& base) {
  if (GuardScope* scope = GuardScope::current()) scope->note_write(owner_of(base).get());
}

}  // namespace plait
