#include "cpu/library/fft_kernels.h"

#include <cmath>
#include <numbers>

namespace plait::cpu {
namespace {

/// `real` and `imaginary` in the lanes where `z` holds such parts.
Reg by_part(Reg z, double real, double imaginary) {
  Regs parts;
  for (int64_t lane = 0; lane < z.width; ++lane) {
    parts.push_back(z.emitter->constant(lane % 2 == 0 ? real : imaginary, z.dtype));
  }
  return concatenate(parts);
}

/// The `width` lanes of `x` that `source_of` names.
Reg permuted(Reg x, int64_t width, const std::function<int64_t(int64_t lane)>& source_of) {
  Ints indices;
  for (int64_t lane = 0; lane < width; ++lane) indices.push_back(source_of(lane));
  return shuffle(x, indices);
}

/// z times i `factor`.
Reg times_imaginary(Reg z, double factor) {
  return permuted(z, z.width, [](int64_t lane) { return lane ^ 1; }) * by_part(z, -factor, factor);
}

Reg times(Reg z, Reg real, Reg imaginary) { return z * real + times_imaginary(z, 1) * imaginary; }

Reg times(Reg z, Reg other) {
  return times(z, permuted(other, z.width, [](int64_t lane) { return lane & ~1; }),
               permuted(other, z.width, [](int64_t lane) { return lane | 1; }));
}

/// z times exp(2πi turns / n).
Reg rotated(Reg z, int64_t turns, int64_t n) {
  if (turns == 0) return z;
  if (4 * std::abs(turns) == n) return times_imaginary(z, turns > 0 ? 1 : -1);
  const double angle = 2 * std::numbers::pi * turns / n;
  return z * std::cos(angle) + times_imaginary(z, std::sin(angle));
}

/// For an odd length. Inputs j and n - j share their cosines and sines, and so do outputs k and n - k.
Regs transform_by_pairs(const Regs& x, int64_t sign) {
  const int64_t n = std::ssize(x);
  Regs y(n, x[0]), sums(n), differences(n);
  for (int64_t j = 1; 2 * j < n; ++j) {
    sums[j] = x[j] + x[n - j];
    differences[j] = x[j] - x[n - j];
    y[0] = y[0] + sums[j];
  }
  for (int64_t k = 1; 2 * k < n; ++k) {
    Reg even = x[0], odd;
    for (int64_t j = 1; 2 * j < n; ++j) {
      const double angle = 2 * std::numbers::pi * (j * k % n) / n;
      even = even + sums[j] * std::cos(angle);
      odd = odd ? odd + differences[j] * std::sin(angle) : differences[j] * std::sin(angle);
    }
    y[k] = even + times_imaginary(odd, sign);
    y[n - k] = even + times_imaginary(odd, -sign);
  }
  return y;
}

/// The transform across the registers `x`, with `sign` in its exponent.
Regs butterfly(const Regs& x, int64_t sign) {
  const int64_t n = std::ssize(x);
  if (n == 2) return {x[0] + x[1], x[0] - x[1]};
  const int64_t rows = n % 4 == 0 && n > 4 ? 4 : smallest_factor(n);
  if (rows >= n) return transform_by_pairs(x, sign);

  const int64_t columns = n / rows;
  std::vector<Regs> halfway(rows);
  for (int64_t column = 0; column < columns; ++column) {
    Regs line;
    for (int64_t row = 0; row < rows; ++row) line.push_back(x[row * columns + column]);
    line = butterfly(line, sign);
    for (int64_t row = 0; row < rows; ++row) halfway[row].push_back(rotated(line[row], sign * row * column, n));
  }
  Regs y(n);
  for (int64_t row = 0; row < rows; ++row) {
    const Regs line = butterfly(halfway[row], sign);
    for (int64_t column = 0; column < columns; ++column) y[column * rows + row] = line[column];
  }
  return y;
}

/// Of a square matrix of complex numbers: exchanges the blocks off the diagonal, at each size of block.
Regs transposed(Regs rows) {
  const int64_t width = rows[0].width;
  for (int64_t size = 1; size < std::ssize(rows); size *= 2) {
    const int64_t lanes = 2 * size;
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      if ((i & size) != 0) continue;
      const Reg both = concatenate({rows[i], rows[i + size]});
      const auto in_upper = [&](int64_t lane) { return (lane & lanes) != 0 ? width + lane - lanes : lane; };
      rows[i] = permuted(both, width, in_upper);
      rows[i + size] = permuted(both, width, [&](int64_t lane) { return in_upper(lane) + lanes; });
    }
  }
  return rows;
}

/// A kernel's words, and the loops that all kernels have.
struct Frame {
  Emitter& emitter;
  DType dtype;
  int64_t width;
  /// Of one complex number.
  int64_t bytes = 2 * itemsize(dtype);

  int64_t words_read = 0;
  Reg source = next_word(), source_pitch = next_word();
  Reg target = next_word(), target_pitch = next_word();
  Reg signals = next_word();
  Reg table = next_word();
  Reg outer = next_word(), inner = next_word();
  Reg source_stride = next_word(), target_stride = next_word();

