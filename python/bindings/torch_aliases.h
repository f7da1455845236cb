#pragma once

#include <map>
#include <memory>
#include <set>
#include <string_view>
#include <vector>

#include "plait/tensor/tensor.h"

namespace plait::python {

/// The writes that PyTorch would refuse, and those whose reach depends on strides that only PyTorch knows.
///
/// `reshape` and `contiguous` give a view or a copy, as their argument's strides allow. Where those are unsure, the two
/// tensors are possible aliases: after a write to one, reading the other is an error.
class Aliases {
 public:
  /// `tensor` requires grad and has no history.
  void add_leaf(const Tensor& tensor);
  /// Throws if the operator `name` would write to a leaf while grad mode is on.
  void require_writable(const Tensor& tensor, std::string_view name) const;

  /// PyTorch might give `tensor`, which is a base, other strides.
  void add_unsure(const Tensor& tensor);
  bool is_unsure(const Tensor& tensor) const;
  /// A copy of `reshaped` that is a possible alias of `source`.
  Tensor possible_alias(const Tensor& source, const Tensor& reshaped);
  void note_write(const Tensor& tensor);
  void require_readable(const Tensor& tensor) const;

 private:
  using Key = std::weak_ptr<Tensor::Impl>;
  using Keys = std::set<Key, std::owner_less<>>;

  Keys leaves_;
  Keys unsure_;
  Keys unreadable_;
  std::map<Key, std::vector<Key>, std::owner_less<>> partners_;
};

}  // namespace plait::python
