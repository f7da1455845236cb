#include "plait/ops/fft.h"

#include "ops/define.h"
#include "ops/pure.h"
#include "ops/support.h"
#include "primitives/fft.h"
#include "primitives/rules.h"

namespace plait::fft {
namespace {

using ir::Symmetry;
using ir::Value;

struct Transform {
  std::string_view name;
  Symmetry symmetry;
  bool inverse;
};

/// `x` cropped, or padded with zeros, to `size` along `axis`.
Value fitted(const Value& x, int64_t axis, Size size) {
  Value kept = ir::slice_axis(x, axis, 0, min(size, x.shape()[axis]));
  if (provably_equal(kept.shape()[axis], size)) return kept;
  return ir::update_slice(ir::zeros({x.dtype(), placed(x.shape(), {axis}, {size})}), kept, Shape(x.rank(), 0),
                          Ints(x.rank(), 1));
}

Value transform_along(const Value& x, int64_t axis, Size length, Symmetry symmetry, bool inverse) {
  int64_t last = x.rank() - 1;
  Value lines = fitted(ir::move_axis(x, axis, last), last, symmetry == Symmetry::real_output ? length / 2 + 1 : length);
  return ir::move_axis(ir::fourier_transform(lines, length, symmetry, inverse), last, axis);
}

/// `x` times a real number.
Value scaled(const Value& x, const Value& factor) {
  return is_complex(x.dtype()) ? ir::complex(ir::real(x) * factor, ir::imag(x) * factor) : x * factor;
}

/// What the sums are multiplied by; null for 1.
Value scale_of(Norm norm, bool inverse, Size count, DType dtype) {
  std::string_view mode = norm.value_or("backward");
  require<ValueError>(mode == "backward" || mode == "forward" || mode == "ortho",
                      "expected norm 'backward', 'forward' or 'ortho', but got '{}'", mode);
  if (mode == (inverse ? "forward" : "backward")) return {};
  Value size = ir::size_value(count, real_dtype(dtype));
  return 1 / (mode == "ortho" ? ir::sqrt(size) : size);
}

/// The length of the signal along each of `axes`.
Shape signal_lengths(const Tensor& input, const Ints& axes, const std::optional<Shape>& s, Symmetry symmetry) {
  Shape lengths = pick(input.shape(), axes);
  if (symmetry == Symmetry::real_output) lengths.back() = 2 * (lengths.back() - 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (s && (*s)[i] != -1) lengths[i] = (*s)[i];
    require<ValueError>(lengths[i] > 0, "invalid number of data points ({}) along dimension {}", lengths[i], axes[i]);
  }
  return lengths;
}

Value transform(const Transform& kind, const Tensor& input, const Ints& axes, const std::optional<Shape>& s,
                Norm norm) {
  require<TypeError>(!is_half(input.dtype()), "{} is not supported; convert the input to float32", input.dtype());
  if (kind.symmetry == Symmetry::real_input) require_real(input);
  require<ValueError>(kind.symmetry == Symmetry::none || !axes.empty(), "expected at least one dimension to transform");
  Shape lengths = signal_lengths(input, axes, s, kind.symmetry);
  DType dtype = inexact_dtype(input.dtype());
  Value x = value_as(input, kind.symmetry == Symmetry::real_input ? dtype : complex_dtype(dtype));

  // The last of `axes` is the one that is halved, and it is transformed next to the real end.
  Ints order = range(std::ssize(axes));
  if (kind.symmetry != Symmetry::real_output) std::reverse(order.begin(), order.end());
  for (int64_t i : order) {
    x = transform_along(x, axes[i], lengths[i], i + 1 == std::ssize(axes) ? kind.symmetry : Symmetry::none,
                        kind.inverse);
  }
  Value scale = scale_of(norm, kind.inverse, numel(lengths), x.dtype());
  return scale ? scaled(x, scale) : x;
}

Tensor transform_one(const Transform& kind, const Tensor& input, std::optional<Size> n, int64_t dim, Norm norm) {
  const auto body = [](Symmetry symmetry, bool inverse, const Tensor& input, std::optional<Size> n, int64_t dim,
                       Norm norm) {
    require<IndexError>(input.dim() > 0, "dimension {} was given, but the input has no dimensions", dim);
    require<ValueError>(!n || *n > 0, "invalid number of data points ({})", n.value_or(0));
    return transform({{}, symmetry, inverse}, input, {wrap_dim(dim, input.dim())}, Shape{n.value_or(-1)}, norm);
  };
  return pure_operation(kind.name, body, kind.symmetry, kind.inverse, input, n, dim, norm);
}

Tensor transform_many(const Transform& kind, const Tensor& input, const std::optional<Shape>& s,
                      const std::optional<Ints>& dim, Norm norm) {
  return operation(kind.name, [&] {
    int64_t count = s ? std::ssize(*s) : dim ? std::ssize(*dim) : input.dim();
    require<IndexError>(count <= input.dim(), "cannot transform {} dimensions of shape {}", count, input.shape());
    require<ValueError>(!dim || std::ssize(*dim) == count, "expected s and dim to be equally long, but got {} and {}",
                        s.value_or(Shape{}), dim.value_or(Ints{}));
    return transform(kind, input, dim ? wrap_dims(*dim, input.dim()) : range(input.dim() - count, input.dim()), s,
                     norm);
  });
}

/// Exchanges the halves of each of `dim`. Of an odd size, the first part is the longer unless `inverse`.
Tensor exchange_halves(std::string_view name, const Tensor& input, const Dims& dim, bool inverse) {
  return operation(name, [&] {
    Value x = value_of(input);
    for (int64_t axis : reduced_axes(dim, x.rank())) {
      Size size = x.shape()[axis];
      Size first = (inverse ? size : size + 1) / 2;
      x = ir::concat({ir::slice_axis(x, axis, first, size - first), ir::slice_axis(x, axis, 0, first)}, axis);
    }
    return x;
  });
}

/// The frequencies of a transform of `n` samples that are `d` apart: all, or those that are not negative.
Tensor frequencies(std::string_view name, Size n, double d, std::optional<DType> dtype, Symmetry symmetry) {
  return operation(name, [&] {
    const DType result = dtype.value_or(default_dtype());
    require<TypeError>(is_inexact(result), "expected a floating or complex dtype, but got {}", result);
    require<ValueError>(n >= 0, "expected at least 0 samples, but got {}", n);
    const Value size = ir::size_value(n);
    Value cycles = ir::iota(symmetry == Symmetry::none ? n : n / 2 + 1);
    if (symmetry == Symmetry::none) cycles = select(2 * cycles < size, cycles, cycles - size);
    return convert(convert(cycles, float64) / (convert(size, float64) * d), result);
  });
}

}  // namespace

Tensor fft(const Tensor& input, std::optional<Size> n, int64_t dim, Norm norm) {
  return transform_one({"fft.fft", Symmetry::none, /*inverse=*/false}, input, n, dim, norm);
}

Tensor ifft(const Tensor& input, std::optional<Size> n, int64_t dim, Norm norm) {
  return transform_one({"fft.ifft", Symmetry::none, /*inverse=*/true}, input, n, dim, norm);
}

Tensor rfft(const Tensor& input, std::optional<Size> n, int64_t dim, Norm norm) {
  return transform_one({"fft.rfft", Symmetry::real_input, /*inverse=*/false}, input, n, dim, norm);
}

Tensor irfft(const Tensor& input, std::optional<Size> n, int64_t dim, Norm norm) {
  return transform_one({"fft.irfft", Symmetry::real_output, /*inverse=*/true}, input, n, dim, norm);
}

Tensor hfft(const Tensor& input, std::optional<Size> n, int64_t dim, Norm norm) {
  return transform_one({"fft.hfft", Symmetry::real_output, /*inverse=*/false}, input, n, dim, norm);
}

Tensor ihfft(const Tensor& input, std::optional<Size> n, int64_t dim, Norm norm) {
  return transform_one({"fft.ihfft", Symmetry::real_input, /*inverse=*/true}, input, n, dim, norm);
}

Tensor fftn(const Tensor& input, const std::optional<Shape>& s, const std::optional<Ints>& dim, Norm norm) {
  return transform_many({"fft.fftn", Symmetry::none, /*inverse=*/false}, input, s, dim, norm);
}

Tensor ifftn(const Tensor& input, const std::optional<Shape>& s, const std::optional<Ints>& dim, Norm norm) {
  return transform_many({"fft.ifftn", Symmetry::none, /*inverse=*/true}, input, s, dim, norm);
}

Tensor rfftn(const Tensor& input, const std::optional<Shape>& s, const std::optional<Ints>& dim, Norm norm) {
  return transform_many({"fft.rfftn", Symmetry::real_input, /*inverse=*/false}, input, s, dim, norm);
}

Tensor irfftn(const Tensor& input, const std::optional<Shape>& s, const std::optional<Ints>& dim, Norm norm) {
  return transform_many({"fft.irfftn", Symmetry::real_output, /*inverse=*/true}, input, s, dim, norm);
}

Tensor hfftn(const Tensor& input, const std::optional<Shape>& s, const std::optional<Ints>& dim, Norm norm) {
  return transform_many({"fft.hfftn", Symmetry::real_output, /*inverse=*/false}, input, s, dim, norm);
}

Tensor ihfftn(const Tensor& input, const std::optional<Shape>& s, const std::optional<Ints>& dim, Norm norm) {
  return transform_many({"fft.ihfftn", Symmetry::real_input, /*inverse=*/true}, input, s, dim, norm);
}

Tensor fftshift(const Tensor& input, const Dims& dim) {
  return exchange_halves("fft.fftshift", input, dim, /*inverse=*/false);
}

Tensor ifftshift(const Tensor& input, const Dims& dim) {
  return exchange_halves("fft.ifftshift", input, dim, /*inverse=*/true);
}

Tensor fftfreq(Size n, double d, std::optional<DType> dtype) {
  return frequencies("fft.fftfreq", n, d, dtype, Symmetry::none);
}

Tensor rfftfreq(Size n, double d, std::optional<DType> dtype) {
  return frequencies("fft.rfftfreq", n, d, dtype, Symmetry::real_input);
}

namespace {

const registry::Family kFourier("Fourier transforms",
                                {
                                    {"fft.fft(input, n=None, dim=-1, norm=None)", &fft},
                                    {"fft.ifft(input, n=None, dim=-1, norm=None)", &ifft},
                                    {"fft.rfft(input, n=None, dim=-1, norm=None)", &rfft},
                                    {"fft.irfft(input, n=None, dim=-1, norm=None)", &irfft},
                                    {"fft.hfft(input, n=None, dim=-1, norm=None)", &hfft},
                                    {"fft.ihfft(input, n=None, dim=-1, norm=None)", &ihfft},
                                    {"fft.fft2(input, s=None, dim=(-2, -1), norm=None)", &fftn},
                                    {"fft.ifft2(input, s=None, dim=(-2, -1), norm=None)", &ifftn},
                                    {"fft.rfft2(input, s=None, dim=(-2, -1), norm=None)", &rfftn},
                                    {"fft.irfft2(input, s=None, dim=(-2, -1), norm=None)", &irfftn},
                                    {"fft.hfft2(input, s=None, dim=(-2, -1), norm=None)", &hfftn},
                                    {"fft.ihfft2(input, s=None, dim=(-2, -1), norm=None)", &ihfftn},
                                    {"fft.fftn(input, s=None, dim=None, norm=None)", &fftn},
                                    {"fft.ifftn(input, s=None, dim=None, norm=None)", &ifftn},
                                    {"fft.rfftn(input, s=None, dim=None, norm=None)", &rfftn},
                                    {"fft.irfftn(input, s=None, dim=None, norm=None)", &irfftn},
                                    {"fft.hfftn(input, s=None, dim=None, norm=None)", &hfftn},
                                    {"fft.ihfftn(input, s=None, dim=None, norm=None)", &ihfftn},
                                    {"fft.fftshift(input, dim=None)", &fftshift},
                                    {"fft.ifftshift(input, dim=None)", &ifftshift},
                                    {"fft.fftfreq(n, d=1.0, *, dtype=None)", &fftfreq},
                                    {"fft.rfftfreq(n, d=1.0, *, dtype=None)", &rfftfreq},
                                });

}  // namespace
}  // namespace plait::fft
