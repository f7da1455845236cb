#include "plait/ops/nn/padding.h"

#include <span>

#include "ops/define.h"
#include "ops/nn/support.h"
#include "ops/pure.h"

namespace plait {
namespace {

using ir::Value;
using ir::Values;

enum class Mode : uint8_t { constant, reflect, replicate, circular };

Value crop(const Value& x, int64_t axis, Size before, Size after) {
  const Size front = max(-before, 0);
  return ir::slice_axis(x, axis, front, x.shape()[axis] - front + min(after, 0));
}

/// Checks that `x` can be continued along `axis` by its own elements.
void require_extensible(const Value& x, int64_t axis, Size before, Size after, Mode mode) {
  if (before <= 0 && after <= 0) return;
  const Size size = x.shape()[axis];
  const Size limit = mode == Mode::reflect ? size - 1 : size;
  require<ShapeError>(size > 0, "cannot continue the empty dimension {} of shape {}", axis, x.shape());
  require<ShapeError>(mode == Mode::replicate || (before <= limit && after <= limit),
                      "expected padding of at most {} for dimension {} of shape {}, but got {} and {}", limit, axis,
                      x.shape(), before, after);
}

/// Continues `x` along each of its last axes. Each margin is continued by itself, so that no part is copied twice.
Value extend(const Value& x, std::span<const Size> before, std::span<const Size> after, Mode mode) {
  if (before.empty()) return x;
  const int64_t axis = x.rank() - std::ssize(before);
  const Size size = x.shape()[axis];
  const auto margin = [&](Size count, bool is_front) {
    if (mode == Mode::reflect) return ir::slice_axis(x, axis, is_front ? count : size - 2, count, -1);
    if (mode == Mode::circular) return ir::slice_axis(x, axis, is_front ? size - count : 0, count);
    Shape shape = x.shape();
    shape[axis] = count;
    return ir::broadcast_to(ir::slice_axis(x, axis, is_front ? 0 : size - 1, 1), shape);
  };
  Values parts{x};
  if (before[0] > 0) parts.insert(parts.begin(), margin(before[0], true));
  if (after[0] > 0) parts.push_back(margin(after[0], false));
  for (Value& part : parts) part = extend(part, before.subspan(1), after.subspan(1), mode);
  return parts.size() == 1 ? parts[0] : ir::concat(parts, axis);
}

/// Splits the last axes of `x` into `parts`, permutes those by `order`, and merges them into `merged`.
Value regroup(const Value& x, const Shape& parts, const Ints& order, const Shape& merged) {
  const int64_t first = x.rank() - std::ssize(merged);
  const Shape leading = pick(x.shape(), range(first));
  const Value moved = ir::transpose(ir::reshape(x, join(leading, parts)), join(range(first), shifted(order, first)));
  return ir::reshape(moved, join(leading, merged));
}

}  // namespace

Tensor pad(const Tensor& input, const Shape& pad, std::string_view mode, std::optional<Scalar> value) {
  if (!is_recording()) return eagerly("pad", &plait::pad, input, pad, mode, value);
  return operation("pad", [&] {
    const auto how = static_cast<Mode>(nn::choose("mode", mode, {"constant", "reflect", "replicate", "circular"}));
    const int64_t dims = std::ssize(pad) / 2;
    require<ValueError>(pad.size() % 2 == 0 && dims <= input.dim(),
                        "expected pad to hold a pair for each of some dimensions of shape {}, but got {}",
                        input.shape(), pad);
    Shape before;
    Shape after;
    for (int64_t i = dims - 1; i >= 0; --i) {
      before.push_back(pad[2 * i]);
      after.push_back(pad[2 * i + 1]);
      const Size size = input.size(-1 - i);
      require<ShapeError>(size + min(before.back(), 0) + min(after.back(), 0) >= 0,
                          "pad {} crops more than shape {} has", pad, input.shape());
    }
    Value x = value_of(input);
    if (how == Mode::constant) {
      return nn::pad_last(x, before, after, *ir::uniform_value(fill_value_as(value.value_or(0), x.dtype())));
    }
    require<ValueError>(!value || !value->to_bool(), "mode '{}' takes no value", mode);
    require<ValueError>(dims >= 1 && dims <= 3, "mode '{}' pads 1 to 3 dimensions, but pad is {}", mode, pad);
    nn::require_images(input, dims);
    const int64_t first = x.rank() - dims;
    const auto cropped = [&](Value whole) {
      for (int64_t i = 0; i < dims; ++i) whole = crop(whole, first + i, before[i], after[i]);
      return whole;
    };
    // A circle closes over what cropping leaves, and a mirror still sees what it removes.
    if (how == Mode::circular) x = cropped(x);
    for (int64_t i = 0; i < dims; ++i) require_extensible(x, first + i, before[i], after[i], how);
    x = extend(x, before, after, how);
    return how == Mode::circular ? x : cropped(x);
  });
}

Tensor pixel_shuffle(const Tensor& input, int64_t upscale_factor) {
  if (!is_recording()) return eagerly("pixel_shuffle", &pixel_shuffle, input, upscale_factor);
  return operation("pixel_shuffle", [&] {
    require_min_rank(input, "input", 3);
    require<ValueError>(upscale_factor > 0, "expected upscale_factor to be positive, but got {}", upscale_factor);
    const Size r = upscale_factor, height = input.size(-2), width = input.size(-1);
    require<ShapeError>(input.size(-3) % (r * r) == 0,
                        "the square of upscale_factor {} does not divide the {} channels", r, input.size(-3));
    const Size channels = input.size(-3) / (r * r);
    return regroup(value_of(input), {channels, r, r, height, width}, {0, 3, 1, 4, 2},
                   {channels, height * r, width * r});
  });
}

Tensor pixel_unshuffle(const Tensor& input, int64_t downscale_factor) {
  return operation("pixel_unshuffle", [&] {
    require_min_rank(input, "input", 3);
    require<ValueError>(downscale_factor > 0, "expected downscale_factor to be positive, but got {}", downscale_factor);
    const Size r = downscale_factor, channels = input.size(-3), height = input.size(-2) / r, width = input.size(-1) / r;
    require<ShapeError>(input.size(-2) % r == 0 && input.size(-1) % r == 0,
                        "downscale_factor {} does not divide the height and width of shape {}", r, input.shape());
    return regroup(value_of(input), {channels, height, r, width, r}, {0, 2, 4, 1, 3},
                   {channels * r * r, height, width});
  });
}

Tensor channel_shuffle(const Tensor& input, int64_t groups) {
  return operation("channel_shuffle", [&] {
    require_min_rank(input, "input", 3);
    require<ValueError>(groups > 0 && input.size(1) % groups == 0, "cannot split {} channels into {} groups",
                        input.size(1), groups);
    const Shape parts = join({groups, input.size(1) / groups}, omit(input.shape(), {0, 1}));
    return regroup(value_of(input), parts, join({1, 0}, range(2, input.dim())), omit(input.shape(), {0}));
  });
}

namespace {

Tensor reflect(const Tensor& input, const Shape& padding) { return pad(input, padding, "reflect"); }
Tensor replicate(const Tensor& input, const Shape& padding) { return pad(input, padding, "replicate"); }

const registry::Family kPadding("Padding and shuffling",
                                {
                                    {"pad(input, pad, mode='constant', value=None)", &pad},
                                    {"pixel_shuffle(input, upscale_factor)", &pixel_shuffle},
                                    {"pixel_unshuffle(input, downscale_factor)", &pixel_unshuffle},
                                    {"channel_shuffle(input, groups)", &channel_shuffle},
                                });

const registry::Family kAtenPadding(
    nn::kAtenFamily,
    {
        {"aten.constant_pad_nd(input, pad, value=0)",
         [](const Tensor& input, const Shape& amounts, Scalar value) {
           return pad(input, amounts, "constant", value);
         }},
        {"aten.reflection_pad1d|aten.reflection_pad2d|aten.reflection_pad3d(input, padding)", &reflect},
        {"aten.replication_pad1d|aten.replication_pad2d|aten.replication_pad3d(input, padding)", &replicate},
        {"aten.reflection_pad1d_backward|aten.reflection_pad2d_backward|aten.reflection_pad3d_backward"
         "(grad_output, input, padding)",
         &nn::backward_of<&reflect, const Shape&>},
        {"aten.replication_pad1d_backward|aten.replication_pad2d_backward|aten.replication_pad3d_backward"
         "(grad_output, input, padding)",
         &nn::backward_of<&replicate, const Shape&>},
    });

}  // namespace
}  // namespace plait
