#pragma once

#include <string_view>

#include "plait/ops/arguments.h"

// Discrete Fourier transforms, in O(n log n) at every length. The signal is cropped or padded with zeros to `n`, or
// to `s`, where -1 keeps a length. `norm` names the direction that divides by the length: "backward" (the default),
// "forward", or "ortho" for its root in both. Integers count as float32.

namespace plait::fft {

using Norm = std::optional<std::string_view>;

Tensor fft(const Tensor& input, std::optional<Size> n = {}, int64_t dim = -1, Norm norm = {});
Tensor ifft(const Tensor& input, std::optional<Size> n = {}, int64_t dim = -1, Norm norm = {});
/// The n / 2 + 1 frequencies of a real signal that are not negative.
Tensor rfft(const Tensor& input, std::optional<Size> n = {}, int64_t dim = -1, Norm norm = {});
/// The real signal of length `n`, by default an even one, that has these frequencies.
Tensor irfft(const Tensor& input, std::optional<Size> n = {}, int64_t dim = -1, Norm norm = {});
/// The real spectrum of a Hermitian signal, from its first half.
Tensor hfft(const Tensor& input, std::optional<Size> n = {}, int64_t dim = -1, Norm norm = {});
Tensor ihfft(const Tensor& input, std::optional<Size> n = {}, int64_t dim = -1, Norm norm = {});

// The same along each of `dim`: by default all, or as many trailing ones as `s` has. Only the last is halved.
Tensor fftn(const Tensor& input, const std::optional<Shape>& s = {}, const std::optional<Ints>& dim = {},
            Norm norm = {});
Tensor ifftn(const Tensor& input, const std::optional<Shape>& s = {}, const std::optional<Ints>& dim = {},
             Norm norm = {});
Tensor rfftn(const Tensor& input, const std::optional<Shape>& s = {}, const std::optional<Ints>& dim = {},
             Norm norm = {});
Tensor irfftn(const Tensor& input, const std::optional<Shape>& s = {}, const std::optional<Ints>& dim = {},
              Norm norm = {});
Tensor hfftn(const Tensor& input, const std::optional<Shape>& s = {}, const std::optional<Ints>& dim = {},
             Norm norm = {});
Tensor ihfftn(const Tensor& input, const std::optional<Shape>& s = {}, const std::optional<Ints>& dim = {},
              Norm norm = {});

/// Moves the zero frequency to the centre of each of `dim`.
Tensor fftshift(const Tensor& input, const Dims& dim = {});
Tensor ifftshift(const Tensor& input, const Dims& dim = {});

/// The frequency of each result of `fft`, and of `rfft`, for `n` samples that are `d` apart.
Tensor fftfreq(Size n, double d = 1, std::optional<DType> dtype = {});
Tensor rfftfreq(Size n, double d = 1, std::optional<DType> dtype = {});

}  // namespace plait::fft
