#include "primitives/fft.h"

#include "primitives/builder.h"
#include "primitives/rules.h"
#include "primitives/tangent.h"

namespace plait::ir {
namespace {

Types transform_type(const Values& inputs, const Attributes& attributes) {
  const Value& x = inputs[0];
  Symmetry symmetry = attributes[attr::symmetry];
  Size length = attributes[attr::size];
  auto end = [&](Symmetry where_real) -> Type {
    bool is_real = symmetry == where_real;
    Size extent = is_real || symmetry == Symmetry::none ? length : length / 2 + 1;
    return {is_real ? real_dtype(complex_dtype(x.dtype())) : complex_dtype(x.dtype()),
            placed(x.shape(), {x.rank() - 1}, {extent})};
  };
  require_axis(0, x.rank());
  require_dtype(x.dtype(), end(Symmetry::real_input).dtype);
  require_shape(x.shape(), end(Symmetry::real_input).shape);
  return {end(Symmetry::real_output)};
}

/// `map(t)`, for a linear `map` that acts on each line along the last axis alone.
template <typename Map>
Tangent each_line(const Tangent& t, const Map& map) {
  if (t.is_zero()) return t;
  int64_t last = t.value.rank() - 1;
  Value live = any_live(t.live, {last});
  return {map(varies_along(t.live, {last}) ? dense(t) : t.value),
          live ? reshape(live, inserted(live.shape(), last, 1)) : live};
}

/// `half` with `factor` on the elements that also stand for a mirror image.
Value scale_mirrored(const Value& half, Size length, double factor) {
  Value k = iota(half.shape().back());
  Value weights = select((k > 0) & (k * 2 < size_value(length)), factor, literal(1, real_dtype(half.dtype())));
  return complex(real(half) * weights, imag(half) * weights);
}

/// The transform's matrix is symmetric.
Value transposed_transform(const Node& node, const Value& ct) {
  Size length = node[attr::size];
  bool inverse = node[attr::inverse];
  if (node[attr::symmetry] == Symmetry::real_input) {
    return fourier_transform(scale_mirrored(ct, length, 0.5), length, Symmetry::real_output, inverse);
  }
  if (node[attr::symmetry] == Symmetry::real_output) {
    return scale_mirrored(fourier_transform(ct, length, Symmetry::real_input, inverse), length, 2);
  }
  return reapply(node, {ct})[0];
}

}  // namespace

constinit const Primitive kFourierTransform{
    .name = "fourier_transform",
    .infer = transform_type,
    .jvp = [](const Node& node, const Tangents& t, Mode) -> Tangents {
      return {each_line(t[0], [&](const Value& x) { return reapply(node, {x})[0]; })};
    },
    .transpose = [](const Node& node, const Tangents& ct, const Flags&) -> Tangents {
      return {each_line(ct[0], [&](const Value& x) { return transposed_transform(node, x); })};
    },
    .batch = batch_along_leading_axis,
};

Value fourier_transform(const Value& x, Size length, Symmetry symmetry, bool inverse) {
  return apply(kFourierTransform, {x}, {attr::size(length), attr::symmetry(symmetry), attr::inverse(inverse)});
}

}  // namespace plait::ir