  Reg next_word() { return emitter.word(words_read++); }
  Reg vector_at(Reg address) const { return load(address, dtype, 2 * width); }

  void repeat(Reg count, int64_t step, const std::function<void(Reg index)>& body) const {
    emitter.loop(count, step, {}, [&](Reg index, const Regs&) { return body(index), Regs{}; });
  }
  void for_signals(const std::function<void(Reg from, Reg to)>& body) const {
    repeat(signals, 1, [&](Reg signal) { body(source + signal * source_pitch, target + signal * target_pitch); });
  }
  void for_vectors(const std::function<void(Reg offset)>& body) const {
    repeat(inner, width, [&](Reg index) { body(at_most(index, inner - width) * bytes); });
  }

  Regs butterfly_at(Reg from, int64_t radix, int64_t sign) const {
    Regs x;
    for (int64_t j = 0; j < radix; ++j, from = from + source_stride) x.push_back(vector_at(from));
    return butterfly(x, sign);
  }
};

void emit_first_pass(const Frame& frame, int64_t radix, int64_t sign) {
  frame.for_signals([&](Reg from, Reg to) {
    frame.for_vectors([&](Reg offset) {
      Regs y = frame.butterfly_at(from + offset, radix, sign);
      Reg twiddles = frame.table + offset;
      for (int64_t k = 1; k < radix; ++k, twiddles = twiddles + frame.source_stride) {
        y[k] = times(y[k], frame.vector_at(twiddles));
      }
      const Reg block = to + offset * radix;
      for (int64_t next = 0; next < radix; next += frame.width) {
        const int64_t k = std::min(next, radix - frame.width);
        const Regs lines = transposed({y.begin() + k, y.begin() + k + frame.width});
        for (int64_t p = 0; p < frame.width; ++p) store(block + (p * radix + k) * frame.bytes, lines[p]);
      }
    });
  });
}

void emit_later_pass(const Frame& frame, const Pass& pass, int64_t sign) {
  frame.for_signals([&](Reg from, Reg to) {
    frame.repeat(frame.outer, 1, [&](Reg p) {
      const Reg inputs = from + p * frame.target_stride;
      const Reg outputs = to + p * frame.target_stride * pass.radix;
      const Reg twiddles = frame.table + p * ((pass.radix - 1) * frame.bytes);
      const auto part = [&](int64_t index) { return load(twiddles + index * itemsize(frame.dtype), frame.dtype); };
      frame.for_vectors([&](Reg offset) {
        const Regs y = frame.butterfly_at(inputs + offset, pass.radix, sign);
        Reg place = outputs + offset;
        for (int64_t k = 0; k < pass.radix; ++k, place = place + frame.target_stride) {
          const bool turns = k > 0 && pass.place == Pass::Place::middle;
          store(place, turns ? times(y[k], part(2 * k - 2), part(2 * k - 1)) : y[k]);
        }
      });
    });
  });
}

KernelSource source_of(std::string_view name, DType dtype, int64_t width, const Ints& details,
                       const std::function<void(const Frame&)>& emit) {
  HashBuilder key;
  key.add(name);
  key.add(Ints{itemsize(dtype), width});
  key.add(details);
  return {key.finish(), [=](Emitter& emitter) { emit({emitter, dtype, width}); }};
}

}  // namespace

int64_t smallest_factor(int64_t n) {
  for (int64_t factor = 2; factor * factor <= n; ++factor) {
    if (n % factor == 0) return factor;
  }
  return n;
}

KernelSource pass_kernel(const Pass& pass, DType dtype, bool inverse) {
  const int64_t sign = inverse ? 1 : -1;
  const Ints details{static_cast<int64_t>(pass.place), pass.radix, sign};
  return source_of("Fourier pass", dtype, pass.width, details, [=](const Frame& frame) {
    if (pass.place == Pass::Place::first) return emit_first_pass(frame, pass.radix, sign);
    emit_later_pass(frame, pass, sign);
  });
}

KernelSource product_kernel(DType dtype, int64_t width) {
  return source_of("Fourier product", dtype, width, {}, [](const Frame& frame) {
    frame.for_signals([&](Reg from, Reg to) {
      frame.for_vectors([&](Reg offset) {
        store(to + offset, times(frame.vector_at(from + offset), frame.vector_at(frame.table + offset)));
      });
    });
  });
}

KernelSource mirror_kernel(DType dtype, int64_t width, bool halves) {
  return source_of("Fourier mirror", dtype, width, {halves ? 1 : 0}, [=](const Frame& frame) {
    frame.for_signals([&](Reg from, Reg to) {
      const Reg mirrors = from + frame.source_stride - (width - 1) * frame.bytes;
      frame.for_vectors([&](Reg offset) {
        const Reg a = frame.vector_at(from + offset);
        const Reg b = by_part(a, 1, -1) * permuted(frame.vector_at(mirrors - offset), a.width,
                                                   [&](int64_t lane) { return lane ^ (a.width - 2); });
        const Reg whole = a + b + times(a - b, frame.vector_at(frame.table + offset));
        store(to + offset, halves ? whole * 0.5 : whole);
      });
    });
  });
}

}  // namespace plait::cpu
