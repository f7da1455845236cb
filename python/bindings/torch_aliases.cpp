#include "torch_aliases.h"

#include "core/require.h"
#include "plait/tensor/grad_mode.h"
#include "tensor/impl.h"
#include "tensor/operation.h"

namespace plait::python {
namespace {

/// What `tensor` is a view of, or stands for as a transform's argument. Null if neither.
Tensor::Impl* parent_of(const Tensor::Impl& tensor) {
  if (tensor.view) return tensor.view->parent.get();
  return tensor.link ? &tensor.link->source.impl() : nullptr;
}

std::weak_ptr<Tensor::Impl> origin_of(const Tensor& tensor) {
  Tensor::Impl* origin = &tensor.impl().base();
  while (origin->link) origin = &origin->link->source.impl().base();
  return origin->weak_from_this();
}

}  // namespace

void Aliases::add_leaf(const Tensor& tensor) { leaves_.insert(tensor.impl().weak_from_this()); }

void Aliases::require_writable(const Tensor& tensor, std::string_view name) const {
  if (leaves_.empty() || !is_grad_enabled()) return;
  for (Tensor::Impl* link = &tensor.impl(); link != nullptr; link = parent_of(*link)) {
    require<TraceError>(!leaves_.contains(link->weak_from_this()),
                        "{}: a leaf tensor of shape {} that requires grad is being used in an in-place operation; "
                        "write under no_grad, or to a clone",
                        name, link->type.shape);
    if (link->view && link->view->kind == View::Kind::detachment) return;
  }
}

void Aliases::add_unsure(const Tensor& tensor) { unsure_.insert(origin_of(tensor)); }

bool Aliases::is_unsure(const Tensor& tensor) const { return !unsure_.empty() && unsure_.contains(origin_of(tensor)); }

Tensor Aliases::possible_alias(const Tensor& source, const Tensor& reshaped) {
  const Tensor copy = tensor_of(value_of(reshaped));
  partners_[origin_of(source)].push_back(origin_of(copy));
  partners_[origin_of(copy)].push_back(origin_of(source));
  return copy;
}

void Aliases::note_write(const Tensor& tensor) {
  if (partners_.empty()) return;
  const Key written = origin_of(tensor);
  for (std::vector<Key> pending{written}; !pending.empty();) {
    const auto found = partners_.find(pending.back());
    pending.pop_back();
    if (found == partners_.end()) continue;
    for (const Key& partner : found->second) {
      if (partner.lock() != written.lock() && unreadable_.insert(partner).second) pending.push_back(partner);
    }
  }
}

void Aliases::require_readable(const Tensor& tensor) const {
  require<TraceError>(unreadable_.empty() || !unreadable_.contains(origin_of(tensor)),
                      "a tensor of shape {} may or may not have been written to, since PyTorch's reshape, flatten or "
                      "contiguous could have made a view or a copy of it. Use view() for a view, or clone() for a copy",
                      tensor.shape());
}

}  // namespace plait::python
