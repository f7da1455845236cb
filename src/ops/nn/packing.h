#pragma once

#include "ops/nn/support.h"

namespace plait::nn {

/// Sequences in order of falling length, stored step after step without padding, as in PyTorch's `PackedSequence`.
class Packing {
 public:
  /// `batch_sizes` says how many of the `batch` sequences reach each step. They add up to `total`.
  Packing(const Tensor& batch_sizes, Size batch, Size total);

  /// [steps, batch]: whether a sequence reaches a step.
  const ir::Value& active() const { return active_; }
  /// From [total, ...] to [steps, batch, ...].
  ir::Value pad(const ir::Value& packed, Scalar fill) const;
  /// The inverse of `pad`.
  ir::Value pack(const ir::Value& padded) const;

 private:
  Size total_;
  ir::Value active_;
  /// Where each active element lies in the packed form.
  ir::Value places_;
};

}  // namespace plait::nn
