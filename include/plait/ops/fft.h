#pragma once

#include <string_view>

#include "plait/ops/arguments.h"

// Discrete Fourier transforms, in O(n log n) at every length. The signal is cropped or padded with zeros to `n`, or
// to `s`, where -1 keeps a length. `norm` names the direction that divides by the length: "backward" (the default),
// "forward", or "ortho" for its root in both. Integers count as float32.

namespace plait::fft {

using Norm = std::optional<std::string_view>;

/// The spectrum of a signal along `dim`.
Tensor fft(const Tensor& input, std::optional<Size> n = {}, int64_t dim = -1, Norm norm = {});
/// The inverse of `fft`.
Tensor ifft(const Tensor& input, std::optional<Size> n = {}, int64_t dim = -1, Norm norm = {});
/// The n / 2 + 1 frequencies of a real signal that are not negative.
Tensor rfft(const Tensor& input, std::optional<Size> n = {}, int64_t dim = -1, Norm norm = {});
/// The real signal of length `n`, by default an even one, that has these frequencies.
Tensor irfft(const Tensor& input, std::optional<Size> n = {}, int64_t dim = -1, Norm norm = {});
/// The real spectrum of a Hermitian signal, from its first half.
Tensor hfft(const Tensor& input, std::optional<Size> n = {}, int64_t dim = -1, Norm norm = {});
/// The inverse of `hfft`.
Tensor ihfft(const Tensor& input, std::optional<Size> n = {}, int64_t dim = -1, Norm norm = {});

// The same along each of `dim`: by default all, or as many trailing ones as `s` has. Only the last is halved.
/// `fft` in several dimensions.
Tensor fftn(const Tensor& input, const std::optional<Shape>& s = {}, const std::optional<Ints>& dim = {},
            Norm norm = {});
/// `ifft` in several dimensions.
Tensor ifftn(const Tensor& input, const std::optional<Shape>& s = {}, const std::optional<Ints>& dim = {},
             Norm norm = {});
/// `rfft` in several dimensions.
Tensor rfftn(const Tensor& input, const std::optional<Shape>& s = {}, const std::optional<Ints>& dim = {},
             Norm norm = {});
/// `irfft` in several dimensions.
Tensor irfftn(const Tensor& input, const std::optional<Shape>& s = {}, const std::optional<Ints>& dim = {},
              Norm norm = {});
/// `hfft` in several dimensions.
Tensor hfftn(const Tensor& input, const std::optional<Shape>& s = {}, const std::optional<Ints>& dim = {},
             Norm norm = {});
/// `ihfft` in several dimensions.
Tensor ihfftn(const Tensor& input, const std::optional<Shape>& s = {}, const std::optional<Ints>& dim = {},
              Norm norm = {});

/// Moves the zero frequency to the centre of each of `dim`.
Tensor fftshift(const Tensor& input, const Dims& dim = {});
/// The inverse of `fftshift`.
Tensor ifftshift(const Tensor& input, const Dims& dim = {});

/// The frequency of each result of `fft`, for `n` samples that are `d` apart.
Tensor fftfreq(Size n, double d = 1, std::optional<DType> dtype = {});
/// As `fftfreq`, for `rfft`.
Tensor rfftfreq(Size n, double d = 1, std::optional<DType> dtype = {});

}  // namespace plait::fft
