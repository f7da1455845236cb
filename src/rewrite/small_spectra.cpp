#include "rewrite/small_spectra.h"

#include "primitives/builder.h"

namespace plait::rewrite::small {
namespace {

using namespace ir;

double epsilon(const Value& x) { return x.dtype() == float32 ? 0x1p-24 : 0x1p-53; }

struct Rotation {
  Value cosine, sine;

  void turn(Value& x, Value& y) const { std::tie(x, y) = std::pair(cosine * x - sine * y, sine * x + cosine * y); }
  void turn(Row& x, Row& y) const {
    for (size_t i = 0; i < x.size(); ++i) turn(x[i], y[i]);
  }
};

/// The tangent of the least angle that makes the matrix [a b; b c] diagonal.
Value jacobi_tangent(const Value& a, const Value& b, const Value& c) {
  const Value cotangent = (c - a) / (b + b);
  const Value tangent = copysign(full_like(a, 1), cotangent) / (abs(cotangent) + sqrt(cotangent * cotangent + 1));
  // Turning a converged matrix would only add rounding errors.
  return select(abs(b) > epsilon(a) * (abs(a) + abs(c)), tangent, 0);
}

Rotation rotation_of(const Value& tangent) {
  const Value cosine = 1 / sqrt(tangent * tangent + 1);
  return {cosine, tangent * cosine};
}

/// The error is soon squared in each sweep. Their number leaves one to spare on clustered, graded and singular spectra.
void for_each_pair(size_t count, const std::function<void(size_t, size_t)>& rotate) {
  for (size_t sweep = 0; sweep <= count + count / 2; ++sweep) {
    for (size_t p = 0; p < count; ++p) {
      for (size_t q = p + 1; q < count; ++q) rotate(p, q);
    }
  }
}

/// Divides `a` by its largest entry, so that no square overflows.
class Scale {
 public:
  explicit Scale(Matrix& a) : largest_(abs(a[0][0])) {
    for (const Value& entry : flattened(a)) largest_ = maximum(largest_, abs(entry));
    const Value divisor = select(equal(largest_, 0), 1, largest_);
    for (Row& row : a) {
      for (Value& entry : row) entry = entry / divisor;
    }
  }

  Spectrum restored(Spectrum spectrum) const {
    const Value nan_unless_finite = largest_ - largest_;
    for (Value& value : spectrum.values) value = value * largest_ + nan_unless_finite;
    for (Matrix* vectors : {&spectrum.left, &spectrum.right}) {
      for (Row& vector : *vectors) {
        for (Value& entry : vector) entry = entry + nan_unless_finite;
      }
    }
    return spectrum;
  }

 private:
  Value largest_;
};

void sort(Spectrum& spectrum, bool ascending) {
  Row& values = spectrum.values;
  for (size_t end = values.size(); end > 1; --end) {
    for (size_t k = 1; k < end; ++k) {
      const Value is_misplaced = ascending ? values[k] < values[k - 1] : values[k - 1] < values[k];
      auto exchange = [&](Value& x, Value& y) {
        std::tie(x, y) = std::pair(select(is_misplaced, y, x), select(is_misplaced, x, y));
      };
      exchange(values[k - 1], values[k]);
      for (Matrix* vectors : {&spectrum.left, &spectrum.right}) {
        for (size_t i = 0; i < (*vectors)[k].size(); ++i) exchange((*vectors)[k - 1][i], (*vectors)[k][i]);
      }
    }
  }
}

/// Unit vectors along orthogonal `columns` of descending length. They come from a QR factorization by rotations, so
/// they are orthogonal even where a column is zero, or only rounding errors.
Matrix directions_of(const Matrix& columns) {
  Matrix r = transposed(columns);
  Matrix q = identity(r.size(), r[0][0]);
  for (size_t k = 0; k < columns.size(); ++k) {
    for (size_t i = k + 1; i < r.size(); ++i) {
      const Value length = sqrt(r[k][k] * r[k][k] + r[i][k] * r[i][k]);
      const Value is_negligible = length < epsilon(length) * epsilon(length);
      const Rotation rotation{select(is_negligible, 1, r[k][k] / length), select(is_negligible, 0, -r[i][k] / length)};
      rotation.turn(r[k], r[i]);
      rotation.turn(q[k], q[i]);
    }
    for (Value& entry : q[k]) entry = select(r[k][k] < 0, -entry, entry);
  }
  q.resize(columns.size());
  return q;
}

}  // namespace

Spectrum eigenvalues(Matrix a) {
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < i; ++j) a[j][i] = a[i][j];
  }
  const Scale scale(a);
  Matrix vectors = identity(a.size(), a[0][0]);
  for_each_pair(a.size(), [&](size_t p, size_t q) {
    const Value tangent = jacobi_tangent(a[p][p], a[p][q], a[q][q]);
    const Rotation rotation = rotation_of(tangent);
    a[p][p] = a[p][p] - tangent * a[p][q];
    a[q][q] = a[q][q] + tangent * a[p][q];
    a[p][q] = a[q][p] = full_like(tangent, 0);
    for (size_t i = 0; i < a.size(); ++i) {
      if (i == p || i == q) continue;
      rotation.turn(a[p][i], a[q][i]);
      std::tie(a[i][p], a[i][q]) = std::pair(a[p][i], a[q][i]);
    }
    rotation.turn(vectors[p], vectors[q]);
  });
  Spectrum spectrum{.left = vectors, .right = vectors};
  for (size_t k = 0; k < a.size(); ++k) spectrum.values.push_back(a[k][k]);
  sort(spectrum, /*ascending=*/true);
  return scale.restored(std::move(spectrum));
}

Spectrum singular_values(const Matrix& a) {
  if (a.size() < a[0].size()) {
    Spectrum spectrum = singular_values(transposed(a));
    std::swap(spectrum.left, spectrum.right);
    return spectrum;
  }
  Spectrum spectrum{.left = transposed(a), .right = identity(a[0].size(), a[0][0])};
  Matrix& columns = spectrum.left;
  const Scale scale(columns);
  for_each_pair(columns.size(), [&](size_t p, size_t q) {
    const Rotation rotation = rotation_of(
        jacobi_tangent(dot(columns[p], columns[p]), dot(columns[p], columns[q]), dot(columns[q], columns[q])));
    rotation.turn(columns[p], columns[q]);
    rotation.turn(spectrum.right[p], spectrum.right[q]);
  });
  for (const Row& column : columns) spectrum.values.push_back(sqrt(dot(column, column)));
  sort(spectrum, /*ascending=*/false);
  columns = directions_of(columns);
  return scale.restored(std::move(spectrum));
}

}  // namespace plait::rewrite::small
