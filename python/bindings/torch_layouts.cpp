#include "torch_layouts.h"

#include <algorithm>
#include <span>

#include "core/axes.h"
#include "core/require.h"
#include "core/symbols.h"
#include "tensor/impl.h"

namespace plait::python {
namespace {

// An order lists axes from the innermost out. Symbolic sizes count with their present values.

Ints estimates(const Shape& sizes) {
  Ints values;
  for (const Size& size : sizes) values.push_back(estimate(size));
  return values;
}

Ints row_major_order(int64_t rank) {
  Ints order = range(rank);
  std::ranges::reverse(order);
  return order;
}

Ints channels_last_order(int64_t rank) {
  Ints order = row_major_order(rank);
  std::rotate(order.begin(), order.end() - 2, order.end() - 1);
  return order;
}

bool is_row_major(const Tensor& x) {
  const Tensor::Impl& self = x.impl();
  if (x.dim() < 2 || (self.strides.empty() && !self.memory)) return true;
  const Shape strides = x.strides();
  int64_t inner = 0;
  for (int64_t axis = x.dim() - 1; axis >= 0; --axis) {
    if (estimate(x.shape()[axis]) < 2) continue;
    if (estimate(strides[axis]) <= inner) return false;
    inner = estimate(strides[axis]);
  }
  return true;
}

bool is_channels_last(const Tensor& x) {
  if (x.dim() != 4 && x.dim() != 5) return false;
  const Ints sizes = estimates(x.shape());
  const Ints strides = estimates(x.strides());
  int64_t least = 0;
  for (const int64_t axis : channels_last_order(x.dim())) {
    // A batch of single pixels with one channel could be either.
    if (sizes[axis] == 0 || strides[axis] < least || (axis == 0 && least == strides[1])) return false;
    least = strides[axis] * sizes[axis];
  }
  return strides[1] != 0;
}

/// The strides of `x` when it is broadcast to `sizes`.
Ints broadcast_strides(const Tensor& x, const Ints& sizes) {
  const Shape own = x.strides();
  Ints strides(sizes.size(), 0);
  const int64_t added = std::ssize(sizes) - x.dim();
  for (int64_t axis = std::max<int64_t>(-added, 0); axis < x.dim(); ++axis) {
    if (estimate(x.shape()[axis]) == sizes[added + axis]) strides[added + axis] = estimate(own[axis]);
  }
  return strides;
}

Ints order_like(std::span<const Tensor> inputs, const Ints& sizes) {
  std::vector<Ints> all_strides;
  for (const Tensor& input : inputs) all_strides.push_back(broadcast_strides(input, sizes));
  // Positive if `a` belongs outside `b`. The first argument that tells them apart decides.
  const auto compare = [&](int64_t a, int64_t b) -> int64_t {
    for (const Ints& strides : all_strides) {
      if (strides[a] == 0 || strides[b] == 0) continue;
      if (strides[a] != strides[b]) return strides[a] - strides[b];
      if (sizes[a] > sizes[b]) return 1;
    }
    return 0;
  };
  // That is no total order, so the result depends on the sort: an axis moves inwards past those it cannot be told from.
  Ints order = row_major_order(std::ssize(sizes));
  for (int64_t next = 1; next < std::ssize(order); ++next) {
    int64_t position = next;
    for (int64_t other = next - 1; other >= 0; --other) {
      const int64_t verdict = compare(order[other], order[position]);
      if (verdict < 0) break;
      if (verdict > 0) std::swap(order[other], order[std::exchange(position, other)]);
    }
  }
  return order;
}

void set_order(const Tensor& result, const Ints& order) {
  Shape strides(order.size(), 1);
  Size stride = 1;
  for (const int64_t axis : order) {
    strides[axis] = stride;
    stride *= result.shape()[axis];
  }
  result.impl().strides = std::move(strides);
}

bool is_computed(const Tensor& result, const Tensors& inputs) {
  const Tensor::Impl& base = result.impl().base();
  return !base.memory && !base.link &&
         std::ranges::none_of(inputs, [&](const Tensor& input) { return &input.impl().base() == &base; });
}

/// The arguments that `layout` looks at.
std::span<const Tensor> deciding(Layout layout, const Tensors& inputs) {
  size_t count = inputs.size();
  if (layout == Layout::preserved || layout == Layout::image) count = 1;
  if (layout == Layout::convolution) count = 2;
  return std::span(inputs).first(std::min(count, inputs.size()));
}

}  // namespace

void lay_out(const Tensor& result, Layout layout, const Tensors& inputs, Aliases& aliases) {
  using enum Layout;
  if (layout == row_major || layout == reshaped || layout == packed || result.dim() < 2) return;
  if (!is_computed(result, inputs) || estimate(result.numel()) == 0) return;
  if (layout == unknown) return aliases.add_unsure(result);
  // A view of what the operator computed has to keep its strides.
  if (result.impl().view) layout = plain;
  if (layout == channels_last) {
    require<ShapeError>(result.dim() == 4 || result.dim() == 5,
                        "a channels-last format needs 4 or 5 dimensions, but got shape {}", result.shape());
    return set_order(result, channels_last_order(result.dim()));
  }

  const std::span<const Tensor> sources = deciding(layout, inputs);
  if (std::ranges::any_of(sources, [&](const Tensor& x) { return aliases.is_unsure(x); })) aliases.add_unsure(result);
  if (layout == image || layout == convolution) {
    const bool has_channels_last = std::ranges::any_of(sources, is_channels_last);
    if (has_channels_last && result.dim() == 4) return set_order(result, channels_last_order(4));
    // In three dimensions it depends on the back end.
    if (has_channels_last || !std::ranges::all_of(sources, is_row_major)) aliases.add_unsure(result);
  } else if (!std::ranges::all_of(sources, is_row_major)) {
    if (layout == plain) return aliases.add_unsure(result);
    set_order(result, order_like(sources, estimates(result.shape())));
  }
}

bool merges_axes(const Shape& from, const Shape& to) {
  Ints cuts{1};
  for (const int64_t size : estimates(to)) cuts.push_back(cuts.back() * size);
  int64_t cut = 1;
  return std::ranges::any_of(estimates(from), [&](int64_t size) { return !contains(cuts, cut *= size); });
}

}  // namespace plait::python
