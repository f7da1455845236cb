#include "primitives/fft.h"

#include "primitives/builder.h"
#include "primitives/rules.h"
#include "primitives/tangent.h"

namespace plait::ir {
namespace {

/// The transform is linear and its matrix is symmetric, so it is its own derivative and its own transpose.
Tangents transform_tangent(const Node& node, const Tangent& t) {
  if (t.is_zero()) return {t};
  int64_t last = t.value.rank() - 1;
  Value live = any_live(t.live, {last});
  return {{fourier_transform(varies_along(t.live, {last}) ? dense(t) : t.value, node[attr::inverse]),
           live ? reshape(live, inserted(live.shape(), last, 1)) : live}};
}

}  // namespace

constinit const Primitive kFourierTransform{
    .name = "fourier_transform",
    .infer = [](const Values& inputs, const Attributes&) -> Types {
      require_axis(0, inputs[0].rank());
      require<TypeError>(is_complex(inputs[0].dtype()), "expected a complex signal, but got {}", inputs[0].dtype());
      return {inputs[0].type()};
    },
    .jvp = [](const Node& node, const Tangents& t, Mode) { return transform_tangent(node, t[0]); },
    .transpose = [](const Node& node, const Tangents& ct, const Flags&) { return transform_tangent(node, ct[0]); },
    .batch = batch_along_leading_axis,
};

Value fourier_transform(const Value& x, bool inverse) {
  return apply(kFourierTransform, {x}, {attr::inverse(inverse)});
}

}  // namespace plait::ir
